"""State on the device, the two entries of a decoder, and programs without weights."""

from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

from command import FAMILIES, TARGET, refusal, report, succeed
from decoders import CACHE_BYTES_PER_TOKEN, open_session, step_inputs, write_decoder
from graphs import assert_close
from runs import PROGRAM, step
from texts import MODEL, normal, refused, save

PAST = ["--dim", "past=0..11"]
SUMS = "g (float[2,3] x, float[2,3] h) => (y, next) { next = Add(h, x) y = Mul(h, next) }"


@pytest.mark.parametrize("family", FAMILIES)
def test_a_state_starts_as_zeros_and_is_read_before_it_is_replaced(family: str) -> None:
    succeed("compile", save(SUMS), "-t", family, "--state", "next=h", "-o", PROGRAM)
    x = normal(2, 3)
    for turn in range(3):
        succeed(*step({"x": x}))
        results = [np.load("out/output_0.npy"), np.load("state.npz")["h"]]
        assert_close(results, [turn * x * (turn + 1) * x, (turn + 1) * x])
    succeed("run", PROGRAM, "-i", "given.npz", "--repeat", "3", "--state-out", "again.npz")
    assert_close([np.load("again.npz")["h"]], [x])


@pytest.mark.parametrize("family", FAMILIES)
def test_two_states_may_swap(family: str) -> None:
    save("g (float[3] a, float[3] b) => (y, c, d) { y = Sub(a, b) c = Identity(b) d = Neg(a) }")
    succeed("compile", MODEL, "-t", family, "--state", "c=a", "--state", "d=b", "-o", PROGRAM)
    a, b = normal(2, 3)
    np.savez("state.npz", a=a, b=b)
    succeed("run", PROGRAM, "--state-in", "state.npz", "--state-out", "state.npz", "--check")
    assert_close(list(np.load("state.npz").values()), [b, -a])


@pytest.mark.parametrize(
    ("pair", "part"),
    [
        ("nxt=h", 'no output "nxt"; did you mean "next"?'),
        ("next=hh", 'no input "hh"; did you mean "h"?'),
    ],
)
def test_a_pair_that_the_model_lacks_is_refused(pair: str, part: str) -> None:
    assert part in refused(SUMS, "--state", pair)


def test_a_state_must_come_back_as_it_went_in() -> None:
    text = "g (float[2,3] h) => (y, next) { y = Neg(h) next = Transpose(h) }"
    message = refused(text, "--state", "next=h")
    assert '"next" cannot be kept as "h"' in message and "one type and shape" in message
    assert "in two pairs" in refused(SUMS, "--state", "next=h", "--state", "y=h")


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("family", FAMILIES)
def test_prefill_and_decode_share_one_cache(decoder: Path, family: str, batch: int) -> None:
    batches = ["--dim", "batch=1..3"] if batch > 1 else []
    succeed("compile", decoder, "-t", family, *PAST, *batches, "-o", PROGRAM)
    session, cache = open_session(decoder), None
    for count, entry in [(5, "prefill"), (1, "decode"), (3, "prefill"), (1, "decode")]:
        feeds = step_inputs(
            session, np.random.default_rng(count).integers(0, 320, (batch, count)), cache
        )
        logits, *cache = session.run(None, feeds)
        succeed(*step(feeds, "--entry", entry))
        assert_close(
            [np.load("out/output_0.npy"), *np.load("state.npz").values()], [logits, *cache]
        )


def test_the_entries_share_the_weights(decoder: Path) -> None:
    both = report("compile", decoder, *TARGET, *PAST)
    one = report("compile", decoder, *TARGET, *PAST, "--dim", "sequence=1")
    assert [entry["name"] for entry in both["entries"]] == ["prefill", "decode"]
    assert [entry["name"] for entry in one["entries"]] == ["decode"]
    assert both["constant_bytes"] < 1.15 * one["constant_bytes"]
    assert both["entries"][1]["states"][0]["output"] == "present.0.key"
    plain = report("compile", decoder, *TARGET, *PAST, "--state", "none")
    assert (plain["state_bytes"], len(plain["entries"][0]["inputs"])) == (0, 7)


