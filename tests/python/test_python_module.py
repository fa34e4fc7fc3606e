"""The Python module, on the library of the build."""

import ctypes
import dataclasses
import gc
import multiprocessing
import os
import platform
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import kiln
from command import DEMO, DEMO_OPTIONS, FAMILIES, IMAGES, KILN, ROOT, report, succeed
from decoders import open_session, step_inputs, whole_logits
from graphs import Graph, onnx_runtime

pytestmark = pytest.mark.release_only  # Python cannot load a sanitised library
os.environ["KILN_LIBRARY"] = str(KILN.with_name("libkiln.so"))
SWITCHES = {"keep_values", "no_weights", "skip_unsupported", "assume_ranges", "explain", "progress"}


def compile_demo(target="systolic", **options):
    return kiln.compile(DEMO, target, **{"dims": {"batch": 8}} | options)


def compile_graph(graph, **options):
    onnx.save(graph.model(), "model.onnx")
    return kiln.compile("model.onnx", "systolic", **options)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_run_agrees_with_onnx_runtime(family):
    images = np.load(IMAGES)
    (expected,) = onnx_runtime(onnx.load(DEMO), {"image": images})
    program = compile_demo(family)
    assert program.inputs() == (kiln.TensorInfo("image", np.dtype("float32"), (8, 1, 28, 28)),)
    others = [np.asfortranarray(images), images.astype(">f4"), [images.tolist()]]
    for given in [{"image": images}, [images], images, *others]:
        (logits,) = program.run(given).values()
        np.testing.assert_allclose(logits, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, []),
        ({"settings": {"scratchpad.size": "256KiB", "matrix.rows": 32}},
         ["--set", "scratchpad.size=256KiB", "--set", "matrix.rows=32"]),
        ({"settings": {"arithmetic.floats": True}}, ["--set", "arithmetic.floats=yes"]),
        ({"level": 1, "disable": "fuse"}, ["-O1", "--disable", "fuse"]),
        ({"precision": "int8", "calibrate": IMAGES, "range_method": "minmax", "max_error": 0.01},
         ["--precision", "int8", "--calibrate", IMAGES, "--range-method", "minmax",
          "--max-error", "0.01"]),
        ({"precision": "w4", "group_size": 32, "node_precisions": {"/0/Conv": "bf16"}},
         ["--precision", "w4", "--group-size", "32", "--precision", "/0/Conv=bf16"]),
        ({"prune": "2:4", "no_weights": True}, ["--prune", "2:4", "--no-weights"]),
        ({"chips": 2, "parallel": "data"}, ["--chips", "2", "--parallel", "data"]),
        ({"keep_values": True}, ["--keep-values"]),
        ({"outputs": ["/2/Relu_output_0"]}, ["--outputs", "/2/Relu_output_0"]),
        ({"tiles": {"/0/Conv": "depth=1"}}, ["--tile", "/0/Conv=depth=1"]),
    ],
)  # fmt: skip
def test_options_give_the_program_of_the_command(options, words):
    compile_demo(**options).save("module.kiln")
    succeed("compile", DEMO, *DEMO_OPTIONS, *words, "-o", "command.kiln")
    assert Path("module.kiln").read_bytes() == Path("command.kiln").read_bytes()


def assert_within(figures, printed):
    for key, value in figures.items():
        if key == "kernels":
            for kernel, other in zip(value, printed[key], strict=True):
                assert_within(kernel, other)
        elif key == "system" and value:
            assert_within(value, printed[key])
        else:
            assert (list(value) if isinstance(value, tuple) else value) == printed[key], key
            assert isinstance(value, int) == isinstance(printed[key], int), key


@pytest.mark.parametrize(("family", "chips"), [*((x, 1) for x in FAMILIES), ("systolic", 2)])
def test_a_profile_has_the_figures_of_the_command(family, chips):
    compile_demo(family, chips=chips).save("demo.kiln")
    figures = dataclasses.asdict(kiln.load("demo.kiln").profile())
    assert_within(figures, report("profile", "demo.kiln"))


@pytest.mark.parametrize(
    "dtype",
    [np.bool_, np.int8, np.uint64, np.float16, np.float64, ml_dtypes.bfloat16, ml_dtypes.int4,
     ml_dtypes.float8_e4m3fn],
)  # fmt: skip
def test_each_type_goes_in_and_comes_out(dtype):
    graph = Graph()
    values = np.array([[0, 1, 2], [3, 1, 0]]) - (dtype == ml_dtypes.int4)
    graph.add("Transpose", graph.feed(values, dtype))
    graph.add("Cast", "x0", to=onnx.TensorProto.FLOAT)
    turned, wide = compile_graph(graph).run(graph.feeds).values()
    assert turned.dtype == dtype
    assert turned.tobytes() == graph.feeds["x0"].T.tobytes()
    np.testing.assert_array_equal(wide, graph.feeds["x0"].astype(np.float32))


