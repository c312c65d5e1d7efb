"""Install HEAD as a user would, in every way: `make release-check`.

pip builds in isolation, so a build does not depend on what else is installed, and it caches the result. Each
interpreter therefore compiles twice, once from the sdist and once from git, for its three environments.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]


def run(*command: str | Path) -> None:
    print("+", *command, flush=True)
    subprocess.run(command, check=True)


def pip(python: str | Path, *arguments: str | Path) -> None:
    run(python, "-m", "pip", "--quiet", *arguments)


def routes(python: Path, sdist: Path, commit: str) -> Iterator[tuple[str, str | Path]]:
    source = f"fastlinreg @ {sdist.as_uri()}"  # pip reuses a build only if the requirement has a name
    yield "sdist", source
    with tempfile.TemporaryDirectory(dir=".") as wheels:
        pip(python, "wheel", "--no-deps", "--wheel-dir", wheels, source)
        yield "wheel", next(Path(wheels).glob("*.whl"))
    yield "git", f"fastlinreg @ git+{CHECKOUT.as_uri()}@{commit}"


def use(python: Path) -> None:
    """Run the main job on the declared dependencies alone, then a user's type check, then the embedding examples."""
    run(python, "docs/examples/demo.py")
    run(sys.executable, "-m", "mypy", "--strict", "--python-executable", python, "tools/typed_user.py")
    if Path("tests/embedding").exists():
        pip(python, "install", "--no-compile", "pytest", "Cython", "setuptools")
        run(python, "-m", "pytest", "-q", "tests/embedding")


def check(interpreters: list[str], commit: str) -> Iterator[str]:
    """Work in the current folder, which must be empty, and name each environment that passes."""
    run("git", "clone", "--quiet", CHECKOUT, ".")
    run(sys.executable, "-m", "build", "--quiet", "--sdist")
    shutil.rmtree("fastlinreg")  # from here on, only an installed package can be found
    sdist, python = next(Path.cwd().glob("dist/*.tar.gz")), Path.cwd() / ".venv/bin/python"
    for interpreter in interpreters:
        for route, package in routes(python, sdist, commit):
            run(interpreter, "-m", "venv", "--clear", ".venv")
            pip(python, "install", "--no-compile", package)
            use(python)
            yield f"{interpreter}: {route}"


if __name__ == "__main__":
    head = subprocess.check_output(["git", "-C", CHECKOUT, "rev-parse", "HEAD"], text=True).strip()
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
        os.environ["PIP_CACHE_DIR"] = cache
        os.chdir(folder)
        print("\nPassed:", *check(sys.argv[1:], head), sep="\n")
