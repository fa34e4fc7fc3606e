#!/usr/bin/env python3
"""Compiles an int8 matmul, exports its vectors, and replays them under Icarus Verilog.

It fails unless every write matches, and the array is busy for the cycles that `kiln profile` gives.
KILN names the binary; the default is `kiln` on the path, or else build/kiln.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
KILN = os.environ.get("KILN") or shutil.which("kiln") or str(HERE.parents[1] / "build/kiln")

GRAPH = """graph "main" {{
  %a : i8[{m},{k}] = input "a"
  %b : i8[{k},{n}] = input "b"
  %c : i32[{m},{n}] = matmul %a, %b from "matmul"
  output "c" = %c
}}
"""


def write_matrix(path: Path, rows: int, columns: int, source: random.Random) -> None:
    """A .npy file of any bytes."""
    header = f"{{'descr': '|i1', 'fortran_order': False, 'shape': ({rows}, {columns})}}"
    start = b"\x93NUMPY\x01\x00\x76\x00" + header.ljust(0x75).encode() + b"\n"
    path.write_bytes(start + source.randbytes(rows * columns))


def kiln(*words: str | Path) -> str:
    return subprocess.check_output([KILN, *words], text=True)


def simulate(size: list[int], array: list[int], seed: int, work: Path) -> None:
    (m, n, k), (rows, columns) = size, array
    program, vectors, source = work / "matmul.kiln", work / "vectors", random.Random(seed)
    (work / "matmul.kir").write_text(GRAPH.format(m=m, n=n, k=k))
    write_matrix(work / "a.npy", m, k, source)
    write_matrix(work / "b.npy", k, n, source)

    settings = ["--set", f"matrix.rows={rows}", "--set", f"matrix.cols={columns}"]
    kiln("compile", work / "matmul.kir", "-t", HERE / "target.xml", *settings, "-o", program)
    kiln("export", program, "-i", work / "a.npy", work / "b.npy", "--vectors", vectors)
    busy = json.loads(kiln("profile", program, "--json"))["matrix_busy_cycles"]
    print(f"kiln profile gives {busy} matrix_busy_cycles", flush=True)

    bench, sources = work / "testbench.vvp", sorted(HERE.glob("*.v"))
    subprocess.check_call(["iverilog", "-I", vectors, "-I", HERE, "-o", bench, *sources])
    subprocess.check_call(["vvp", "-n", bench, f"+busy={busy}"], cwd=vectors)


def sizes(text: str) -> list[int]:
    return [int(word) for word in text.split("x")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=sizes, default="19x13x37", metavar="MxNxK")
    parser.add_argument("--array", type=sizes, default="4x4", metavar="ROWSxCOLS")
    parser.add_argument("--seed", type=int, default=0, help="of the two matrices")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in this new directory")
    options = parser.parse_args()
    if len(options.size) != 3 or len(options.array) != 2 or min(*options.size, *options.array) < 1:
        parser.error("--size takes three whole numbers from 1, and --array two")
    try:
        with tempfile.TemporaryDirectory() as temporary:
            if options.keep:
                options.keep.mkdir(parents=True)
            work = Path(options.keep or temporary).resolve()
            simulate(options.size, options.array, options.seed, work)
    except subprocess.CalledProcessError as error:
        sys.exit(f"simulate.py: {Path(error.cmd[0]).name} failed")
    except OSError as error:
        sys.exit(f"simulate.py: {error}")


if __name__ == "__main__":
    main()