def test_a_failed_run_leaves_the_state_as_it_was(decoder: Path) -> None:
    succeed("compile", decoder, *TARGET, *PAST, "-o", PROGRAM)
    session = open_session(decoder)
    succeed(*step(step_inputs(session, [[7] * 12])))
    before = Path("state.npz").read_bytes()
    feeds = step_inputs(session, [[7]], list(np.load("state.npz").values()))
    message = refusal(*step(feeds, "--entry", "decode"))
    assert 'the state is full: "past" is now 12, but was compiled for 0..11' in message
    assert "decode" in refusal(*step(feeds, "--entry", "decod"))
    assert Path("state.npz").read_bytes() == before
    np.savez("state.npz", other=normal(2))
    assert "no tensor for the state" in refusal(*step(feeds))


@pytest.mark.parametrize("family", ["systolic", "simt"])
def test_a_step_moves_the_cache_once_and_only_as_far_as_it_is_filled(
    decoder: Path, family: str
) -> None:
    succeed("compile", decoder, "-t", family, "--dim", "past=0..4095", "-o", PROGRAM)
    few, many = (
        report("profile", PROGRAM, "--entry", "decode", "--length", f"past={past}")
        for past in (0, 2048)
    )
    assert many["macs"] - few["macs"] == 2048 * 2 * 2 * 64  # two products in each of two layers
    assert 0.9 < (many["dram_bytes"] - few["dram_bytes"]) / (2048 * CACHE_BYTES_PER_TOKEN) < 1.6


@pytest.mark.release_only
def test_a_step_of_a_wide_decoder_keeps_dram_busy() -> None:
    model = write_decoder("wide.onnx", "llama-8b", "--dtype", "bf16")
    dims = ["--dim", "past=0..1024", "--dim", "sequence=1"]
    step = report("profile", model, "-t", "simt", "--no-weights", *dims)
    needed_bytes = (
        2 * 7.505e9 + 1024 * 32 * 2 * 8 * 128 * 2
    )  # all but the embeddings, and the cache
    assert needed_bytes / step["seconds"] > 0.85 * 0.9 * 2000e9


def test_a_profile_gives_the_figures_of_generation(decoder: Path) -> None:
    succeed("compile", decoder, *TARGET, *PAST, "-o", PROGRAM)
    lengths = ["--length", "sequence=6", "--length", "past=9"]
    decode = report("profile", PROGRAM, "--entry", "decode", *lengths)
    prefill = report("profile", PROGRAM, "--length", "sequence=6")
    assert (prefill["entry"], decode["entry"]) == ("prefill", "decode")
    assert decode["generation"] == {
        "sequences": 1,
        "prompt_tokens": 6,
        "first_token_seconds": prefill["seconds"],
        "first_token_joules": prefill["energy_joules"],
        "cached_tokens": 9,
        "step_seconds": decode["seconds"],
        "tokens_per_second": pytest.approx(1 / decode["seconds"]),
        "joules_per_token": decode["energy_joules"],
        "cache_bytes": 9 * CACHE_BYTES_PER_TOKEN,
        "cache_capacity_bytes": report("inspect", PROGRAM)["state_bytes"],
    }
    assert "after a prompt of 6" in succeed("profile", PROGRAM, *lengths)
    step(step_inputs(open_session(decoder), [[7] * 3]))
    assert "after a prompt of 3" in succeed("profile", PROGRAM, "-i", "given.npz")


@pytest.mark.parametrize("family", FAMILIES)
def test_a_program_without_weights_profiles_as_one_with_them(decoder: Path, family: str) -> None:
    options = ["-t", family, *PAST]
    bare = write_decoder("bare.onnx")
    assert "--no-weights" in refusal("compile", bare, *options)
    assert not report("compile", bare, *options, "--no-weights", "-o", PROGRAM)["has_weights"]
    assert report("profile", PROGRAM)["cycles"] == report("profile", decoder, *options)["cycles"]
    assert "--no-weights" in refusal("run", PROGRAM, "--random-inputs", "--state-out", "state.npz")
    assert not Path("state.npz").exists()
    succeed("disasm", PROGRAM, "-o", "model.kasm")
    succeed("asm", "model.kasm", "-o", "again.kiln")
    assert Path("again.kiln").read_bytes() == Path(PROGRAM).read_bytes()


