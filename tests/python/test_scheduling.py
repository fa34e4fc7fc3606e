"""What a systolic program does across kernels and cores."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from command import TARGET, Word, attempt, refusal, report, succeed
from graphs import onnx_runtime
from networks import Builder, Network, resnet
from texts import MODEL, run, save

BF16 = ["--precision", "bf16"]


def profile(*options: Word):
    return report("profile", MODEL, *TARGET, *options)


def check(network: Network, *options: Word):
    save(network.model)
    for got, expected in zip(run(network.inputs, *options), onnx_runtime(*network), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=2e-5 * abs(expected).max())
    return profile(*options)


def settings(*assignments: str) -> list[str]:
    return [word for assignment in assignments for word in ("--set", assignment)]


def layers(rows: int, width: int, count: int) -> Network:
    b = Builder()
    x = b.input("x", b.normal(rows, width))
    for _ in range(count):
        x = b.op("Relu", b.op("MatMul", x, b.normal(width, width, scale=width**-0.5)))
    return b.finish(x)


def test_only_weights_and_the_ends_reach_dram():
    activation, weights = 256 * 512 * 4, 512 * 512 * 4
    whole = [word for i in range(5) for word in ("--tile", f"MatMul_{2 * i}=m=256,n=512")]
    assert check(layers(256, 512, 5), *whole)["dram_bytes"] == 2 * activation + 5 * weights
    assert profile("--disable", "keep-on-chip")["dram_bytes"] >= 10 * activation + 5 * weights


def test_tensors_that_outgrow_the_scratchpad_go_through_dram():
    small = settings("scratchpad.size=64KiB", "matrix.rows=16", "matrix.cols=16")
    timing = check(layers(700, 96, 3), *small, "--disable", "depth-first")
    assert timing["dram_bytes"] >= 6 * 700 * 96 * 4


def feed_forward(rows: int, width: int) -> Network:
    b = Builder()
    x = b.op("LayerNormalization", b.input("x", b.normal(rows, width)), b.normal(width))
    y = b.op("Relu", b.op("MatMul", x, b.normal(width, 4 * width, scale=width**-0.5)))
    y = b.op("MatMul", y, b.normal(4 * width, width, scale=width**-0.5), name="down")
    y = b.op("Add", b.op("Add", y, b.normal(width), name="bias"), x, name="residual")
    return b.finish(b.op("LayerNormalization", y, b.normal(width)))


def test_a_residual_before_a_norm_is_its_products_epilogue():
    kernels = check(feed_forward(40, 64))["kernels"]
    assert len(kernels) == 4
    assert set(kernels[2]["nodes"]) == {"down", "bias", "residual"}


def test_residents_give_way_to_a_product_that_needs_their_room():
    """The first norm's result would fill three quarters of the scratchpad, across both products."""
    save(feed_forward(128, 384).model)
    machine = settings("matrix.rows=32", "matrix.cols=32", "dram.bandwidth=4GB/s")
    machine += [*settings("scratchpad.size=256KiB"), "--disable", "depth-first"]
    assert profile(*machine)["cycles"] <= profile(*machine, "--disable", "keep-on-chip")["cycles"]
    succeed("compile", MODEL, *TARGET, *machine, "--tile", "down=m=128,n=64,k=32,depth=2")


def test_weights_arrive_while_earlier_kernels_run():
    """Each layer is 16 tiles of 128 rows on the array, and then drains for 382 cycles."""
    save(layers(128, 512, 20).model)
    alone, latency = 16 * 128 + 382, 400
    assert profile(*BF16)["cycles"] < 20 * (alone + latency)
    assert profile(*BF16, "--disable", "overlap")["cycles"] > 20 * (alone + latency)


@pytest.mark.parametrize("dataflow", ["ws", "os", "is"])
@pytest.mark.parametrize(("cores", "arrays"), [(1, 1), (3, 1), (1, 2), (4, 2)])
def test_cores_and_arrays_share_the_work(cores, arrays, dataflow):
    machine = settings("matrix.rows=16", "matrix.cols=16", f"matrix.dataflow={dataflow}")
    machine += settings(f"cores.count={cores}", f"matrix.count={arrays}")
    check(resnet(), *machine)
    timing = check(layers(400, 384, 2), *machine)
    assert timing["macs"] == 2 * 400 * 384 * 384
    assert 0.9 < timing["mfu"] <= 1


