"""Check that each Cython part uses only parts that are included before it, and that its opening comment lists them.

The parts are one compilation unit, so the compiler would allow any use. With --write, this mends the lists.
"""

import re
import sys
import textwrap
from pathlib import Path

SOURCES = Path(__file__).parents[1] / "src_cython"
_COMMENTS = re.compile(r'""".*?"""|#[^\n]*|"[^"\n]*"', re.DOTALL)
_FUNCTION = re.compile(r"^(?:def|cp?def) [^=\n(]*?(\w+)\(", re.MULTILINE)
_TYPE = re.compile(r"^(?:cp?def (?:struct|union|enum|class)|ctypedef fused) (\w+)", re.MULTILINE)
_CONSTANT = re.compile(r"^(?:cdef \w+ |    )([A-Z][A-Z_0-9]+(?:, [A-Z][A-Z_0-9]+)*)(?: =|\s*$)", re.MULTILINE)
_LIST = re.compile(r"#\n# Uses: [^\n]*\n(?:#   [^\n]*\n)*")


def defined_in(code: str) -> set[str]:
    constants = (name for names in _CONSTANT.findall(code) for name in names.split(", "))
    return {*_FUNCTION.findall(code), *_TYPE.findall(code), *constants}


def used_in(code: str) -> set[str]:
    """Functions show by their calls, and types and constants by their capitals."""
    return set(re.findall(r"(?<![\w.])(?<!def )([a-z]\w*(?=[(\[]double\]\(|\()|[A-Z]\w+)", code))


def with_list(text: str, used: list[str]) -> str:
    """Everything uses arithmetic/, so only its own parts list it."""
    opening, rest = re.split(r"^(?!#)", _LIST.sub("", text, count=1), maxsplit=1, flags=re.MULTILINE)
    lines = textwrap.wrap(", ".join(used) + ".", 118, initial_indent="# Uses: ", subsequent_indent="#   ")
    return opening + ("#\n" + "\n".join(lines) + "\n" if used else "") + rest


def main() -> int:
    parts = re.findall(r'^include "(.+)\.pxi"', (SOURCES / "kernels.pyx").read_text(), re.MULTILINE)
    texts = {part: (SOURCES / f"{part}.pxi").read_text() for part in parts}
    codes = {part: _COMMENTS.sub("", text) for part, text in texts.items()}
    homes = {name: part for part in reversed(parts) for name in defined_in(codes[part])}
    faults = []
    for position, part in enumerate(parts):
        names = sorted(used_in(codes[part]) & homes.keys() - defined_in(codes[part]))
        faults += [
            f"{part} uses {name}, from the later {homes[name]}" for name in names if homes[name] in parts[position:]
        ]
        used = [other for other in parts[:position] if other in map(homes.get, names)]
        wanted = with_list(texts[part], [p for p in used if part.startswith("arithmetic") or "arithmetic" not in p])
        if wanted != texts[part] and "--write" in sys.argv:
            (SOURCES / f"{part}.pxi").write_text(wanted)
        elif wanted != texts[part]:
            faults.append(f"{part} does not list the parts that it uses. Run tools/check_includes.py --write")
    print(*faults, sep="\n", end="\n" * bool(faults))
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
