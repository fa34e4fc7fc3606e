"""Holds a page of the manual to what its commands print."""

import os
import re
import subprocess
import sys
from pathlib import Path

from command import KILN, ROOT


def blocks_of(page: str) -> list[tuple[str, str]]:
    """The language and the text of each."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page, flags=re.MULTILINE | re.DOTALL)


def environment_with_kiln() -> dict[str, str]:
    """Its `kiln` and `python` are those of the tests."""
    places = [KILN.parent, Path(sys.executable).parent, os.environ["PATH"]]
    return os.environ | {"PATH": os.pathsep.join(map(str, places))}


def check_excerpts(page: str) -> None:
    """Each block of commands is followed by an excerpt of their output. Its lines start lines of
    that, in order, and `...` leaves some out."""
    Path("examples").symlink_to(ROOT / "examples")
    environment, blocks = environment_with_kiln(), blocks_of(page)
    assert blocks and [kind for kind, _ in blocks] == ["sh", ""] * (len(blocks) // 2)
    for (_, commands), (_, excerpt) in zip(blocks[::2], blocks[1::2], strict=True):
        output = subprocess.check_output(["sh", "-ec", commands], env=environment, text=True)
        lines = [" ".join(line.split()) for line in excerpt.splitlines()]
        pattern = "".join("(.*\n)+?" if x == "..." else re.escape(x) + ".*\n" for x in lines)
        printed = "".join(" ".join(line.split()) + "\n" for line in output.splitlines())
        assert re.search(f"^{pattern}", printed, flags=re.MULTILINE), f"{excerpt}\n{output}"
