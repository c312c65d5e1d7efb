"""What Cython's ``cimport``, the C header and `fastlinreg.jit` bind to: the kernels for this processor."""

import struct
from pathlib import Path

from fastlinreg._kernels import kernels as _compiled

__pyx_capi__ = _compiled.__pyx_capi__  # where Cython looks for the functions that kernels.pxd declares


def get_include() -> str:
    """Return the folder that holds ``fastlinreg.h``, the header for C and C++.

    Examples
    --------
    >>> import os, fastlinreg
    >>> os.listdir(fastlinreg.get_include())
    ['fastlinreg.h']
    """
    return str(Path(__file__).parent / "include")


def c_table(version: int) -> bytes:
    """Return the header's table of function pointers, for a program that was compiled against that version."""
    if version > _compiled.API_VERSION:
        raise ImportError(
            f"This program was compiled for version {version} of fastlinreg's C API, and the installed fastlinreg "
            f"has version {_compiled.API_VERSION}. Upgrade fastlinreg."
        )
    addresses = _compiled.api_addresses().values()
    return struct.pack(f"{len(addresses)}P", *addresses)