@pytest.mark.parametrize("deal", ["m", "n", "none"])
def test_any_loop_can_be_dealt(deal):
    machine = settings("matrix.rows=16", "matrix.cols=16", "cores.count=4")
    timing = check(layers(200, 176, 1), *machine, "--tile", f"MatMul_0=m=50,n=48,deal={deal}")
    assert (timing["mfu"] < 0.25) == (deal == "none")


@pytest.mark.parametrize(("rows", "cores"), [(2048, 4), (2039, 3), (2040, 7)])
def test_each_core_keeps_its_own_rows(rows, cores):
    """Every core loads the weights, and no barrier stands between the layers."""
    machine = settings("matrix.rows=16", "matrix.cols=16", f"cores.count={cores}")
    machine += settings("dram.bandwidth=20GB/s")
    whole = [word for i in range(5) for word in ("--tile", f"MatMul_{2 * i}=n=64,k=64")]
    timing = check(layers(rows, 64, 5), *machine, *whole)
    assert timing["dram_bytes"] == 2 * rows * 64 * 4 + 5 * cores * 64 * 64 * 4
    assert timing["cycles"] < profile(*machine, "--disable", "keep-on-chip")["cycles"]
    report("compile", MODEL, *TARGET, *machine, "-o", "layers.kiln")
    assert "barrier" not in succeed("disasm", "layers.kiln").split()


