"""Writes the fuzzers' first inputs into a directory. Run it with tests/python on the path."""

import hashlib
import io
import os
import struct
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

import simt_programs
from command import FAMILIES, ROOT, attempt
from random_models import random_model
from wafer_programs import Case

MOST_BYTES = 32768
CASES = Path(onnx.__file__).parent / "backend/test/data/node"
SECTION_MARK = b"\xfe\xfdSECT"  # as in fuzz_program.c
SMALL = {"systolic": [], "simt": [], "wafer": ["--set", "mesh.rows=8", "--set", "mesh.cols=8"]}
OUT = Path(sys.argv[1]).resolve()


def keep(fuzzer, data):
    data = data.encode() if isinstance(data, str) else data
    (OUT / fuzzer).mkdir(parents=True, exist_ok=True)
    if len(data) <= MOST_BYTES:
        (OUT / fuzzer / hashlib.sha1(data).hexdigest()).write_bytes(data)


def keep_program(path):
    data = Path(path).read_bytes()
    (count,) = struct.unpack_from("<I", data, 12)
    sections = [struct.unpack_from("<4sIQQ", data, 24 + 24 * i) for i in range(count)]
    parts = [tag + bytes([flags]) + data[at : at + size] for tag, flags, at, size in sections]
    keep("program", b"".join(SECTION_MARK + part for part in parts))
    keep("assembly", attempt("disasm", path).stdout)


def keep_assembly(text):
    keep("assembly", text)
    Path("a.kasm").write_text(text)
    if attempt("asm", "a.kasm", "-o", "a.kiln").returncode == 0:
        keep_program("a.kiln")


def keep_compiled(model, family, *words):
    words = ["-t", family, *SMALL[family], *words, "--dump-ir", "ir", "-o", "a.kiln"]
    if attempt("compile", model, *words).returncode == 0:
        keep_program("a.kiln")
        dumps = sorted(Path("ir").rglob("*.kir"))
        for dump in [dumps[0], dumps[len(dumps) // 2], *dumps[-4::3]]:
            keep("ir", dump.read_bytes())


def keep_variants():
    """What no operator's case has: lengths, state, chips, cores and narrow formats."""
    node = onnx.helper.make_node
    weights = onnx.numpy_helper.from_array(np.linspace(-1, 1, 256, dtype="f").reshape(16, 16), "w")
    x, h, y, g = (onnx.helper.make_tensor_value_info(name, 1, ["n", 16]) for name in "xhyg")
    nodes = [node("MatMul", ["x", "w"], ["p"]), node("Softmax", ["p"], ["y"])]
    nodes.append(node("Add", ["p", "h"], ["g"]))
    graph = onnx.helper.make_graph(nodes, "main", [x, h], [y, g], [weights])
    onnx.save(onnx.helper.make_model(graph), "a.onnx")
    np.savez("a.npz", x=np.eye(4, 16, dtype="f"), h=np.ones((4, 16), "f"))
    variants = [["--dim", "n=1..9"], ["--state", "g=h"], ["--no-weights"], ["--prune", "2:4"]]
    variants += [["--chips", "2", "--parallel", way] for way in ["data", "tensor", "pipeline"]]
    variants += [["--precision", name] for name in ["bf16", "w4", "mxfp4"]]
    variants += [["--precision", name, "--calibrate", "a.npz"] for name in ["int8", "fp8"]]
    variants += [["--set", "cores.count=2"], ["--keep-values"]]
    for family in FAMILIES:
        for words in variants:
            keep_compiled("a.onnx", family, *([] if "--dim" in words else ["--dim", "n=4"]), *words)


def keep_tensors():
    arrays = [np.arange(6).astype(name).reshape(2, 3) for name in ["?", "i1", ">u2", "f2", "f8"]]
    for array in [*arrays, np.asfortranarray(arrays[-1]), np.float32(1), np.array(["text"])]:
        for write in [np.save, np.savez, np.savez_compressed]:
            write(file := io.BytesIO(), array)
            keep("tensor", file.getvalue())
    for number in range(1, 27):
        if number not in (8, 14, 15):  # strings and complex numbers
            keep("tensor", onnx.helper.make_tensor("x", number, [2], [1, 1]).SerializeToString())
    for path in sorted(CASES.glob("*/*/input_0.pb"))[::10]:
        keep("tensor", path.read_bytes())


def main():
    for index, path in enumerate(sorted(CASES.glob("*/model.onnx"))):
        keep("onnx", path.read_bytes())
        if index % 8 == 0:
            keep_compiled(path, FAMILIES[index % 3])
    for seed in range(24):
        onnx.save(random_model(seed)[0], "a.onnx")
        keep("onnx", Path("a.onnx").read_bytes())
        keep_compiled("a.onnx", FAMILIES[seed % 3])
        keep_assembly(Case(seed, flawed=False).text())
        keep_assembly([simt_programs.copies, simt_programs.products][seed % 2](seed).text())
    keep_variants()
    keep_tensors()
    for path in ROOT.glob("examples/*/*.kasm"):
        keep_assembly(path.read_text())
    for fuzzer, pattern in [("ir", "examples/*/*.kir"), ("target", "targets/chips/*.xml")]:
        for path in ROOT.glob(pattern):
            keep(fuzzer, path.read_bytes())
            if fuzzer == "target":
                keep(fuzzer, attempt("targets", path).stdout)


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    main()