def test_the_callers_rounding_mode_changes_no_program():
    options = ["--precision", "int8", "--calibrate", IMAGES, "--set", "dram.sustained=0.1"]
    succeed("compile", DEMO, *DEMO_OPTIONS, *options, "-o", "nearest.kiln")
    libm, towards_zero = ctypes.CDLL("libm.so.6"), {"x86_64": 0xC00, "aarch64": 0xC00000}
    assert libm.fesetround(towards_zero[platform.machine()]) == 0
    try:
        program = compile_demo(
            precision="int8", calibrate=IMAGES, settings={"dram.sustained": "0.1"}
        )
        program.save("towards-zero.kiln")
    finally:
        libm.fesetround(0)
    assert Path("towards-zero.kiln").read_bytes() == Path("nearest.kiln").read_bytes()


def test_scalars_empty_tensors_and_constants():
    graph = Graph()
    graph.add("Add", graph.feed(2, np.int32), graph.feed(np.zeros((0, 3)), np.int32))
    graph.add("Mul", "x0", graph.feed([1, 2], np.int32))
    program = compile_graph(graph, constants={"x2": np.int32([5, 7])})
    empty, product = program.run([3, graph.feeds["x1"]]).values()
    assert (empty.shape, product.tolist()) == ((0, 3), [15, 21])
    with pytest.raises(kiln.Error, match="floats were given"):
        program.run([3.5, graph.feeds["x1"]])


