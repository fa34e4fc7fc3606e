"""What run-time lengths and state cost on a wafer, and where its cores keep the state."""

from pathlib import Path

import numpy as np
import pytest

from command import Word, attempt, refusal, report, succeed
from decoders import CACHE_BYTES_PER_TOKEN, open_session, step_inputs, write_decoder
from graphs import assert_close
from runs import PROGRAM, check_lengths, step
from texts import MODEL, normal, save, with_constants

ARRANGEMENTS = ["side-by-side", "in-turns", "streamed"]


def mesh(side: int, size: str = "48KiB") -> list[Word]:
    settings = [f"mesh.rows={side}", f"mesh.cols={side}", f"scratchpad.size={size}"]
    return ["-t", "wafer", *(f"--set={setting}" for setting in settings)]


@pytest.mark.parametrize("arrangement", ["side-by-side", "streamed"])
def test_the_cache_never_crosses_the_edge(decoder: Path, arrangement: str) -> None:
    dims = ["--dim", "past=0..2047", "--dim", "sequence=1"]
    succeed("compile", decoder, *mesh(32), *dims, "--arrange", arrangement, "-o", PROGRAM)
    few, many = (report("profile", PROGRAM, "--length", f"past={past}") for past in (0, 1024))
    assert many["macs"] - few["macs"] == 1024 * 2 * 2 * 64  # two products in each of two layers
    assert many["mesh_bytes"] - few["mesh_bytes"] > 1024 * CACHE_BYTES_PER_TOKEN
    assert many["cycles"] > few["cycles"]
    assert many["energy_joules"] > few["energy_joules"]
    assert many["io_bytes"] - few["io_bytes"] <= 1024 * 8 * 2  # the mask, for each layer


def test_the_cores_share_a_short_length_evenly() -> None:
    save(with_constants("g (float[n,64] x) => (y) { y = MatMul(x, w) }", w=normal(64, 64)))
    succeed("compile", MODEL, *mesh(8), "--dim", "n=1..4096", "-o", PROGRAM)
    short, whole = report("profile", PROGRAM, "--length", "n=256"), report("profile", PROGRAM)
    assert (short["io_bytes"], whole["io_bytes"]) == (2 * 256 * 256, 2 * 4096 * 256)
    assert short["cycles"] < whole["cycles"] / 10


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
def test_weights_along_a_length_stay_where_they_were_loaded(arrangement: str) -> None:
    text = """g (float[n,40] x) => (y) {
        size = Shape<end = 1>(x)
        rows = Slice(table, zero, size, zero)
        y = Mul(x, rows)
    }"""
    save(with_constants(text, table=normal(90, 40), zero=[0]))
    options = [*mesh(6), "--dim", "n=0..90", "--arrange", arrangement]
    check_lengths(options, *({"x": normal(n, 40)} for n in (0, 1, 47, 90)))


@pytest.mark.parametrize("side", [1, 2])
def test_a_loop_over_tiles_may_have_no_turn(side: int) -> None:
    text = "g (float[n,8] x) => (y) { t = Softmax(x) y = MatMul(t, w) }"
    save(with_constants(text, w=normal(8, 200)))
    options = [*mesh(side, "24KiB"), "--dim", "n=0..200", "--arrange", "in-turns"]
    check_lengths(options, *({"x": normal(n, 8)} for n in (0, 1, 133, 200)))
    assert " release " in succeed("disasm", PROGRAM)


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
def test_the_old_cache_may_be_read_before_and_after_it_grows(arrangement: str) -> None:
    text = """g (float[n,20] x, float[past,20] h) => (y, next) {
        seen = ReduceSum(h, zero)
        rows = Add(x, seen)
        next = Concat<axis = 0>(h, rows)
        total = ReduceSum(next, zero)
        scaled = Mul(h, total)
        y = ReduceSum(scaled, zero)
    }"""
    save(with_constants(text, zero=[0]))
    options = ["--dim", "n=0..7", "--dim", "past=0..30", "--state", "next=h"]
    succeed("compile", MODEL, *mesh(8), *options, "--arrange", arrangement, "-o", PROGRAM)
    h = normal(0, 20)
    for count in (3, 0, 7, 1):
        x = normal(count, 20)
        grown = np.concatenate([h, x + h.sum(0)])
        succeed(*step({"x": x}))
        results = [np.load("out/output_0.npy"), np.load("state.npz")["h"]]
        assert_close(results, [(h * grown.sum(0)).sum(0, keepdims=True), grown])
        h = grown


