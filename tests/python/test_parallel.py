"""--chips and --parallel: models that are spread over chips, held to ONNX Runtime."""

import math
import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import networks
from command import DEMO, DEMO_OPTIONS, FAMILIES, IMAGES, KILN, TARGET, refusal, report, succeed
from decoders import open_session, step_inputs, write_decoder
from graphs import assert_close, onnx_runtime
from mpi import mpirun, needs_mpi
from random_models import random_model
from texts import MODEL, normal, refused, run, save, with_constants

PROGRAM = "model.kiln"
PAST = ["--dim", "past=0..11"]
SEEDS = range(int(os.environ.get("KILN_SEEDS", "12")))


def spread(chips: int, how: str) -> list[str]:
    return ["--chips", str(chips), "--parallel", how]


def collectives(*options: str) -> list[str]:
    """Those of the model that was saved last."""
    succeed("compile", MODEL, *TARGET, *options, "--dump-ir", "ir")
    text = next(Path("ir").glob("*-partition.kir")).read_text()
    return re.findall(r"= +(all_\w+|reduce_scatter) ", text)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("name", networks.NETWORKS)
@pytest.mark.parametrize(
    ("chips", "how"),
    [(2, "data"), (4, "tensor"), (3, "pipeline"), (8, "data=2,tensor=2,pipeline=2")],
)
def test_a_network_matches(name: str, family: str, chips: int, how: str) -> None:
    model, inputs = networks.NETWORKS[name]()
    save(model)
    if "data" in how and len(next(iter(inputs.values()))) == 1:
        assert "a batch of 1" in refused(model, *spread(chips, how))
        return
    results = run(inputs, *spread(chips, how), family=family)
    for got, expected in zip(results, onnx_runtime(model, inputs), strict=True):
        slack = 2e-5 * np.abs(expected).max()
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=slack, strict=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_branches_and_loops_match_on_several_chips(seed: int) -> None:
    model, inputs = random_model(seed)
    save(model)
    results = run(inputs, "--chips", "2", f"-O{seed // 3 % 3}", family=FAMILIES[seed % 3])
    assert [y.tolist() for y in results] == [y.tolist() for y in onnx_runtime(model, inputs)]


WEIGHTS = {
    "up": normal(32, 96) / 6,
    "down": normal(96, 32) / 10,
    "back": normal(32, 32) / 6,
    "odd": normal(32, 257) / 6,
    "rows": normal(8, 96),
    "heads": [8, 4, 8],
    "flat": [8, 32],
}

