"""The compiled code from src_cython/, as ``kernels``: the build for the best instruction set here."""

import importlib
import os
from typing import TYPE_CHECKING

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
