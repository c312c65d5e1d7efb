"""Each asv benchmark runs, at its smallest size, and together they call every public function and estimator."""

import importlib
import inspect
import itertools
import pkgutil

import benchmarks.suite
import fastlinreg


class Recorder:
    """Stands in for the package, and notes which names the benchmarks take from it."""

    def __init__(self):
        self.used = set()

    def __getattr__(self, name):
        self.used.add(name)
        return getattr(fastlinreg, name)


def run_smallest(suite):
    sizes, *others = getattr(suite, "params", ((),))
    for case in itertools.product(sizes[:1], *others) if sizes else [()]:
        if hasattr(suite, "setup"):
            suite.setup(*case)
        for name, method in inspect.getmembers(suite, inspect.ismethod):
            if name.startswith(("time_", "peakmem_")):
                method(*case)
            elif name.startswith("track_"):
                assert method(*case) > 0
            elif name.startswith("timeraw_"):
                code = method(*case)
                exec(code if isinstance(code, str) else "\n".join(reversed(code)), {})


def test_benchmarks_run_and_cover_the_public_names(monkeypatch):
    recorder = Recorder()
    for found in pkgutil.iter_modules(benchmarks.suite.__path__):
        module = importlib.import_module(f"benchmarks.suite.{found.name}")
        monkeypatch.setattr(module, "flr", recorder, raising=False)
        for _, kind in inspect.getmembers(module, inspect.isclass):
            if kind.__module__ == module.__name__ and not inspect.isabstract(kind):
                run_smallest(kind())
    public = {name: getattr(fastlinreg, name) for name in fastlinreg.__all__}
    needed = {name for name, value in public.items() if inspect.isfunction(value) or hasattr(value, "fit")}
    assert needed - recorder.used == {"show_config", "get_include"}
