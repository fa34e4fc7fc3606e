"""Run-time lengths: one program for a range of sizes, held to ONNX Runtime at each."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from command import DEMO, FAMILIES, IMAGES, TARGET, attempt, refusal, report, succeed
from graphs import assert_close, onnx_runtime
from runs import PROGRAM, check_lengths, run_program
from texts import MODEL, normal, refused, save, with_constants

ROWS = ["--dim", "n=1..70"]
CONSTANTS = {
    "w": normal(12, 20),
    "gain": normal(12),
    "zero": [0],
    "one": [1],
    "last": [-1],
    "far": [1 << 40],
    "fours": [-1, 4],
    "first": np.int64(0),
    "step": np.int64(1),
}

# Each takes x, of the shape [n, 12], and gives y.
BODIES = {
    "product": "t = MatMul(x, w) y = Tanh(t)",
    "product over the length": "t = Transpose(x) y = MatMul(t, x)",
    "square of the length": "t = Transpose(x) s = MatMul(x, t) p = Softmax(s) y = MatMul(p, x)",
    "softmax": "y = Softmax<axis = 0>(x)",
    "mean": "t = Exp(x) y = ReduceMean(t, zero)",
    "greatest of negatives": "t = Exp(x) u = Neg(t) y = ReduceMax(u)",
    "place of the least": "t = Abs(x) y = ArgMin(t)",
    "norm": "y = LayerNormalization(x, gain)",
    "running sum": "y = CumSum(x, first)",
    "twice over": "t = Neg(x) y = Concat<axis = 0>(x, t)",
    "last row": "y = Slice(x, last, far, zero)",
    "all but the first row": "y = Slice(x, one, far, zero)",
    "regrouped": "t = Reshape(x, fours) y = Softmax<axis = 0>(t)",
    "flattened across": "t = Transpose(x) y = Reshape(t, last)",
    "positions": "s = Shape(x) n = Gather(s, first) y = Range(first, n, step)",
    "no infinities": "y = IsInf<detect_negative = 0, detect_positive = 0>(x)",
    "scatter in a corner": """u = Slice(x, one, far, zero) p = Less(u, gain) i = Cast<to = 7>(p)
        y = ScatterElements<axis = 1, reduction = "add">(x, i, u)""",
    "gather from a corner": """p = Less(x, gain) i = Cast<to = 7>(p) q = Gather<axis = 1>(p, first)
        k = Compress<axis = 0>(i, q) y = GatherElements<axis = 1>(x, k)""",
    "triangle": "t = Transpose(x) s = MatMul(x, t) y = Trilu<upper = 0>(s)",
}


def save_body(body: str) -> None:
    save(with_constants(f"g (float[n,12] x) => (y) {{ {body} }}", **CONSTANTS))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("body", BODIES)
def test_one_program_serves_every_length(body: str, family: str) -> None:
    save_body(BODIES[body])
    check_lengths(["-t", family, *ROWS], *({"x": normal(n, 12) / 2} for n in (1, 33, 70)))


@pytest.mark.parametrize(
    "options",
    [
        "-t systolic -O0",
        "-t simt -O0",
        "-t systolic --set matrix.rows=8 --set matrix.cols=8 --set scratchpad.size=2KiB",
        "-t systolic --set cores.count=4",
        "-t h100",
        "-t wafer --set mesh.rows=4 --set mesh.cols=4 --set scratchpad.size=5KiB",
        "-t wafer --set mesh.rows=1 --set mesh.cols=1 --set scratchpad.size=48KiB",
        "-t ipu-gc200",
    ],
)
def test_lengths_end_within_and_between_tiles(options: str) -> None:
    save_body(BODIES["square of the length"])
    check_lengths([*options.split(), *ROWS], *({"x": normal(n, 12) / 2} for n in (2, 16, 17, 69)))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_length_may_be_zero_or_a_sum(family: str) -> None:
    save("""g (float[a,3] x, float[b,3] z, float[c,3] m) => (y, s) {
        t = Concat<axis = 0>(x, z)
        y = Mul(t, m)
        s = ReduceSum(x)
    }""")
    dims = ["--dim", "a=0..9", "--dim", "b=0..4", "--dim", "c=a+b"]
    sizes = [(0, 0), (0, 3), (5, 0), (9, 4)]
    cases = [{"x": normal(a, 3), "z": normal(b, 3), "m": normal(a + b, 3)} for a, b in sizes]
    check_lengths(["-t", family, *dims], *cases)
    np.savez("given.npz", x=normal(2, 3), z=normal(1, 3), m=normal(4, 3))
    assert 'input "m" is f32[4,3], expected f32["b + a" = 3,3]' in refusal(
        "run", PROGRAM, "-i", "given.npz"
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_a_batch_of_a_convolutional_network_may_vary(family: str) -> None:
    succeed("compile", DEMO, "-t", family, "--dim", "batch=1..8", "-o", PROGRAM)
    feeds = {"image": np.load(IMAGES)[:3]}
    assert_close(run_program(feeds), onnx_runtime(onnx.load(DEMO), feeds))


@pytest.mark.parametrize("family", FAMILIES)
def test_the_cost_follows_the_length(family: str) -> None:
    save(with_constants("g (float[n,256] x) => (y) { y = MatMul(x, w) }", w=normal(256, 256)))
    succeed("compile", MODEL, "-t", family, "--dim", "n=1..65536", "-o", PROGRAM)
    short, whole = report("profile", PROGRAM, "--length", "n=4001"), report("profile", PROGRAM)
    assert (short["macs"], whole["macs"]) == (4001 * 256 * 256, 65536 * 256 * 256)
    assert short["cycles"] < whole["cycles"] / 4
    assert whole["assumptions"] == ['length "n" at its maximum of 65536']
    assert not short["assumptions"]
    np.save("x.npy", normal(4001, 256))
    assert report("profile", PROGRAM, "-i", "x.npy")["cycles"] == short["cycles"]


def test_a_program_says_what_its_lengths_are() -> None:
    save_body(BODIES["product"])
    entry = report("compile", MODEL, *TARGET, *ROWS)["entries"][0]
    assert entry["lengths"] == [{"name": "n", "least": 1, "most": 70}]
    assert (entry["outputs"][0]["shape"], entry["outputs"][0]["lengths"]) == ([70, 20], ["n", None])


def test_a_length_outside_its_range_is_refused() -> None:
    save_body(BODIES["product"])
    succeed("compile", MODEL, *TARGET, *ROWS, "-o", PROGRAM)
    for rows in (0, 71):
        np.save("x.npy", normal(rows, 12))
        message = refusal("run", PROGRAM, "-i", "x.npy")
        assert f'input "x" is f32[{rows},12], expected f32["n" = 1..70,12]' in message
        assert "1..70" in refusal("profile", PROGRAM, "--length", f"n={rows}")
    assert '"m"' in refusal("profile", PROGRAM, "--length", "m=3")


@pytest.mark.parametrize(
    ("node", "part"), [("Add(x, table)", '"n" = 70..70'), ("Expand(x, shape)", '"n - 70"')]
)
def test_a_length_of_one_is_not_repeated(node: str, part: str) -> None:
    """ONNX would give 70 rows for one, so such a run must not give one."""
    text = f"g (float[n,12] x) => (y) {{ y = {node} }}"
    save(with_constants(text, table=normal(70, 12), shape=[70, 12]))
    check_lengths([*TARGET, *ROWS], {"x": normal(70, 12)})
    np.save("x.npy", normal(1, 12))
    assert part in refusal("run", PROGRAM, "-i", "x.npy")


def test_a_batch_that_varies_cannot_be_resized() -> None:
    text = 'g (float[n,2] x) => (y) { y = Resize<axes = [0]>(x, "", "", sizes) }'
    assert "size of its batch" in refused(with_constants(text, sizes=[70]), *ROWS)


@pytest.mark.parametrize("value", ["9..2", "1..", "..4", "-1..4", "1..2..3", "1..x", "n+n", "a+b"])
def test_a_malformed_range_is_refused(value: str) -> None:
    save_body(BODIES["product"])
    done = attempt("compile", MODEL, *TARGET, "--dim", f"n={value}")
    assert done.returncode and "kiln: error: " in done.stderr and "internal" not in done.stderr


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("(float[1,1,n] x) => (y) { y = MaxPool<kernel_shape = [3]>(x) }", "along axis 2"),
        ('(float[n,n] x) => (y) { y = Einsum<equation = "ii->i">(x) }', "a diagonal"),
    ],
)
def test_an_operator_that_needs_a_fixed_size_says_so(text: str, part: str) -> None:
    message = refused(f"g {text}", "--dim", "n=3..9")
    assert part in message and "varies as the model runs" in message


@pytest.mark.parametrize("family", FAMILIES)
def test_dumps_and_assembly_keep_the_lengths(family: str) -> None:
    save_body(BODIES["square of the length"])
    succeed("compile", MODEL, "-t", family, *ROWS, "--dump-ir", "ir", "-o", PROGRAM)
    succeed("disasm", PROGRAM, "-o", "model.kasm")
    succeed("asm", "model.kasm", "-o", "again.kiln")
    assert Path("again.kiln").read_bytes() == Path(PROGRAM).read_bytes()
    feeds = {"x": normal(5, 12)}
    for stage in ("import", "fuse", "tile"):
        succeed("compile", max(Path("ir").glob(f"*-{stage}.kir")), "-t", family, "-o", PROGRAM)
        assert_close(run_program(feeds), onnx_runtime(onnx.load(MODEL), feeds))


def test_verify_compares_only_what_counts() -> None:
    save_body(BODIES["softmax"])
    np.save("x.npy", normal(5, 12))
    verdict = report("verify", MODEL, *TARGET, *ROWS, "-i", "x.npy")
    assert verdict["matches"] and verdict["outputs"][0]["shape"] == [5, 12]


SELECTIONS = """g (float[4,9] x) => (places, kept, total, values, firsts, inverse, counts)
    <float zero = {0}, int64[1] flat = {-1}> {
    chosen = Greater(x, zero)
    places = NonZero(chosen)
    row = Reshape(chosen, flat)
    kept = Compress(x, row)
    grown = Exp(kept)
    total = ReduceSum(grown)
    whole = Round(x)
    values, firsts, inverse, counts = Unique(whole)
}"""


@pytest.mark.parametrize("family", FAMILIES)
def test_data_decides_the_size_of_a_result(family: str) -> None:
    save(SELECTIONS)
    x = normal(4, 9) * 3
    check_lengths(["-t", family], {"x": x}, {"x": -abs(x)}, {"x": abs(x) + 1})


@pytest.mark.parametrize("family", FAMILIES)
def test_a_detector_compiles_with_its_suppression(family: str) -> None:
    save("""g (float[1,40,4] boxes, float[1,3,40] scores) => (picks, found)
        <int64[1] most = {12}, float[1] overlap = {0.3}, float[1] least = {0.5}, int64 two = {2}> {
        picks = NonMaxSuppression(boxes, scores, most, overlap, least)
        places = Gather<axis = 1>(picks, two)
        found = Gather<axis = 1>(boxes, places)
    }""")
    corners = normal(1, 40, 2)
    boxes = np.concatenate([corners, corners + 1.5], axis=2)
    cases = [{"boxes": boxes, "scores": normal(1, 3, 40) + shift} for shift in (0, -9, 9)]
    check_lengths(["-t", family], *cases)