def test_a_state_may_be_an_input_a_constant_or_the_result_of_a_branch() -> None:
    text = """g (float[6] x, bool flag, float[6] a, float[6] b, float[6] c) => (y, p, q, r) {
        y = Sum(a, b, c)
        p = Identity(x)
        q = Identity(w)
        r = If(flag) <then_branch = t () => (u) { u = Add(c, x) },
                      else_branch = e () => (v) { v = Neg(a) }>
    }"""
    w, x = normal(2, 6)
    save(with_constants(text, w=w))
    states = ["--state", "p=a", "--state", "q=b", "--state", "r=c"]
    succeed("compile", MODEL, *mesh(8), *states, "-o", PROGRAM)
    for flag, y, c in [(True, 0 * x, x), (True, 2 * x + w, 2 * x), (False, 3 * x + w, -x)]:
        succeed(*step({"x": x, "flag": np.array(flag)}))
        assert_close([np.load("out/output_0.npy"), *np.load("state.npz").values()], [y, x, w, c])


def test_a_state_that_is_replaced_stays_in_the_cores() -> None:
    save("g (float[2,3] x, float[2,3] h) => (y, next) { next = Add(h, x) y = Neg(next) }")
    succeed("compile", MODEL, "-t", "wafer", "--state", "next=h", "-o", PROGRAM)
    assert report("profile", PROGRAM)["io_bytes"] == 2 * 6 * 4  # x and y


def test_the_cores_must_have_room_for_the_state(decoder: Path) -> None:
    options = [decoder, *mesh(4), "--dim", "sequence=1", "-o", PROGRAM]
    succeed("compile", *options, "--dim", "past=0..255")
    fullest = report("profile", PROGRAM)["fullest_core"]["bytes"]
    assert fullest > 256 * CACHE_BYTES_PER_TOKEN / 16
    message = refusal("compile", *options, "--dim", "past=0..2047")
    assert f"also keep {2048 * CACHE_BYTES_PER_TOKEN} bytes" in message


def test_a_dump_of_a_decoder_compiles_again(decoder: Path) -> None:
    dims = ["--dim", "past=0..40", "--dim", "sequence=1"]
    succeed("compile", decoder, *mesh(32), *dims, "--dump-ir", "ir", "-o", PROGRAM)
    succeed("compile", max(Path("ir").glob("*-tile.kir")), *mesh(32), "-o", PROGRAM)
    session, cache = open_session(decoder), None
    for token in (5, 77, 9):
        feeds = step_inputs(session, [[token]], cache)
        logits, *cache = session.run(None, feeds)
        succeed(*step(feeds))
        assert_close([np.load("out/output_0.npy")], [logits])


@pytest.mark.parametrize("chips", [[], ["--chips", "2", "--parallel", "pipeline"]])
def test_the_parts_of_a_program_say_once_that_they_stream(decoder: Path, chips: list[str]) -> None:
    options = [*mesh(16), "--dim", "past=0..11", "--arrange", "streamed", *chips]
    done = attempt("compile", decoder, *options, "-o", PROGRAM)
    assert (done.returncode, done.stderr.count("are streamed")) == (0, 1)


def test_a_profile_says_that_a_change_of_entry_is_not_timed() -> None:
    model = [write_decoder("model.onnx", "llama-tiny"), "--no-weights", "--dim", "past=0..7"]

    def says_so(*options: str) -> bool:
        return "change of entry" in str(report("profile", *model, *options)["assumptions"])

    assert says_so("-t", "wafer")
    assert not says_so("-t", "wafer", "--dim", "sequence=1")
    assert not says_so("-t", "systolic")
