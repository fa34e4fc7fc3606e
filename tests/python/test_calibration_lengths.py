"""--calibrate with run-time lengths and state."""

import json
from pathlib import Path

import numpy as np
import pytest

from command import TARGET, attempt, refusal, succeed
from decoders import open_session, step_inputs, write_decoder
from lowering import calibrate, sqnr_db
from runs import PROGRAM, step
from texts import MODEL, normal, save, with_constants

INT8 = [*TARGET, "--precision", "int8"]
PAST = ["--dim", "past=0..15"]


def ranges_from(model, *options):
    succeed("compile", model, *INT8, *options, "--save-ranges", "ranges.json", "-o", PROGRAM)
    return json.loads(Path("ranges.json").read_text())["ranges"]


def without_cache(feeds):
    return {name: x for name, x in feeds.items() if "past" not in name}


def save_prompts(session):
    """Of several lengths. The last goes on from a cache."""
    Path("data").mkdir()
    random = np.random.default_rng(0)
    for count in (3, 9, 12, 6):
        feeds = step_inputs(session, random.integers(0, 320, (4, count)))
        np.savez(f"data/{count}.npz", **without_cache(feeds))
    _, *cache = session.run(None, feeds)
    np.savez("data/later.npz", **step_inputs(session, random.integers(0, 320, (4, 2)), cache))
    return ["--calibrate", "data"]


@pytest.mark.parametrize("batch", ["2", "1..3"])
def test_prompts_calibrate_both_entries_of_a_decoder(decoder, batch):
    session, cache = open_session(decoder), None
    options = [*PAST, "--dim", f"batch={batch}", *save_prompts(session)]
    succeed("compile", decoder, *INT8, *options, "-o", PROGRAM)
    assert "i8" in succeed("disasm", PROGRAM)
    for count, entry in [(5, "prefill"), (1, "decode"), (1, "decode")]:
        tokens = np.random.default_rng(count).integers(0, 320, (2, count))
        feeds = step_inputs(session, tokens, cache)
        logits, *cache = session.run(None, feeds)
        succeed(*step(feeds, "--entry", entry))
        assert 25 < sqnr_db(np.load("out/output_0.npy"), logits) < 60


def test_saved_ranges_serve_entries_whose_operations_differ():
    model = write_decoder("moe.onnx", "moe-tiny", "--random-weights", "--routing", "dispatch")
    ranges_from(model, *PAST, *save_prompts(open_session(model)))
    succeed("compile", model, *INT8, *PAST, "--ranges", "ranges.json", "-o", "again.kiln")
    assert Path("again.kiln").read_bytes() == Path(PROGRAM).read_bytes()


def test_the_error_is_measured_on_prompts(decoder):
    options = [*PAST, *save_prompts(open_session(decoder)), "--max-error", "0.02"]
    done = attempt("compile", decoder, *INT8, *options, "-o", PROGRAM)
    assert done.returncode == 0 and "layers are widened" in done.stderr
    session = open_session(decoder)
    feeds = step_inputs(session, [[3, 141, 59, 26, 5]])
    succeed(*step(feeds))
    assert sqnr_db(np.load("out/output_0.npy"), session.run(None, feeds)[0]) > -20 * np.log10(0.02)


def test_padding_does_not_widen_a_range():
    """Zeros there would give exp(8)."""
    text = "g (float[1,n,4] x) => (y) { d = Sub(eight, x) [grown] e = Exp(d) y = MatMul(e, w) }"
    save(with_constants(text, eight=np.float32(8), w=normal(4, 4)))
    x = 7 + abs(normal(3, 5, 4))
    found = ranges_from(MODEL, "--dim", "n=1..40", *calibrate({"x": x}), "--range-method", "minmax")
    assert found["grown:exp"]["max"] == pytest.approx(np.exp(8 - x).max())


@pytest.mark.parametrize(
    ("count", "mask", "problem"),
    [
        (17, 17, 'length "sequence": it is 17, but the program was compiled for 1..16'),
        (4, 6, 'the sample of input "attention_mask" has 6 along axis 1, but the others make'),
    ],
)
def test_a_sample_of_wrong_lengths_is_named(decoder, count, mask, problem):
    feeds = without_cache(step_inputs(open_session(decoder), [[7] * count]))
    feeds["attention_mask"] = np.ones((1, mask), np.int64)
    assert f"samples.npz: {problem}" in refusal("compile", decoder, *INT8, *PAST, *calibrate(feeds))


def test_a_state_of_fixed_size_needs_samples():
    text = "g (float[n,4] x, float[1,4] h) => (y, next) { next = Tanh(h) y = Mul(x, h) }"
    options = [save(text), "--dim", "n=1..9", "--state", "next=h"]
    x, h = normal(5, 4), normal(1, 4)
    assert '"h" is missing' in refusal("compile", *options, *INT8, *calibrate({"x": x}))
    found = ranges_from(*options, *calibrate({"x": x, "h": h}), "--range-method", "minmax")
    assert found["h"]["max"] == pytest.approx(max(h.max(), 0))