def test_a_machine_keeps_a_cache(decoder):
    session, tokens = open_session(decoder), [[5, 9, 2, 7]]
    program = kiln.compile(decoder, "systolic", dims={"past": (0, 15)})
    assert program.lengths("decode")["past"] == (0, 15)
    machine = kiln.Machine(program, check=True)
    names = [port.name for port in program.inputs("prefill")]
    prompt = {name: step_inputs(session, [tokens[0][:3]])[name] for name in names}
    machine.run(prompt, entry="prefill")
    state = machine.get_state()
    step = step_inputs(session, [tokens[0][3:]], list(state.values()))
    for _ in range(2):
        logits = machine.run({name: step[name] for name in names}, entry="decode")["logits"]
        np.testing.assert_allclose(logits[0, 0], whole_logits(session, tokens)[0, 3], atol=1e-4)
        machine.set_state(state)
    assert machine.profile() == program.profile(entry="decode", lengths={"past": 3})
    first, second = (program.run(prompt)["logits"] for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_diagnostics_name_each_node():
    graph = Graph()
    graph.add("Relu", graph.input(4))
    graph.add("RandomUniformLike", "x0")
    graph.add("Bernoulli", "x0")
    with pytest.raises(kiln.Error) as raised:
        compile_graph(graph)
    assert raised.value.kind == "unsupported"
    skipped = compile_graph(graph, skip_unsupported=True).diagnostics
    for kind, found in [("refusal", raised.value.diagnostics), ("omission", skipped)]:
        assert [(x.kind, x.subject) for x in found] == [
            (kind, "RandomUniformLike"),
            (kind, "Bernoulli"),
        ]
        assert all("random" in x.message for x in found)


def test_an_explanation_has_the_choices_of_the_command():
    printed = report("compile", DEMO, *DEMO_OPTIONS, "--explain")["explanation"]["kernels"]
    heard = compile_demo(explain=True).diagnostics
    assert [(x.node, x.message, x.cycles or None) for x in heard if x.kind == "choice"] == [
        (kernel["name"], kernel["chosen"]["tile"], kernel["chosen"]["cycles"]) for kernel in printed
    ]
    assert not compile_demo().diagnostics


def test_a_placement_is_told_with_its_interval():
    program = kiln.compile(DEMO, "wafer", dims={"batch": 1}, explain=True)
    (chosen,) = (x for x in program.diagnostics if x.kind == "choice" and x.node is None)
    interval = report("profile", DEMO, "-t", "wafer", "--dim", "batch=1")["interval_cycles"]
    assert chosen.message.endswith(f"; an input every {interval} cycles")


def test_ranges_are_assumed_only_on_request():
    with pytest.raises(kiln.Error, match="--calibrate"):
        compile_demo(precision="int8")
    assert "i8" in compile_demo(precision="int8", assume_ranges=True).profile().macs_by_type


@pytest.mark.parametrize(
    ("options", "part"),
    [
        ({"target": "sistolic"}, "systolic"),
        ({"dims": {"batch": 1 << 64}}, "out of range"),
        ({"level": 1 << 32}, "out of range"),
        ({"precision": "bf16\0"}, "null character"),
        ({"constants": {"image": np.array(["a"])}}, "no tensor has"),
    ],
)
def test_bad_options_are_refused(options, part):
    with pytest.raises(kiln.Error, match=part):
        compile_demo(**options)


@pytest.mark.parametrize("name", sorted(kiln.compile.__kwdefaults__.keys() - SWITCHES))
@pytest.mark.parametrize("value", [True, b"bytes", [2.5], {"batch": None}, {1: 2}])
def test_a_value_of_the_wrong_type_is_named(name, value):
    if (name, value) != ("max_error", True):
        with pytest.raises((TypeError, kiln.Error), match=f"{name}|batch|no tensor"):
            compile_demo(**{name: value})


def test_a_whole_number_is_no_float_or_string():
    for wrong in [2.0, "2"]:
        with pytest.raises(TypeError, match="level takes an integer"):
            compile_demo(level=wrong)
        with pytest.raises(TypeError, match="threads takes an integer"):
            kiln.Machine(compile_demo(), threads=wrong)
    for make in [kiln.Program, kiln.Machine]:
        with pytest.raises(TypeError, match="Program"):
            make("demo.kiln")


def test_a_forked_child_runs_the_program_on_threads_of_its_own():
    program, images = compile_demo(), np.load(IMAGES)
    machine, expected = kiln.Machine(program, threads=2), program.run(images, threads=2)

    def in_the_child():
        np.testing.assert_equal(program.run(images, threads=2), expected)
        with pytest.raises(kiln.Error, match="fork"):
            machine.run(images)

    child = multiprocessing.get_context("fork").Process(target=in_the_child, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_bad_runs_are_refused_and_do_no_harm():
    program, images = compile_demo(), np.load(IMAGES)
    before = program.run(images)
    for given, options, part in [
        ({"picture": images}, {}, "'image'"),
        ([images, images], {}, "2 were given"),
        (images.astype(np.float64), {}, "f64"),
        (images[:3], {}, r"\[3,1,28,28\]"),
        (images, {"entry": "decode"}, "'main'"),
        (images, {"max_steps": 10}, "limit of 10 steps"),
        (images * np.nan, {"trap_nan": True}, "NaN"),
    ]:
        with pytest.raises(kiln.Error, match=part):
            program.run(given, **options)
    np.testing.assert_equal(program.run(images), before)


def test_threads_share_a_program_and_a_machine_outlives_it():
    program, images = compile_demo(dims={"batch": 1}), np.load(IMAGES)[:, None]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda image: program.run(image, threads=1), images))
    machine = kiln.Machine(compile_demo(dims={"batch": 1}))
    gc.collect()
    np.testing.assert_equal(together, [machine.run(image) for image in images])


def test_an_exception_from_progress_cancels():
    stages = []

    def stop_at_fusion(stage, fraction):
        stages.append(stage)
        if stage == "fuse":
            raise LookupError

    with pytest.raises(LookupError):
        compile_demo(progress=stop_at_fusion)
    assert (stages[0], stages[-1]) == ("import", "fuse")


def test_progress_may_profile_the_program_but_not_save_it_again():
    program, cycles = compile_demo(), set()
    program.save("a.kiln", progress=lambda *_: cycles.add(program.profile().cycles))
    assert cycles == {program.profile().cycles}
    with pytest.raises(kiln.Error, match="being worked out"):
        program.save("a.kiln", progress=lambda *_: program.save("b.kiln"))


def test_an_interrupt_ends_a_run():
    Path("endless.kasm").write_text('.target "systolic"\n.loop: jump .loop\n')
    succeed("asm", "endless.kasm")
    machine = kiln.Machine(kiln.load("endless.kiln"))
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread gets signals")
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        machine.run()
    signal.signal(signal.SIGINT, previous)


def test_it_lists_the_targets_and_the_version():
    assert kiln.targets() == [target["name"] for target in report("targets")["targets"]]
    assert kiln.version() == report("--version")["version"]


def test_the_examples_of_the_manual_run(capsys):
    Path("examples").symlink_to(ROOT / "examples")
    page = (ROOT / "docs/python.md").read_text()
    exec("".join(re.findall(r"^```python\n(.*?)^```", page, flags=re.MULTILINE | re.DOTALL)), {})
    assert capsys.readouterr().out.count("\n") == 3
    assert all(f"`{name}`" in page for name in kiln.compile.__kwdefaults__)
