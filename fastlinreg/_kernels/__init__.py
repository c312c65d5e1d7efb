"""The compiled code from src_cython/, as ``kernels``: the build for the best instruction set here."""

import importlib
import importlib.util
import os
from typing import TYPE_CHECKING

if importlib.util.find_spec(f"{__name__}.cpu") is None:
    raise ImportError(
        "fastlinreg's kernels are not built for this Python. In the checkout, run `make build` or "
        "`pip install -e .`. If you have installed it with `pip install .`, start Python in another folder: "
        "here the unbuilt source hides the installed package."
    )

from fastlinreg._kernels.cpu import instruction_sets

AVAILABLE = instruction_sets()
INSTRUCTION_SET = os.environ.get("FASTLINREG_ISA") or AVAILABLE[0]
if INSTRUCTION_SET not in AVAILABLE:
    raise ImportError(f"FASTLINREG_ISA is {INSTRUCTION_SET!r}, but this processor runs only: {', '.join(AVAILABLE)}")

if TYPE_CHECKING:
    from fastlinreg._kernels import baseline as kernels
else:
    kernels = importlib.import_module(f"{__name__}.{INSTRUCTION_SET}")

__all__ = ["AVAILABLE", "INSTRUCTION_SET", "kernels"]
