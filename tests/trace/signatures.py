"""Holds the shim's table of driver functions against NVIDIA's header, whose path is the argument.

Each symbol must exist, and take only what a hook passes on. Each argument that the table names as
a stream or a size must be one, and its count of words must be right.
"""

import re
import sys
from pathlib import Path

TABLE = Path(__file__).resolve().parents[2] / "shim/protocol/functions.rs"
WORDS = 14
IN_REGISTERS = 6
# Where a role's text gives an argument's position, and the type that must be there.
POSITIONS = {
    r"(?:Some|Launch)\((\d+)\)": "CUstream ",
    r"linear\(.*?\), .*?\), (\d+)\)": "size_t ByteCount",
}


def declarations(header: str) -> dict[str, list[str]]:
    """Every symbol's parameters. A function's newest version is declared under a macro's name."""
    header = re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL)
    macros = re.findall(r"#\s*define\s+(cu\w+)[ \t]+(?:__CUDA_API_(PT..)\()?(cu\w+)", header)
    newest = {name: (symbol, stream.lower()) for name, stream, symbol in macros}
    found: dict[str, list[str]] = {}
    for name, text in re.findall(r"CUDAAPI\s+(cu\w+)\s*\((.*?)\)\s*;", header, flags=re.DOTALL):
        symbol, stream = newest.pop(name, (name, ""))
        for variant in {symbol, f"{symbol}_{stream}" if stream else symbol}:
            found[variant] = [" ".join(parameter.split()) for parameter in text.split(",")]
    return found


def words(parameters: list[str]) -> int:
    """How far its arguments reach on x86-64, where a handle of 64 bytes goes on the stack."""
    if any(re.match(r"CUipc\w+Handle \w", it) for it in parameters):
        return IN_REGISTERS + 8
    return max(len(parameters), IN_REGISTERS)


def listed_words(table: str) -> dict[str, int]:
    arms = re.findall(r"^ {8}(cu[\w\s|]+?)=>\s*\{?\s*(\d+)", table, flags=re.MULTILINE)
    return {symbol: int(count) for some, count in arms for symbol in re.findall(r"\w+", some)}


def faults(role: str, parameters: list[str], listed: int) -> list[str]:
    found = []
    if words(parameters) != listed:
        found.append(f"it takes {words(parameters)} words, not {listed}")
    if len(parameters) > WORDS or any(re.match(r"(float|double) \w", it) for it in parameters):
        found.append("a hook cannot pass its arguments on")
    for pattern, kind in POSITIONS.items():
        for position in map(int, re.findall(pattern, role)):
            if not parameters[position].startswith(kind):
                found.append(f"argument {position} is {parameters[position]}")
    if "None" in role and any(it.startswith("CUstream ") for it in parameters):
        found.append("it has a stream")
    return found


def main() -> None:
    declared = declarations(Path(sys.argv[1]).read_text())
    rows = re.findall(r"^ {12}([A-Z].*) =>([^;]*);", TABLE.read_text(), flags=re.MULTILINE)
    symbols = [(symbol, role) for role, some in rows for symbol in some.split()]
    counts = listed_words(TABLE.with_name("words.rs").read_text())
    wrong = [
        f"{symbol}: {fault}"
        for symbol, role in symbols
        for fault in (
            faults(role, declared[symbol], counts.get(symbol, IN_REGISTERS))
            if symbol in declared
            else ["no such symbol"]
        )
    ]
    print(f"{len(symbols)} symbols were checked")
    sys.exit("\n".join(wrong) or (None if len(symbols) > 400 else "the table was not understood"))


if __name__ == "__main__":
    main()
