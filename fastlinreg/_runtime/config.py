"""The report for bug reports and benchmarks."""

import platform
from importlib.metadata import version

from threadpoolctl import threadpool_info

from fastlinreg import __version__
from fastlinreg._kernels import AVAILABLE, INSTRUCTION_SET
from fastlinreg._runtime.pool import thread_count


def show_config() -> None:
    """Print the instruction set and number of threads in use, and the versions that matter.

    Examples
    --------
    >>> import fastlinreg
    >>> fastlinreg.show_config()
    fastlinreg:      ...
    instruction set: ...
    """
    blas = [
        f"{library['internal_api']} {library['version']} ({library.get('architecture', 'any processor')})"
        for library in threadpool_info()
        if library["user_api"] == "blas"
    ]
    lines = {
        "fastlinreg": __version__,
        "instruction set": f"{INSTRUCTION_SET} (available: {', '.join(AVAILABLE)})",
        "threads": thread_count(),
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        **{name: version(name) for name in ("numpy", "scipy", "scikit-learn")},
        "blas": ", ".join(blas),
    }
    for name, value in lines.items():
        print(f"{name + ':':17}{value}")