@pytest.mark.parametrize(("batch", "cores"), [(4, 2), (7, 4), (1, 2)])
def test_cores_meet_in_dram_only_where_windows_cross_their_portions(batch, cores):
    b = Builder()
    x = b.input("x", b.normal(batch, 16, 40, 24))
    for size in (1, 1, 3, 1):
        weights = b.normal(16, 16, size, size, scale=0.25 / size)
        x = b.op("Relu", b.op("Conv", x, weights, pads=[size // 2] * 4))
    machine = settings("matrix.rows=8", "matrix.cols=8", f"cores.count={cores}")
    machine += settings("dram.bandwidth=5GB/s")
    check(b.finish(x), *machine)
    kernels = report("compile", MODEL, *TARGET, *machine, "--explain")["explanation"]["kernels"]
    assert [k["stays_on_chip"] for k in kernels[:2]] == [True, batch > 1]
    assert [k["fixed_cores"] for k in kernels[:2]] == [cores] * 2


@pytest.mark.parametrize("pin", ["m=1024", "deal=n"])
def test_a_pin_may_ask_for_more_than_a_cores_portion(pin):
    machine = settings("matrix.rows=16", "matrix.cols=16", "cores.count=4")
    options = [*machine, "--tile", f"MatMul_2={pin}"]
    check(layers(2048, 64, 3), *options)
    explained = report("compile", MODEL, *TARGET, *options, "--explain")["explanation"]
    assert pin in explained["kernels"][1]["chosen"]["tile"].split(",")


@pytest.mark.parametrize("off", [[], ["--disable", "keep-on-chip"]])
def test_dealt_tiles_are_refused_on_another_number_of_cores(off):
    save(layers(2048, 64, 2).model)
    machine = [*TARGET, *settings("matrix.rows=16", "matrix.cols=16", "dram.bandwidth=20GB/s")]
    four = [*machine, *settings("cores.count=4")]
    report("compile", MODEL, *four, *off, "-o", "model.kiln", "--dump-ir", "ir")
    last = max(Path("ir").glob("*.kir"))
    assert ("portion=32768" in last.read_text()) == (not off)
    assert report("profile", last, *four)["cycles"] == report("profile", "model.kiln")["cycles"]
    for cores in 2, 8:
        message = refusal("profile", last, *machine, *settings(f"cores.count={cores}"))
        assert "tiled for cores.count=4" in message
    for portion in [] if off else [1, 999999]:
        edited = last.with_stem("edited")
        edited.write_text(last.read_text().replace("portion=32768", f"portion={portion}"))
        assert "needs a portion that cuts it" in refusal("profile", edited, *four)


def test_cores_stay_idle_where_their_copies_of_the_weights_would_cost_more():
    """Four cores take 4,096 cycles for a layer, and 3,495 for its weights; eight, 6,990."""
    save(layers(1024, 512, 8).model)
    four, eight = (profile(*BF16, *settings(f"cores.count={n}"))["cycles"] for n in (4, 8))
    assert eight < 1.02 * four


def test_weights_arrive_early_on_every_core():
    """Each of the ten layers would otherwise wait 400 cycles for DRAM."""
    save(layers(128, 16, 10).model)
    assert profile(*settings("cores.count=2"))["cycles"] < 10 * 400


@pytest.mark.parametrize("depth", [1, 2])
def test_a_core_may_load_a_hoisted_tile_for_which_it_has_no_turn(depth):
    machine = settings("matrix.rows=16", "matrix.cols=16", "cores.count=3")
    tile = f"MatMul_0=m=16,n=32,k=64,order=mn,unit=matrix,deal=n,depth={depth}"
    check(layers(80, 64, 1), *machine, "--tile", tile)


def test_a_program_that_waits_for_dram_stays_on_one_core():
    save(layers(8, 256, 10).model)
    assert profile(*settings("cores.count=2"))["cycles"] == profile()["cycles"]
    assert profile(*settings("cores.count=4"))["cycles"] == profile()["cycles"]
    notes = report("compile", MODEL, *TARGET, *settings("cores.count=4"))["notes"]
    assert "the program uses 1 of the 4 cores" in notes


def test_a_large_product_nears_the_peak():
    tensors = [
        onnx.helper.make_tensor_value_info(n, onnx.TensorProto.BFLOAT16, [4096] * 2) for n in "abc"
    ]
    node = onnx.helper.make_node("MatMul", ["a", "b"], ["c"])
    save(
        onnx.helper.make_model(
            onnx.helper.make_graph([node], "g", tensors[:2], tensors[2:]),
            opset_imports=[onnx.helper.make_opsetid("", 21)],
            ir_version=10,
        )
    )
    assert profile()["mfu"] >= 0.95


def scaled_weights(rows: int) -> Network:
    b = Builder()
    weights = b.input("w", b.random.integers(-9, 9, (900, 700)).astype(np.int8))
    weights = b.op("Cast", weights, to=onnx.TensorProto.FLOAT)
    weights = b.op("Mul", weights, b.input("scale", b.normal(700, scale=0.01)))
    return b.finish(b.op("MatMul", b.input("x", b.normal(rows, 900)), weights))


SMALL = settings("scratchpad.size=256KiB", "matrix.rows=32", "matrix.cols=32")


@pytest.mark.parametrize("tile", [[], ["--tile", "MatMul_2=m=16,n=8,k=900,order=nm"]])
def test_a_prologue_widens_weights_tile_by_tile(tile):
    timing = check(scaled_weights(40), *SMALL, *tile)
    assert len(timing["kernels"]) == 1
    assert tile or timing["dram_bytes"] < 900 * 700 * 4


def test_a_prologue_that_would_be_repeated_is_a_kernel_of_its_own():
    save(scaled_weights(4000).model)
    machine = settings("accumulator.size=4KiB", "vector.lanes=8")
    assert len(profile(*SMALL, *machine)["kernels"]) == 2


def test_a_hoisted_prologue_on_the_lanes_keeps_its_buffer():
    b = Builder()
    x = b.op("Mul", b.input("x", b.normal(256, 1024)), b.op("Exp", b.input("g", b.normal(1024))))
    x = b.op("MatMul", x, b.op("Tanh", b.input("v", b.normal(1024, 1))), name="inner")
    y = b.op("Tanh", b.input("a", b.normal(2048, 1)))
    y = b.op("MatMul", y, b.input("b", b.normal(1, 512)), name="outer")
    y = b.op("Add", y, b.op("Neg", b.input("c", b.normal(2048, 1))))
    machine = settings("matrix.rows=16", "matrix.cols=16", "vector.lanes=64")
    pins = ["--tile", "inner=m=32,k=1024,unit=vector", "--tile", "outer=n=128,order=mn,unit=vector"]
    kernels = check(b.finish(x, y), *machine, *pins)["kernels"]
    assert sum(any("Tanh" in node for node in k["nodes"]) and k["macs"] > 0 for k in kernels) == 2


@pytest.mark.parametrize("size", ["512KiB", "1MiB", "16MiB"])
def test_a_sum_keeps_dram_busy_in_any_scratchpad(size):
    b = Builder()
    x, y = (b.input(name, np.zeros(786432, np.float16)) for name in "xy")
    save(b.finish(b.op("Add", x, y)).model)
    moving, latency = 3 * 786432 * 2 / 600, 400
    assert profile(*settings(f"scratchpad.size={size}"))["cycles"] < moving + 2 * latency


def wide_middle(rows: int) -> Network:
    b = Builder()
    x = b.op("MatMul", b.input("x", b.normal(rows, 5)), b.normal(5, 400), name="widen")
    return b.finish(b.op("MatMul", b.op("Relu", x), b.normal(400, 5, scale=0.05)))


def summed_over_the_batch() -> Network:
    """The last kernel reads across the portions that the others would have."""
    b = Builder()
    x = b.op("Conv", b.input("x", b.normal(9, 6, 24, 33)), b.normal(48, 6, 1, 1), name="widen")
    x = b.op("AveragePool", x, kernel_shape=[5, 3], strides=[3, 1], pads=[2, 1, 2, 1])
    return b.finish(b.op("ReduceMax", x, axes=[0]))


SLOW_DRAM = settings(
    "matrix.rows=32", "matrix.cols=32", "scratchpad.size=256KiB", "dram.bandwidth=20GB/s"
)


@pytest.mark.parametrize("cores", [2, 3, 4])
@pytest.mark.parametrize("make", [lambda: wide_middle(1000), summed_over_the_batch])
def test_more_cores_are_no_slower_than_one(make, cores):
    several = check(make(), *SLOW_DRAM, *settings(f"cores.count={cores}"))
    assert several["cycles"] <= profile(*SLOW_DRAM)["cycles"]


def test_a_core_keeps_a_portion_that_fills_most_of_its_room():
    """Each core has 160,000 bytes of the middle, and 196,608 of room."""
    options = [*SLOW_DRAM, *settings("cores.count=2"), "--disable", "depth-first"]
    assert check(wide_middle(200), *options)["dram_bytes"] < 200 * 400 * 4


def test_only_the_winner_of_two_programs_is_dumped():
    save(summed_over_the_batch().model)
    two = [*TARGET, *SLOW_DRAM, "--set", "cores.count=2"]
    done = attempt("profile", MODEL, *two, "--dump-after", "overlap")
    assert done.stderr.startswith("// One core") and done.stderr.count("graph ") == 1
    Path("winner.kir").write_text(done.stderr)
    assert report("profile", "winner.kir", *two)["cycles"] == profile(*SLOW_DRAM)["cycles"]
    assert succeed("compile", MODEL, *two, "--dot", "/dev/stdout").count("digraph") == 1


def test_the_program_for_one_core_is_the_one_explained_dumped_and_pinned():
    save(summed_over_the_batch().model)
    two = [*TARGET, *SLOW_DRAM, *settings("cores.count=2")]
    succeed("compile", MODEL, *two, "-o", "plain.kiln")
    whole = report("compile", MODEL, *two, "--explain", "--dump-ir", "ir", "-o", "told.kiln")
    assert Path("plain.kiln").read_bytes() == Path("told.kiln").read_bytes()
    alone = report("compile", MODEL, *TARGET, *SLOW_DRAM, "--explain")
    assert whole["explanation"] == alone["explanation"]
    cycles = profile(*SLOW_DRAM)["cycles"]
    assert report("profile", max(Path("ir").glob("*.kir")), *two)["cycles"] == cycles
    kernel = next(k for k in whole["explanation"]["kernels"] if k["name"] == "widen")
    pinned = report("profile", MODEL, *two, "--tile", f"widen={kernel['chosen']['tile']}")
    assert pinned["cycles"] < 1.05 * cycles