@pytest.mark.parametrize("family", FAMILIES)
def test_assembly_keeps_the_state(decoder: Path, family: str) -> None:
    succeed("compile", decoder, "-t", family, *PAST, "-o", PROGRAM)
    succeed("disasm", PROGRAM, "-o", "model.kasm")
    succeed("asm", "model.kasm", "-o", "again.kiln")
    assert Path("again.kiln").read_bytes() == Path(PROGRAM).read_bytes()
    assert report("verify", decoder, "-t", family, *PAST)["matches"]


def test_a_sweep_varies_a_length_as_profiles_do() -> None:
    model = [write_decoder("model.onnx", "llama-tiny"), *TARGET, "--no-weights", *PAST]
    for entry in ("prefill", "decode"):
        options = [*model, "--entry", entry]
        table = report("sweep", *options, "--length", "past=0,9", "--restart")
        assert table["options"].startswith("--dim past=0..11 --no-weights")
        assert [point["cycles"] for point in table["points"]] == [
            report("profile", *options, "--length", f"past={past}")["cycles"] for past in (0, 9)
        ]
    assert ",length.past," in Path(table["file"]).read_text()
    assert 'did you mean "past"' in refusal("sweep", *model, "--length", "pst=1")
    (point,) = report("sweep", *model, "--length", "past=12", "--restart")["points"]
    assert "compiled for 0..11" in point["reason"]


def test_what_disagrees_with_the_state_is_refused(decoder: Path) -> None:
    succeed("compile", decoder, *TARGET, *PAST, "-o", PROGRAM)
    session = open_session(decoder)
    feeds = step_inputs(session, [[1, 2, 3, 4, 5]])
    succeed(*step(feeds))
    state, before = dict(np.load("state.npz")), Path("state.npz").read_bytes()
    words = step(step_inputs(session, [[6]], session.run(None, feeds)[1:]), "--entry", "decode")
    assert "make it 5" in refusal(*words, "--length", "past=3", status=2)
    stateless = [PROGRAM, "--entry", "decode", "-i", "given.npz"]
    assert "from an empty state" in refusal("run", *stateless)
    assert "needs --state-in" in refusal("profile", *stateless, "--length", "past=5", status=2)
    np.savez("deeper.npz", **state, **{"past_key_values.2.key": state["past_key_values.0.key"]})
    assert "no state of the program" in refusal("run", *stateless, "--state-in", "deeper.npz")
    np.savez("half.npz", **{name: x.astype(np.float16) for name, x in state.items()})
    assert "expected the type f32" in refusal("run", *stateless, "--state-in", "half.npz")
    assert Path("state.npz").read_bytes() == before
    succeed(*words, "--length", "past=5")


def test_entries_do_without_terms_that_leave_them_no_room() -> None:
    sizes = ["--width=768", "--heads=12", "--kv-heads=12", "--feed-forward=2048", "--layers=2"]
    options = [write_decoder("wide.onnx", "llama-tiny", *sizes), "-t", "h100", "--no-weights"]
    options += ["--dim", "past=0..511"]
    plain, fast = report("compile", *options, "--disable=terms"), report("compile", *options)
    assert fast["constant_bytes"] > 2 * plain["constant_bytes"]
    for mebibytes in range(130, 250, 20):
        tight = report("compile", *options, "--set", f"dram.size={mebibytes}MiB")
        assert plain["constant_bytes"] <= tight["constant_bytes"] < mebibytes << 20


@pytest.mark.parametrize("zone", ["UTC0", "EAST-13", "WEST11"])
def test_a_state_file_does_not_say_when_it_was_written(
    zone: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("TZ", zone)
    succeed("compile", save(SUMS), *TARGET, "--state", "next=h", "-o", PROGRAM)
    succeed(*step({"x": normal(2, 3)}))
    with ZipFile("state.npz") as archive:
        assert [member.date_time for member in archive.infolist()] == [(1980, 1, 1, 0, 0, 0)]