# The body takes x of [8, 32]; then come the kind, and the collectives that two chips need.
BODIES = {
    "feed-forward": ("h = MatMul(x, up) r = Relu(h) y = MatMul(r, down)", "tensor", ["all_reduce"]),
    "fused queries, keys and values": (
        """h = MatMul(x, up) q, k, v = Split<axis = 1, num_outputs = 3>(h)
        q1 = Reshape(q, heads) k1 = Reshape(k, heads) v1 = Reshape(v, heads)
        q2 = Transpose<perm = [1, 0, 2]>(q1) k2 = Transpose<perm = [1, 2, 0]>(k1)
        v2 = Transpose<perm = [1, 0, 2]>(v1) s = MatMul(q2, k2) p = Softmax(s) o = MatMul(p, v2)
        o1 = Transpose<perm = [1, 0, 2]>(o) o2 = Reshape(o1, flat) y = MatMul(o2, back)""",
        "tensor",
        ["all_reduce"],
    ),
    "softmax across chips": ("h = MatMul(x, up) y = Softmax(h)", "tensor", ["all_gather"]),
    "columns that do not divide": ("y = MatMul(x, odd)", "tensor", ["all_gather"]),
    "a sum that stays split": (
        """h = MatMul(x, up) r = Relu(h) d = MatMul(r, down) e = MatMul(x, back) y = Mul(d, e)""",
        "tensor",
        ["reduce_scatter", "all_gather"],
    ),
    "rows apart": ("h = MatMul(x, up) s = Add(h, rows) y = Softmax(s)", "data", []),
    "a mean over the batch": ("m = ReduceMean(x) y = Sub(x, m)", "data", ["all_reduce"]),
    "rows against columns": (
        "h = MatMul(x, up) t = Transpose(x) g = MatMul(t, h) y = Relu(g)",
        "data",
        ["all_reduce"],
    ),
    "a square and its transpose": (
        "t = Transpose(x) s = MatMul(x, t) u = Transpose(s) e = Exp(u) y = Min(s, e)",
        "data",
        ["all_gather", "all_to_all"],
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_only_the_collectives_that_are_needed_are_inserted(name: str) -> None:
    body, kind, expected = BODIES[name]
    save(with_constants(f"g (float[8,32] x) => (y) {{ {body} }}", **WEIGHTS))
    assert collectives(*spread(2, kind)) == expected
    feeds = {"x": normal(8, 32)}
    for family in FAMILIES:
        results = run(feeds, *spread(2, kind), family=family)
        assert_close(results, onnx_runtime(onnx.load(MODEL), feeds))


@pytest.mark.parametrize("precision", ["bf16", "w4", "int8", "mxfp4"])
@pytest.mark.parametrize("how", ["tensor", "pipeline", "data"])
def test_a_lowered_precision_gives_the_results_of_one_chip(precision: str, how: str) -> None:
    weights = {"up": normal(256, 512) / 16, "down": normal(512, 64) / 22}
    body = "h = MatMul(x, up) r = Relu(h) y = MatMul(r, down)"
    save(with_constants(f"g (float[8,256] x) => (y) {{ {body} }}", **weights))
    feeds = {"x": normal(8, 256)}
    np.save("sample.npy", feeds["x"])
    options = ["--precision", precision] + ["--calibrate", "sample.npy"] * (precision == "int8")
    assert_close(run(feeds, *options, *spread(2, how)), run(feeds, *options))


@pytest.mark.parametrize(("how", "chips"), [("tensor", 2), ("pipeline", 2), ("tensor,pipeline", 4)])
def test_chips_share_out_the_weights_the_cache_and_the_work(
    decoder: Path, how: str, chips: int
) -> None:
    options = [decoder, *TARGET, "--dim", "past=0..255", "--dim", "sequence=1..4"]
    one, several = report("compile", *options), report("compile", *options, *spread(chips, how))
    table_bytes = 320 * 64 * 4  # too small to be split
    assert several["state_bytes"] == one["state_bytes"] // chips
    assert several["constant_bytes"] < 1.25 * (one["constant_bytes"] / chips + table_bytes)
    one, several = report("profile", *options), report("profile", *options, *spread(chips, how))
    assert several["system"]["macs"] == pytest.approx(one["macs"], rel=0.02)
    assert several["generation"]["joules_per_token"] > one["generation"]["joules_per_token"]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("heads", "kv_heads", "chips"), [(4, 2, 4), (8, 2, 8), (4, 1, 2), (6, 6, 4), (6, 3, 2)]
)
def test_chips_that_do_not_divide_the_heads_take_whole_ones(
    family: str, heads: int, kv_heads: int, chips: int
) -> None:
    sizes = [f"--heads={heads}", f"--kv-heads={kv_heads}", f"--width={16 * heads}"]
    model = write_decoder("model.onnx", "llama-tiny", *sizes, "--random-weights")
    options = [model, "-t", family, "--dim", "past=0..255", "--dim", "sequence=1..64"]
    one = report("compile", *options)
    several = report("compile", *options, *spread(chips, "tensor"), "--dump-ir=ir", "-o", PROGRAM)
    assert several["state_bytes"] == one["state_bytes"] // math.gcd(kv_heads, chips)
    text = next(Path("ir").glob("*-partition.kir")).read_text()
    crossing = re.findall(r"\[([\d,]+)\] += (?:all_\w+|reduce_scatter) ", text)
    assert not any("319" in shape.split(",") for shape in crossing)  # no cache, and no scores
    if kv_heads < heads <= chips * 2 and heads % chips == 0:
        assert text.count("= all_reduce") == 2 * 2  # as when they do divide
    session = open_session(model)
    feeds = step_inputs(session, [[3, 141, 59, 26, 5]])
    np.savez("given.npz", **{name: x for name, x in feeds.items() if "past" not in name})
    succeed("run", PROGRAM, "-i", "given.npz", "-o", ".", "--check", "--state-out", "state.npz")
    assert_close(
        [np.load("output_0.npy"), *np.load("state.npz").values()], session.run(None, feeds)
    )


@pytest.mark.parametrize("family", ["systolic", "simt"])
def test_both_entries_share_the_weights_of_narrow_parts(family: str) -> None:
    model = write_decoder(
        "model.onnx", "llama-8b", "--layers=1", "--vocabulary=1024", "--dtype=bf16"
    )
    options = [model, "-t", family, "--no-weights", "--dim", "past=0..511", *spread(16, "tensor")]
    both, one = report("compile", *options), report("compile", *options, "--dim", "sequence=1")
    assert both["constant_bytes"] == pytest.approx(one["constant_bytes"], rel=0.01)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_prompt_of_any_length_runs_on_several_chips(decoder: Path, family: str) -> None:
    succeed("compile", decoder, "-t", family, *PAST, *spread(4, "tensor,pipeline"), "-o", PROGRAM)
    succeed("disasm", PROGRAM, "-o", "model.kasm")
    succeed("asm", "model.kasm", "-o", "again.kiln")
    assert Path("again.kiln").read_bytes() == Path(PROGRAM).read_bytes()
    entries = report("inspect", PROGRAM)["entries"]
    assert [entry["name"] for entry in entries] == ["prefill", "decode"]
    session = open_session(decoder)
    feeds = step_inputs(session, [[3, 141, 59, 26, 5]])
    np.savez("given.npz", **{name: x for name, x in feeds.items() if "past" not in name})
    succeed("run", PROGRAM, "-i", "given.npz", "-o", ".", "--check")
    assert_close([np.load("output_0.npy")], session.run(["logits"], feeds))


@pytest.mark.parametrize(
    ("family", "chips", "how", "batch"),
    [
        *[(family, 8, "tensor=2,pipeline=2,data=2", "2") for family in FAMILIES],
        ("systolic", 4, "tensor=2,pipeline=2", "1..3"),
        ("simt", 4, "tensor", "2"),
    ],
)
def test_the_state_of_several_chips_is_read_and_set_whole(
    decoder: Path, family: str, chips: int, how: str, batch: str
) -> None:
    options = [*PAST, "--dim", f"batch={batch}", *spread(chips, how)]
    succeed("compile", decoder, "-t", family, *options, "-o", PROGRAM)
    session, cache, earlier = open_session(decoder), None, []
    names = [value.name for value in session.get_inputs() if "past" in value.name]
    for count, entry in [(5, "prefill"), (1, "decode"), (3, "prefill")]:
        tokens = np.random.default_rng(count).integers(0, 320, (2, count))
        feeds = step_inputs(session, tokens, cache)
        logits, *cache = session.run(None, feeds)
        np.savez("given.npz", **{name: x for name, x in feeds.items() if name not in names})
        words = ["run", PROGRAM, "--entry", entry, "-i", "given.npz", "-o", "out", "--check"]
        succeed(*words, *earlier, "--state-out", "state.npz")
        state, earlier = np.load("state.npz"), ["--state-in", "state.npz"]
        assert_close([np.load("out/output_0.npy"), *(state[n] for n in names)], [logits, *cache])
    listed = report("inspect", PROGRAM)["entries"][0]["states"]
    assert [(s["name"], s["shape"][1]) for s in listed] == [(name, 2) for name in names]
    np.savez("half.npz", **{name: state[name][:, :1] for name in names})
    assert "has room for" in refusal(*words, "--state-in", "half.npz")


@pytest.mark.parametrize("family", ["systolic", "simt"])
@pytest.mark.parametrize("how", ["tensor", "pipeline"])
def test_the_cost_of_a_prompt_follows_its_length(decoder: Path, family: str, how: str) -> None:
    succeed("compile", decoder, "-t", family, "--dim", "past=0..63", *spread(2, how), "-o", PROGRAM)
    short, long = (
        report("profile", PROGRAM, "--length", f"sequence={n}")["system"] for n in (8, 64)
    )
    assert long["sent_bytes"] == 8 * short["sent_bytes"]
    assert long["macs"] > 7 * short["macs"]


@pytest.mark.parametrize("rows", ["256", "1..256"])
@pytest.mark.parametrize("family", ["systolic", "simt"])
def test_a_product_runs_beside_its_own_sums(family: str, rows: str) -> None:
    weights = {"up": normal(64, 2048) / 8, "down": normal(2048, 2048) / 45}
    body = "h = MatMul(x, up) r = Relu(h) y = MatMul(r, down)"
    save(with_constants(f"g (float[n,64] x) => (y) {{ {body} }}", **weights))
    options = ["--dim", f"n={rows}", *spread(4, "tensor")]
    kernels = report("profile", MODEL, "-t", family, *options)["kernels"]
    kinds = "".join("s" if "(send)" in k["name"] else "p" * bool(k["macs"]) for k in kernels)
    assert "psps" in kinds
    feeds = {"x": normal(256 if rows == "256" else 37, 64)}
    assert_close(run(feeds, *options, family=family), onnx_runtime(onnx.load(MODEL), feeds))


def test_sums_that_are_rounded_at_once_are_passed_round_rounded() -> None:
    weights = {"up": normal(64, 512) / 8, "down": normal(512, 1024) / 22}
    body = "h = MatMul(x, up) r = Relu(h) d = MatMul(r, down) y = Cast<to = 10>(d)"
    save(with_constants(f"g (float[256,64] x) => (y) {{ {body} }}", **weights))
    sent = report("profile", MODEL, *TARGET, *spread(4, "tensor"))["system"]["sent_bytes"]
    assert sent == 3 * 256 * 1024 * (4 + 2)
    feeds = {"x": normal(256, 64)}
    (narrow,) = run(feeds, *spread(4, "tensor"))
    save(with_constants(f"g (float[256,64] x) => (d) {{ {body} }}", **weights))
    np.testing.assert_array_equal(narrow, run(feeds, *spread(4, "tensor"))[0].astype(np.float16))


def test_a_cut_within_a_layer_is_the_same_in_both_entries(decoder: Path) -> None:
    succeed(
        "compile", decoder, *TARGET, "--dim", "past=0..63", *spread(4, "pipeline"), "-o", PROGRAM
    )
    session = open_session(decoder)
    feeds = step_inputs(session, [[3]])
    np.savez("given.npz", **{name: x for name, x in feeds.items() if "past" not in name})
    words = ["run", PROGRAM, "--entry", "decode", "-i", "given.npz", "-o", "out", "--check"]
    succeed(*words)
    assert_close([np.load("out/output_0.npy")], session.run(["logits"], feeds))


def test_inputs_steer_the_loops_of_every_stage() -> None:
    text = """g (float[8,32] x, int64 n) => (y) {
        x2 = Identity(back)
        t = Loop(n, "", x) <body = b (int64 i, bool c, v) => (c, u) { u = MatMul(v, x2) }>
        y = MatMul(t, up)
    }"""
    save(with_constants(text, **WEIGHTS))
    np.savez("given.npz", x=normal(8, 32), n=np.array(20))
    profile = report("profile", MODEL, *TARGET, "-i", "given.npz", *spread(2, "pipeline"))
    assert profile["macs"] == 20 * 8 * 32 * 32 + 8 * 32 * 96


def test_sweeps_and_comparisons_count_every_chip() -> None:
    options = [DEMO, *DEMO_OPTIONS, *spread(4, "data")]
    profile, (point,) = report("profile", *options), report("sweep", *options)["points"]
    for key in ("energy_joules", "dram_bytes", "area_mm2"):
        assert (
            point[key] == pytest.approx(profile["system"][key]) == pytest.approx(4 * profile[key])
        )
    succeed("compile", *options, "-o", "four.kiln")
    succeed("compile", DEMO, *DEMO_OPTIONS, "-o", "one.kiln")
    assert re.search(
        r"rough area.* 4\.00x", succeed("profile", "--compare", "one.kiln", "four.kiln")
    )


def test_a_sweep_varies_the_chips() -> None:
    model = [DEMO, *DEMO_OPTIONS]
    table = report("sweep", *model, "--chips", "1..4:+1", "--parallel", "data")
    assert (table["axes"][-1]["kind"], table["options"]) == ("chips", "--parallel data")
    one, two, three, four = table["points"]
    assert one["cycles"] == report("profile", *model)["cycles"]
    for chips, point in ((2, two), (4, four)):
        assert point["cycles"] == report("profile", *model, *spread(chips, "data"))["cycles"]
    assert "3 chips cannot share a batch" in three["reason"]
    assert (
        report("sweep", *model, "--chips=1..8:x2", "--chips=3", "--parallel=data")["reused_count"]
        == 4
    )
    for wrong in ("0", "2,99999", "1.5", "two"):
        assert "--chips" in refusal("sweep", *model, "--chips", wrong, status=2)


def test_a_square_product_shares_only_its_rows() -> None:
    profile = report("profile", "--gemm", "64x64x64", *TARGET, *spread(4, "data"))
    assert (profile["system"]["messages"], profile["macs"]) == (0, 16 * 64 * 64)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_pipelines_profile_follows_an_input_through_every_stage(family: str) -> None:
    options = [DEMO, "-t", family, "--dim", "batch=8"]
    one, staged = report("profile", *options), report("profile", *options, *spread(3, "pipeline"))
    assert staged["macs"] == staged["system"]["macs"] == one["macs"]
    assert sum(kernel["cycles"] for kernel in staged["kernels"]) <= staged["cycles"]
    assert staged["inputs_per_second"] > 1.2 / staged["seconds"]
    names = [kernel["name"] for kernel in staged["kernels"] if kernel["name"].startswith("stage")]
    assert names == ["stage 0 (send)", "stage 1 (receive)", "stage 1 (send)", "stage 2 (receive)"]
    assert all(node["kernels"] for node in staged["nodes"] if node["operator"] == "Conv")


def test_auto_takes_the_fastest_and_says_what_the_others_take() -> None:
    cycles = {
        how: report("profile", DEMO, *DEMO_OPTIONS, *spread(2, how))["cycles"]
        for how in ("data", "tensor", "pipeline")
    }
    chosen = report("compile", DEMO, *DEMO_OPTIONS, "--chips", "2", "-o", PROGRAM)
    assert report("profile", PROGRAM)["cycles"] == min(cycles.values())
    assert all(f"{how}=2: {count} cycles" in chosen["notes"][-1] for how, count in cycles.items())


def test_a_model_that_does_not_fit_says_what_would_do() -> None:
    model = write_decoder("wide.onnx", "--width", "512", "--heads", "8", "--kv-heads", "8",
                          "--feed-forward", "2048", "--layers", "4")  # fmt: skip
    options = [model, *TARGET, *PAST, "--no-weights", "--set", "dram.size=24MiB"]
    assert "--chips 4 would do, or --precision w8" in refusal("compile", *options)
    assert "the state takes" not in refusal("compile", *options)
    assert "the state takes 64.0 MiB" in refusal("compile", *options, "--dim=batch=178")
    assert "each chip needs" in refusal("compile", *options, "--chips", "2")
    assert report("compile", *options, "--chips", "4")["constant_bytes"] < 24 << 20
    assert report("compile", *options, "--precision", "w8")["constant_bytes"] < 24 << 20


@pytest.mark.parametrize(
    ("options", "part", "status"),
    [
        (spread(3, "data"), "3 chips cannot share a batch of 8 equally", 1),
        (spread(9, "pipeline"), "too few layers for a pipeline of 9 stages", 1),
        (spread(4, "tensor=3"), "--parallel does not suit 4 chips", 1),
        (spread(2, "tensor,data"), "--parallel does not suit 2 chips", 1),
        (spread(2, "model"), '"model" is no parallelism', 2),
        (spread(4, "data,data"), "is no parallelism", 2),
        (spread(4, "data=0"), "is no parallelism", 2),
        (["--parallel", "data"], "--parallel needs --chips", 2),
        (["--chips", "0"], "--chips", 2),
        ([*spread(2, "data"), "--keep-values"], "only on one chip", 1),
    ],
)
def test_what_cannot_be_spread_says_why(options: list[str], part: str, status: int) -> None:
    assert part in refusal("compile", DEMO, *DEMO_OPTIONS, *options, status=status)


def test_data_parallelism_needs_a_fixed_batch() -> None:
    text = "g (float[n,4] x) => (y) { y = Relu(x) }"
    assert "needs a fixed batch" in refused(text, "--dim", "n=1..8", *spread(2, "data"))


@pytest.mark.release_only
def test_a_step_of_a_large_model_takes_about_twice_the_reading_of_its_weights() -> None:
    model = write_decoder("large.onnx", "llama-70b", "--dtype", "bf16")
    options = [model, "--no-weights", "--dim", "past=0..1024", "--dim", "sequence=1"]
    h100, h200 = (
        report("profile", *options, "-t", chip, *spread(8, "tensor"))["seconds"]
        for chip in ("h100", "h200")
    )
    assert 1.3 < h100 / (70.55e9 * 2 / 8 / 3.35e12) < 2.3
    assert 1.15 < h100 / h200 < 1.43


@needs_mpi
@pytest.mark.release_only
@pytest.mark.parametrize("family", FAMILIES)
def test_processes_give_the_bits_of_one(family: str) -> None:
    how = spread(8, "tensor=2, pipeline=2, data")
    succeed("compile", DEMO, "-t", family, "--dim", "batch=8", *how, "-o", PROGRAM)
    succeed("run", PROGRAM, "-i", IMAGES, "-o", "alone")
    done = mpirun(4, KILN, "run", PROGRAM, "-i", IMAGES, "-o", "spread")
    assert done.returncode == 0, done.stderr
    assert Path("spread/output_0.npy").read_bytes() == Path("alone/output_0.npy").read_bytes()


@needs_mpi
@pytest.mark.release_only
def test_processes_share_a_state_file(decoder: Path) -> None:
    succeed("compile", decoder, *TARGET, *PAST, *spread(4, "tensor,pipeline"), "-o", PROGRAM)
    words = ["run", PROGRAM, "--random-inputs", "--length", "sequence=3", "-o", "out"]
    succeed(*words, "--state-out", "first.npz")
    succeed(*words, "--state-in", "first.npz", "--state-out", "alone.npz")
    done = mpirun(4, KILN, *words, "--state-in", "first.npz", "--state-out", "spread.npz")
    assert done.returncode == 0, done.stderr
    assert Path("spread.npz").read_bytes() == Path("alone.npz").read_bytes()


def test_a_sweep_takes_one_entry_and_names_the_values_that_fail(decoder: Path) -> None:
    words = ["sweep", decoder, *TARGET, *PAST]
    for entries in (["--entry=prefill", "--entry=decode"], ["--entry=prefill,decode"]):
        assert "--entry is no axis" in refusal(*words, *entries, status=2)
    assert "point 1, past=12:" in succeed(*words, "--entry=decode", "--length=past=11,12")
