"""Whole models against ONNX Runtime.

KILN_MODELS may name a directory that examples/models/export.py wrote; its models join in.
KILN_CLANG may name a binary from another C compiler.
"""

import math
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download

from command import DEMO, FAMILIES, IMAGES, KILN, ROOT, Word, report, succeed
from graphs import Array, Tensors, onnx_runtime
from networks import NETWORKS

SETTINGS = {
    "systolic": [
        "scratchpad.size=48KiB accumulator.size=16KiB matrix.rows=24 matrix.cols=8",
    ],
    "simt": ["cores.warp=64 scratchpad.size=16KiB", "matrix.count=0"],
    "wafer": ["defects.rate=0.03", "mesh.sync=bsp", "mesh.rows=24 mesh.cols=24"],
}
OPTIONAL_PASSES = ["simplify", "recognise", "fold-scales", "layout", "pools", "siblings", "pack"]
OPTIONAL_PASSES += ["attention", "muladd", "depth-first", "order", "fuse", "tile-search"]
OPTIONAL_PASSES += ["keep-on-chip", "panels", "schedule", "overlap"]
OPTIONS = ["-O2", "-O1", "-O0", *(f"--disable {name}" for name in OPTIONAL_PASSES)]

FOLDER = os.environ.get("KILN_MODELS")
EXPORTED = {path.name: path for path in Path(FOLDER).resolve().glob("*.onnx")} if FOLDER else {}
SMALL = [*NETWORKS, "demo"]
LARGE = ["minilm", *sorted(EXPORTED)]


def for_models(names: list[str]) -> pytest.MarkDecorator:
    cases = [
        pytest.param(
            (name, family),
            id=f"{name}-{family}",
            marks=[pytest.mark.release_only] if name in LARGE else [],
        )
        for name in names
        for family in FAMILIES
    ]
    return pytest.mark.parametrize("case", cases, indirect=True)


every_model, small_models = for_models([*SMALL, *LARGE]), for_models(SMALL)


class Case(NamedTuple):
    model: Path
    family: str
    inputs: Tensors
    archive: Path  # of the inputs
    expected: list[Array]

    def arguments(self) -> list[Word]:
        shapes = [f"--shape={name}={x.shape}" for name, x in self.inputs.items()]
        return [self.model, "-t", self.family, *shapes]

    def other_chips(self) -> list[list[str]]:
        return [[f"--set={one}" for one in chip.split()] for chip in SETTINGS[self.family]]

    def run(self, *words: Word, **environment: str) -> list[Array]:
        result = report("run", *words, "-i", self.archive, "-o", ".", env=os.environ | environment)
        return [np.load(output["file"]) for output in result["outputs"]]

    def check(self, *words: Word) -> None:
        """Rounding errors follow the largest values of a deep model's tensor, not each element."""
        for got, expected in zip(self.run(*words, "--check"), self.expected, strict=True):
            slack = 2e-5 * np.abs(expected).max()
            np.testing.assert_allclose(got, expected, rtol=1e-4, atol=slack, strict=True)


@cache
def download_minilm() -> Path | None:
    """The file that export.py fetches, from the Hub's own cache if it is there."""
    try:
        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    except OSError:
        return None


def find_model(name: str, folder: Path) -> tuple[Path, Tensors]:
    if name in NETWORKS:
        network = NETWORKS[name]()
        onnx.save(network.model, folder / "model.onnx")
        return folder / "model.onnx", network.inputs
    if name in EXPORTED:
        sample = EXPORTED[name].with_name(f"{name.partition('.')[0]}.npz")
        return EXPORTED[name], dict(np.load(sample))
    if name == "demo":
        return DEMO, {"image": np.load(IMAGES)}
    model = download_minilm() or pytest.skip("Xenova/all-MiniLM-L6-v2 cannot be downloaded")
    positions = np.arange(128)[np.newaxis]
    return model, {
        "input_ids": np.random.default_rng(0).integers(1000, 30000, positions.shape),
        "attention_mask": (positions < 101).astype(np.int64),
        "token_type_ids": (positions >= 60).astype(np.int64),
    }


