"""--calibrate, and files of ranges."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from command import TARGET, attempt, refusal, succeed
from lowering import calibrate, dense
from networks import NETWORKS
from texts import MODEL, normal, run, save, with_constants

COMPILE = ["compile", MODEL, *TARGET, "--precision", "int8"]
RANGES = Path("ranges.json")
X = normal(12, 20)


@pytest.fixture(autouse=True)
def a_model_and_a_directory(work_in_an_empty_directory):
    dense(normal(20, 5))
    Path("data").mkdir()


def ranges_from(*options):
    succeed(*COMPILE, *options, "--save-ranges", RANGES)
    return json.loads(RANGES.read_text())["ranges"]


def ends(*options):
    found = ranges_from(*options)["x"]
    return np.float32(found["min"]), np.float32(found["max"])


def program(*options, **settings):
    succeed(*COMPILE, *options, "-o", "model.kiln", **settings)
    return Path("model.kiln").read_bytes()


def save_batches():
    for i, batch in enumerate(np.split(X, 2)):
        np.save(f"data/{i}.npy", batch)


def save_rows():
    for i, row in enumerate(X):
        np.save(f"data/row {i}.npy", row if i % 2 else row[None].astype(np.float64))
    Path("data/README.txt").write_text("twelve rows")
    Path("data/._row 0.npy").write_bytes(b"from another system")


def save_uneven_archives():
    np.savez("data/a.npz", labels=np.arange(5), x=X[:5])
    np.savez("data/b.NPZ", X[5:])
    Path("data/b.NPZ.npz").rename("data/b.NPZ")


def save_stacked_batches():
    np.save("data/all.npy", X.reshape(2, 6, 20))


def save_onnx_test_data():
    for i, batch in enumerate(np.split(X, 2)):
        Path(f"data/set_{i}").mkdir()
        onnx.save_tensor(numpy_helper.from_array(batch), f"data/set_{i}/input_0.pb")
        onnx.save_tensor(numpy_helper.from_array(batch * 9), f"data/set_{i}/output_0.pb")


def save_a_directory_for_each_class():
    for i, row in enumerate(X):
        Path(f"data/train/class {i % 3}").mkdir(parents=True, exist_ok=True)
        np.save(f"data/train/class {i % 3}/{i}.npy", row)


def save_an_array_for_each_sample():
    np.savez("data/all.npz", np.arange(7), *X[:5], np.arange(5), *X[5:])


def save_with_text():
    np.savez("data/all.npz", names=np.array(["cat", "dog"]), x=X, more=np.array([{}]))


LAYOUTS = [
    *(save_batches, save_rows, save_uneven_archives, save_stacked_batches, save_onnx_test_data),
    *(save_a_directory_for_each_class, save_an_array_for_each_sample, save_with_text),
]


@pytest.mark.parametrize("write", LAYOUTS)
def test_samples_are_read_as_people_save_them(write):
    write()
    found = ranges_from("--calibrate", "data/", "--range-method", "minmax")["x"]
    assert (np.float32(found["min"]), np.float32(found["max"])) == (X.min(), X.max())
    np.testing.assert_allclose(found["rms"], np.sqrt(np.mean(X**2, axis=0)), rtol=1e-6)
    np.testing.assert_allclose(found["means"], X.mean(axis=0), atol=1e-6)


@pytest.mark.parametrize("rows", [12, 1020])
def test_the_peaks_of_channels_have_more_room_after_fewer_rows(rows):
    x = normal(rows, 20) * np.geomspace(1, 100, 20, dtype=np.float32)
    peaks = np.abs(x).max(axis=0)
    expected = np.minimum(peaks * (1 + 256 / rows), peaks.max())
    np.testing.assert_allclose(ranges_from(*calibrate({"x": x}))["x"]["peaks"], expected, rtol=1e-6)


def test_several_inputs_may_each_have_a_file():
    save(
        with_constants(
            "g (float[2,3] b, float[2,4] a) => (float[?,?] y) { y = Gemm<transA=1>(b, a) }"
        )
    )
    np.save("data/a.npy", np.full((6, 4), 2, np.float32))
    np.save("data/b.npy", np.full((6, 3), -7, np.float32))
    found = ranges_from("--calibrate", "data")
    assert (found["a"]["max"], found["b"]["min"]) == (2, -7)
    np.save("data/b.npy", np.zeros((5, 3), np.float32))
    assert "rows" in refusal(*COMPILE, "--calibrate", "data")
    Path("data/b.npy").unlink()
    assert 'a.npy: the sample of input "b" is missing' in refusal(*COMPILE, "--calibrate", "data")


def test_percentiles_are_those_of_numpy():
    x = np.random.default_rng(0).laplace(size=(6000, 20)).astype(np.float32)
    for method, share in [("percentile", 0.005), ("percentile=99", 0.5), ("percentile:90%", 5)]:
        found = ends(*calibrate({"x": x}), "--range-method", method)
        assert found == pytest.approx(np.percentile(x, [share, 100 - share]), rel=0.035)


def test_mse_ranges_have_nearly_the_least_error():
    x = np.random.default_rng(0).standard_t(6, size=(6000, 20)).astype(np.float32)

    def error(low, high):
        step = (high - low) / 255
        return np.mean((np.rint(np.clip(x, low, high) / step) * step - x) ** 2)

    shares = np.linspace(0.4, 1, 13)
    least = min(error(x.min() * low, x.max() * high) for low in shares for high in shares)
    assert (
        error(*ends(*calibrate({"x": x}), "--outliers", "none"))
        < 1.02 * least
        < error(x.min(), x.max())
    )


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (X[:, :19], "is f32[12,19], expected f32[6,20] with any first size"),
        (X.reshape(1, 2, 6, 20), "expected f32[6,20]"),
        (X.astype(np.int32), "is i32[12,20], expected f32"),
        (X[:0], "is empty"),
        (np.where(np.arange(20) == 7, np.float32("nan"), X), "element 7 is NaN"),
        (np.where(np.arange(20) == 3, 1e300, X.astype(float)), "element 3 is infinite"),
        (b"", "empty"),
        (b"1, 2, 3", ""),
    ],
)
def test_a_bad_sample_is_named(data, problem):
    save_batches()
    Path("data/bad.npy").write_bytes(data) if isinstance(data, bytes) else np.save("data/bad", data)
    message = refusal(*COMPILE, "--calibrate", "data", "--save-ranges", RANGES)
    assert "data/bad.npy" in message and problem in message
    assert not RANGES.exists()


def test_an_array_that_is_left_out_gets_a_note_unless_it_is_labels():
    np.savez("labelled.npz", labels=np.arange(12), images=X, weights=X[:, 0])
    np.savez("ragged.npz", X, X[:, :19])
    labelled, ragged = (
        attempt(*COMPILE, "--calibrate", name) for name in ("labelled.npz", "ragged.npz")
    )
    assert labelled.returncode == ragged.returncode == 0
    assert "leaves it out" not in labelled.stdout + labelled.stderr
    assert '"ragged.npz" has an array of f32[12,19]' in ragged.stdout + ragged.stderr


def test_text_is_no_sample():
    np.savez("text.npz", x=np.array(["cat"]))
    assert '"x" is not an array of real numbers' in refusal(*COMPILE, "--calibrate", "text.npz")


def test_missing_samples_are_named():
    assert "nowhere" in refusal(*COMPILE, "--calibrate", "nowhere")
    assert "data holds no samples" in refusal(*COMPILE, "--calibrate", "data")


def test_a_sample_that_the_model_faults_on_is_named():
    text = "g (int64[1,2] i) => (float[?,?,?] y) { e = Gather(t, i)  y = MatMul(e, w) }"
    save(with_constants(text, t=normal(4, 20), w=normal(20, 5)))
    np.save("data/a.npy", np.int32([[0, 3]]))
    np.save("data/b.npy", np.int32([[0, 4]]))
    assert "data/b.npy" in refusal(*COMPILE, "--calibrate", "data")


@pytest.mark.parametrize("target", ["systolic", "integer"])
@pytest.mark.parametrize("network", ["resnet", "bert"])
def test_saved_ranges_give_the_same_program_on_any_host(network, target):
    model, inputs = NETWORKS[network]()
    save(model)
    first = program("-t", target, *calibrate(inputs), "--save-ranges", RANGES)
    assert program("-t", target, "--ranges", RANGES) == first
    narrow = {**os.environ, "KILN_SIMD": "scalar"}
    assert program("-t", target, *calibrate(inputs), env=narrow) == first


@pytest.mark.parametrize("outliers", ["smooth", "none"])
def test_an_edited_range_is_used(outliers):
    dense(np.eye(20, dtype=np.float32))
    content = {"ranges": ranges_from(*calibrate({"x": np.sign(X)}))}
    for peak in [0.5, 8]:
        content["ranges"]["x"] |= {"min": -peak, "max": peak}
        RANGES.write_text(json.dumps(content))
        x = 3 * X[:6]
        (y,) = run({"x": x}, "--precision", "int8", "--ranges", RANGES, "--outliers", outliers)
        np.testing.assert_allclose(y, np.clip(x, -peak, peak), atol=peak / 120)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_ranges_read_as_people_type_them(encoding):
    clean = program(*calibrate({"x": X}), "--save-ranges", RANGES)
    typed = RANGES.read_text().replace("}\n  }", '}, // a "note"\n  },').replace("\n", "\r\n")
    RANGES.write_bytes(typed.encode(encoding))
    assert program("--ranges", RANGES) == clean


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "ranges.json:1:"),
        ('{"ranges": {\n"x": {"min": 0 "max": 1}}}', "ranges.json:2:"),
        ("[]", 'lacks the object "ranges"'),
        ('{"operations": "all", "ranges": {}}', '"operations" is not the number'),
        ('{"version": 2, "ranges": {}}', "version"),
        ('{"ranges": {"x": {"min": 2, "max": 1}}}', '"x" has a "min" above'),
        ('{"ranges": {"x": {"min": 0, "max": 1e39}}}', "within the range of f32"),
        ('{"ranges": {"x": {"min": 0, "maximum": 1}}}', "may have only"),
        ('{"ranges": {"x": {"min": 0, "max": 1, "peaks": [-1], "rms": [1]}}}', "magnitudes"),
        (
            '{"ranges": {"x": {"min": 0, "max": 1, "peaks": [1], "rms": [1], "means": [0]}}}',
            "1 elements, for 20 channels",
        ),
        ('{"ranges": {"y": {"min": 0, "max": 1}}}', 'no range for the input "x"'),
    ],
)
def test_a_bad_file_of_ranges_is_named(text, problem):
    RANGES.write_text(text)
    message = refusal(*COMPILE, "--ranges", RANGES)
    assert "ranges.json" in message and problem in message


def test_ranges_of_other_operations_are_refused():
    """At -O2 the factor is in the weights, so the same key stands for a tenth of the value."""
    text = "g (float[n,20] x) => (float[?,?] y) { m = MatMul(x, w)  y = Mul(m, tenth) }"
    save(with_constants(text, w=normal(20, 5), tenth=np.float32(0.1)))
    found = ranges_from("--dim", "n=6", *calibrate({"x": X}))
    succeed(*COMPILE, "--dim", "n=1", "--ranges", RANGES, "-t", "simt")
    again = [*COMPILE, "--dim", "n=6", "--ranges", RANGES, "-O0"]
    assert "ranges.json was saved for other operations" in refusal(*again)
    RANGES.write_text(json.dumps({"ranges": found}))
    succeed(*again)


def test_a_misspelt_key_is_noted():
    found = ranges_from(*calibrate({"x": X}))
    RANGES.write_text(json.dumps({"ranges": found}))
    assert not attempt(*COMPILE, "--ranges", RANGES, "-o", "model.kiln").stderr
    RANGES.write_text(json.dumps({"ranges": found | {"X": found["x"]}}))
    assert '"X" names no value' in attempt(*COMPILE, "--ranges", RANGES, "-o", "model.kiln").stderr


@pytest.mark.parametrize(
    "options", [["--calibrate", "x.npy"], ["--outliers", "none"], ["--group-size", "32"]]
)
def test_an_option_that_lacks_its_precision_is_noted(options):
    np.save("x.npy", X)
    done = attempt("compile", MODEL, *TARGET, *options, "-o", "model.kiln")
    assert done.returncode == 0 and "nothing without" in done.stderr


def test_ranges_overwrite_nothing_that_is_read():
    samples = calibrate({"x": X})
    for path in [MODEL, samples[1]]:
        before = Path(path).read_bytes()
        assert "overwrite" in refusal(*COMPILE, *samples, "--save-ranges", path, status=2)
        assert Path(path).read_bytes() == before


def test_options_that_would_do_nothing_are_refused():
    assert "--calibrate" in refusal(*COMPILE, "--save-ranges", RANGES)
    assert "keep one" in refusal(*COMPILE, *calibrate({"x": X}), "--ranges", RANGES)
    assert "minmax, mse" in refusal(*COMPILE, "--range-method", "percentile=101", status=2)
