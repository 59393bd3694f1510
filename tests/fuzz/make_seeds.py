"""Usage: make_seeds.py FOLDER FILE... Makes inputs from each harness's seeds, and lists them.

A seed is a line, and the indented lines after it. Each word gives some bytes:

    7  0xff          one byte
    u32:7  be16:7    a number of that many bits, little-endian or big-endian
    "GET\\r\\n"        a string, with Python's escapes; or in single quotes
    0*32             any of these, repeated
    NAME             what an earlier "NAME = WORDS" defined
"""
import ast
import re
import shutil
import sys
from pathlib import Path

WORD = re.compile(r"""#.*|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s*]+)(?:\*(\d+))?""")


def encode_word(word: str, names: dict[str, bytes]) -> bytes:
    if word in names:
        return names[word]
    if word[0] in "\"'":
        return bytes(ast.literal_eval("b" + word))
    kind, _, number = word.rpartition(":")
    width = int(kind.lstrip("ube") or 8) // 8
    return int(number, 0).to_bytes(width, "big" if kind.startswith("be") else "little")


def encode(text: str, names: dict[str, bytes]) -> bytes:
    return b"".join(encode_word(word, names) * int(count or 1)
                    for word, count in WORD.findall(text) if word)


def read_seeds(text: str) -> list[bytes]:
    names: dict[str, bytes] = {}
    seeds = []
    for paragraph in re.split(r"\n(?=\S)", text):
        if definition := re.fullmatch(r"([A-Z_0-9]+) = (.*)", paragraph, re.DOTALL):
            names[definition[1]] = encode(definition[2], names)
        elif seed := encode(paragraph, names):
            seeds.append(seed)
    return seeds


def main(folder: Path, sources: list[Path]) -> None:
    seeds = [bytes([harness]) + seed for harness, source in enumerate(sources)
             for seed in read_seeds(source.read_text())]
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for number, seed in enumerate(seeds):
        (folder / str(number)).write_bytes(seed)
    print(",".join(f"{folder.name}/{number}" for number in range(len(seeds))), end="")


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]])