@pytest.fixture(scope="module")
def case(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Case:
    name, family = request.param
    folder = tmp_path_factory.mktemp(name)
    model, inputs = find_model(name, folder)
    np.savez(folder / "inputs.npz", **inputs)
    expected = onnx_runtime(onnx.load(model), inputs)
    return Case(model, family, inputs, folder / "inputs.npz", expected)


@every_model
@pytest.mark.parametrize("options", OPTIONS)
def test_matches_onnx_runtime(case: Case, options: str) -> None:
    case.check(case.model, "-t", case.family, *options.split())


@every_model
def test_matches_onnx_runtime_on_other_chips(case: Case) -> None:
    for settings in case.other_chips():
        case.check(*case.arguments(), *settings)


@every_model
def test_bits_do_not_depend_on_threads_or_simd(case: Case) -> None:
    """KILN_SIMD is a cap, so a level that the host lacks repeats a lower one."""
    succeed("compile", *case.arguments(), "-o", "a.kiln")
    runs = [case.run("a.kiln", "--threads", threads) for threads in "123"]
    runs += [case.run("a.kiln", KILN_SIMD=level) for level in ["scalar", "avx2", "avx512", "neon"]]
    assert len({b"".join(output.tobytes() for output in outputs) for outputs in runs}) == 1
    Path("a.kiln").unlink()


@every_model
def test_optimising_saves_cycles_and_traffic_or_launches(case: Case) -> None:
    literal, optimised = (report("profile", *case.arguments(), level) for level in ["-O0", "-O2"])
    assert optimised["cycles"] < literal["cycles"]
    # On SIMT, temporaries stay in the L2.
    saved = {"systolic": "dram_bytes", "simt": "launches", "wafer": "instructions"}[case.family]
    assert optimised[saved] < literal[saved]


def count_macs(case: Case) -> int:
    """From the shapes that the products' operands and results have under ONNX Runtime."""
    model = onnx.load(case.model)
    products = [node for node in model.graph.node if node.op_type in ("Conv", "Gemm", "MatMul")]
    shapes = {weight.name: tuple(weight.dims) for weight in model.graph.initializer}
    names = sorted(
        {name for node in products for name in (node.input[1], node.output[0])} - {*shapes}
    )
    del model.graph.output[:]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    shapes |= zip(names, (value.shape for value in onnx_runtime(model, case.inputs)), strict=True)
    total = 0
    for node in products:
        right, result = shapes[node.input[1]], shapes[node.output[0]]
        depth = right[-2] if node.op_type == "MatMul" else math.prod(right) // result[1]
        total += math.prod(result) * depth
    return total


@every_model
def test_macs_are_those_of_the_model(case: Case) -> None:
    """Bands leave out rows that nothing reads, such as an odd one before a pool."""
    expected = count_macs(case)
    for options in [["-O2"], ["-O0"], *case.other_chips()]:
        assert report("profile", *case.arguments(), *options)["macs"] <= expected
        profile = report("profile", *case.arguments(), *options, "--disable", "depth-first")
        assert profile["macs_by_type"] == {"f32": expected}
        assert profile["macs"] == sum(kernel["macs"] for kernel in profile["kernels"]) == expected


@small_models
def test_compiling_twice_gives_the_same_bytes(case: Case) -> None:
    """MALLOC_PERTURB_ would show any byte that came from uninitialised memory."""
    succeed("compile", *case.arguments(), "-o", "a.kiln")
    environment = os.environ | {"KILN_SIMD": "scalar", "MALLOC_PERTURB_": "85"}
    succeed("compile", *case.arguments(), "-o", "b.kiln", env=environment)
    assert Path("a.kiln").read_bytes() == Path("b.kiln").read_bytes()


@small_models
@pytest.mark.release_only
@pytest.mark.skipif("KILN_CLANG" not in os.environ, reason="KILN_CLANG names no second binary")
def test_another_c_compiler_gives_the_same_bytes(case: Case) -> None:
    other = ROOT / os.environ["KILN_CLANG"]
    for binary, name in [(KILN, "a.kiln"), (other, "b.kiln")]:
        subprocess.run([binary, "compile", *case.arguments(), "-o", name], check=True)
    assert Path("a.kiln").read_bytes() == Path("b.kiln").read_bytes()


@small_models
def test_assembly_gives_back_the_same_bytes(case: Case) -> None:
    for options in [["-O2"], ["-O0"], *case.other_chips()]:
        succeed("compile", *case.arguments(), *options, "-o", "a.kiln")
        succeed("disasm", "a.kiln", "-o", "b.kasm")
        succeed("asm", "b.kasm")
        assert Path("a.kiln").read_bytes() == Path("b.kiln").read_bytes()


@small_models
def test_compiling_can_resume_from_every_dump(case: Case) -> None:
    succeed("compile", *case.arguments(), "--dump-ir", "ir")
    dumps = sorted(Path("ir").glob("*.kir"))
    assert (dumps[0].name, dumps[-1].name[3:]) == ("00-import.kir", "overlap.kir")
    for dump in dumps:
        assert succeed("opt", dump) == dump.read_text()
        succeed("compile", dump, "-t", case.family, "-o", "a.kiln")
        case.check("a.kiln")


@small_models
def test_opt_can_take_the_pipeline_one_pass_at_a_time(case: Case) -> None:
    succeed("compile", *case.arguments(), "--dump-ir", "ir", "-o", "whole.kiln")
    source, *later = sorted(Path("ir").glob("*.kir"))
    for dump in later:
        succeed("opt", source, "-t", case.family, "--passes", dump.stem[3:], "-o", dump.name)
        source = Path(dump.name)
    case.check(source, "-t", case.family)
    cycles = report("profile", source, "-t", case.family)["cycles"]
    assert cycles == report("profile", "whole.kiln")["cycles"]


needs_fashion_mnist = pytest.mark.skipif(
    not Path("/usr/share/datasets/fashion-mnist").exists(),
    reason="the package dataset-fashion-mnist is missing",
)


@pytest.mark.release_only
@needs_fashion_mnist
def test_the_demo_is_as_accurate_as_under_onnx_runtime() -> None:
    output = subprocess.check_output([sys.executable, DEMO.with_name("accuracy.py")], text=True)
    figures = dict(line.rsplit(maxsplit=1) for line in output.splitlines())
    assert figures["test images"] == "10000"
    assert figures["accuracy, Kiln"] == figures["accuracy, ONNX Runtime"] == "91.91%"


@pytest.mark.release_only
@needs_fashion_mnist
def test_int8_costs_the_demo_less_than_half_a_point() -> None:
    command = [sys.executable, DEMO.with_name("accuracy.py"), "--precision", "int8"]
    output = subprocess.check_output(command, text=True)
    figures = dict(line.rsplit(maxsplit=1) for line in output.splitlines())
    assert float(figures["accuracy, Kiln"].rstrip("%")) >= 91.91 - 0.5
    assert int(figures["differing predictions"]) > 0
