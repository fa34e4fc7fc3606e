"""`kiln export --vectors`: the images, replays on every family, the options and the folder."""

import os
import re
import struct
from pathlib import Path

import numpy as np
import onnx
import pytest

from command import FAMILIES, ROOT, TARGET, keys_of, refusal, report, succeed
from graphs import assert_close, onnx_runtime
from texts import MODEL, normal, parse, save
from vectors import (
    REGISTER,
    STATE,
    Vectors,
    assemble,
    contents,
    export,
    tensor_in,
)

MANUAL = (ROOT / "docs/vectors.md").read_text()
LAYERS = """g (float[2,3,6,6] x, float[36,5] w, int64[3] i) => (y, z) <float[2] b = {1, -2}> {
    k = Constant<value = float[2,3,1,1] {1, 2, 3, -4, 5, 6}>()
    c = Conv(x, k, b)
    p = MaxPool<kernel_shape = [3,3], pads = [1,1,1,1]>(c)
    f = Flatten<axis = 2>(p)
    m = MatMul(f, w)
    y = Softmax(m)
    z = Gather(w, i)
}"""
FEEDS = {"x": normal(2, 3, 6, 6) / 8, "w": normal(36, 5) / 8, "i": np.array([7, -1, 0])}
DOUBLE = "g (float[4] x) => (y) { y = Add(x, x) }"
EXPORT = ["export", MODEL, *TARGET, "--random-inputs", "--vectors", "v"]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_writes_over_the_images_give_the_outputs(family: str) -> None:
    vectors = export(save(LAYERS), FEEDS, "-t", family)
    assert_close(vectors.outputs(), onnx_runtime(onnx.load(MODEL), FEEDS))
    dram = vectors.image("dram")
    assert_close([tensor_in(dram, port) for port in vectors.manifest["inputs"]], [*FEEDS.values()])
    assert len(dram) == sum(value.nbytes for value in FEEDS.values())
    assert len(vectors.image("const")) == vectors.manifest["const_bytes"]
    assert vectors.listing[vectors.steps[-1].instruction] == "halt"
    assert keys_of({**vectors.manifest, "target": 0}) <= set(re.findall(r"`(\w+)`", MANUAL))
    assert {*contents()} <= set(re.findall(r"`([\w.-]+)`", MANUAL))

    first = contents()
    export(MODEL, FEEDS, "-t", family, env=os.environ | {"KILN_SIMD": "scalar"})
    assert contents() == first


def test_every_core_has_a_step_for_each_instruction_that_a_profile_counts() -> None:
    save("g (int8[70,40] a, int8[40,50] b) => (c) { c = MatMulInteger(a, b) }")
    small = ["--set", "cores.count=3", "--set", "matrix.rows=8", "--set", "matrix.cols=8"]
    succeed("compile", MODEL, *TARGET, *small, "-o", "p.kiln")
    a, b = (np.random.default_rng(0).integers(-128, 128, s, np.int8) for s in [(70, 40), (40, 50)])
    vectors = export("p.kiln", {"a": a, "b": b})
    assert_close(vectors.outputs(), [a.astype(np.int32) @ b])
    assert {step.agent for step in vectors.steps_of("mat.mul")} == {0, 1, 2}
    assert all(write.writer == step.agent for step in vectors.steps for write in step.writes)
    assert len(vectors.steps) == report("profile", "p.kiln")["instructions"]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_code_is_that_of_the_program_file(family: str) -> None:
    succeed("compile", save(DOUBLE), "-t", family, "-o", "p.kiln")
    vectors = export("p.kiln", {"x": normal(4)})
    words, starts = [*vectors.image("code").values()], [*vectors.image("starts").values()]
    assert (len(words), len(starts)) == (vectors.manifest["code_words"], len(vectors.listing))
    [kernel] = vectors.manifest["kernels"]
    body = words[starts[kernel["start"]] : [*starts, None][kernel["end"]]]
    assert struct.pack(f"<{1 + len(body)}I", len(body), *body) in Path("p.kiln").read_bytes()
    page = (ROOT / f"docs/isa-{family}.md").read_text()
    opcodes = {
        name: int(n, 16)
        for name, n in re.findall(r"\| `([\w.]+?)(?:\.T)*(?:\.U)?` \| 0x(\w+)", page)
    }
    for start, line in zip(starts, vectors.listing, strict=True):
        name = re.sub(r"^@\S+ |(\.[ifu]\d+)*( .*)?$", "", line)
        assert words[start] & 0xFFFF == opcodes[name]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_run_time_length_is_in_a_register_and_bounds_the_outputs(family: str) -> None:
    save("g (float[2,n] x) => (y) { y = Neg(x) }")
    vectors = export(MODEL, {"x": normal(2, 3)}, "-t", family, "--dim", "n=1..8")
    assert_close(vectors.outputs(), [-normal(2, 3)])
    assert [*vectors.image("registers").values()] == [0, 0, 3] + [0] * 253
    assert vectors.manifest["lengths"] == [{"name": "n", "value": 3}]
    assert (len(vectors.image("dram")), len(vectors.image("expected_dram"))) == (64, 24)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_state_has_an_image_before_and_after(family: str) -> None:
    save("g (float[2,3] x, float[2,3] h) => (y, next) { next = Add(h, x) y = Mul(h, next) }")
    x, h = normal(2, 2, 3)
    np.savez("state.npz", h=h)
    vectors = export(MODEL, {"x": x}, "-t", family, "--state", "next=h", "--state-in", "state.npz")
    assert_close(vectors.outputs(), [h * (h + x)])
    [state] = vectors.manifest["states"]
    for port, images, value in [
        (state["before"], ["state", "dram"], h),
        (state["after"], ["expected_state", "expected_dram"], h + x),
    ]:
        in_place = port["address"] is None
        image = vectors.image(images[not in_place])
        assert_close([tensor_in(image, port, state["address"] if in_place else None)], [value])
    if family != "wafer":  # whose state lies in the cores
        assert vectors.replay()[STATE] == vectors.image("expected_state")


@pytest.mark.parametrize("family", FAMILIES)
def test_a_loop_takes_the_turns_that_its_data_asks_for(family: str) -> None:
    save("""g (float[1] x) => (y) <float[1] top = {100}, bool go = {1}> {
        y = Loop("", go, x) <body = b (int64 i, bool c, float[1] v) => (bool d, float[1] w) {
            w = Add(v, v)
            less = Less(w, top)
            d = Squeeze(less)
        }>
    }""")
    vectors = export(MODEL, {"x": np.float32([15])}, "-t", family)
    assert_close(vectors.outputs(), [np.float32([120])])
    flags = [(w.place, w.data) for step in vectors.steps_of("peek") for w in step.writes]
    assert flags[-3:] == [(REGISTER, 1), (REGISTER, 1), (REGISTER, 0)]


def test_fewer_writes_can_be_asked_for() -> None:
    options = [save(LAYERS), FEEDS, "-t", "simt"]
    whole = export(*options)
    kernels = [whole.manifest["kernels"][i] for i in (0, -1)]
    some = export(*options, *(word for kernel in kernels for word in ("--kernel", kernel["name"])))
    chosen = {i for kernel in kernels for i in range(kernel["start"], kernel["end"])}
    assert some.steps == [step for step in whole.steps if step.instruction in chosen]
    assert sum(kernel["recorded"] for kernel in some.manifest["kernels"]) == 2

    in_memory = [[w for w in step.writes if w.place < REGISTER] for step in whole.steps]
    assert [step.writes for step in export(*options, "--writes", "memory").steps] == in_memory
    final = whole.image("expected_dram")
    none = export(*options, "--writes", "none")
    assert (none.steps, none.image("expected_dram")) == ([], final)


@pytest.mark.parametrize(
    ("words", "status", "part"),
    [
        (["--writes", "some"], 2, "expected all, memory or none"),
        (["--writes", "none", "--kernel", "k"], 2, "leave out --kernel"),
        (["--max-size", "0"], 2, "expected a size"),
        (["--max-size", "1TiB"], 2, "expected a size"),
        (["--kernel", "nothing"], 1, 'has no kernel "nothing"; did you mean'),
        (["--chips", "2"], 1, "is for 2 chips, but vectors are of one"),
        (["--no-weights"], 1, "weights"),
        (["--max-size", "100"], 1, "the images alone need a greater --max-size"),
        (["--max-size", "32KiB"], 1, "more than 32 KiB, so nothing was written; record less"),
    ],
)
def test_what_cannot_be_exported_is_refused(words: list[str], status: int, part: str) -> None:
    save(LAYERS)
    assert part in refusal(*EXPORT, *words, status=status)
    assert not [*Path().glob("v/*")]


@pytest.mark.parametrize("family", FAMILIES[1:])
def test_the_limit_ends_a_run_on_the_other_families(family: str) -> None:
    save(LAYERS)
    assert "record less" in refusal(*EXPORT, "-t", family, "--max-size", "100KiB")


def test_a_program_that_races_has_no_vectors() -> None:
    program = assemble(""".target "systolic" .input "x" f32[4] at 0 .output "y" f32[4] at 64
        dma.load spad.f32[0: 1], dram.f32[0: 1], [4]
        dma.store dram.f32[64: 1], spad.f32[0: 1], [4]
        halt""")
    assert "a race" in refusal("export", program, "--random-inputs", "--vectors", "v")
    assert not [*Path().glob("v/*")]


def test_names_stay_within_their_quotes() -> None:
    name = 'a\n@ff 12 */ /* `define X "\\\r\u2028\\'
    model = parse(DOUBLE)
    [node] = model.graph.node
    node.name = model.graph.input[0].name = node.input[0] = node.input[1] = name
    vectors = export(save(model), {}, *TARGET, "--random-inputs")
    assert vectors.manifest["inputs"][0]["name"] == name
    assert vectors.manifest["kernels"][0]["nodes"] == [name]
    assert len(vectors.image("dram")) == 16
    assert len(vectors.image("code")) == vectors.manifest["code_words"]
    for file in ["code.hex", "dram.hex", "vectors.vh"]:
        assert not re.search(rb"[`*]|[^\n -~]|\\\n", contents()[file])
    for line in contents()["vectors.vh"].decode().splitlines()[1:]:
        assert re.fullmatch(r"""(localparam KILN_\w+ = ((64'sd)?\d+|"[^"]*");)?""", line)


def test_a_second_export_replaces_the_first_and_leaves_other_files() -> None:
    save(DOUBLE)
    files = report(*EXPORT)["files"]
    first = contents()
    assert {f["file"]: f["bytes"] for f in files} == {
        f"v/{name}": len(data) for name, data in first.items() if name != "kiln-export.txt"
    }
    Path("v/notes.txt").write_text("mine")
    succeed(*EXPORT, "--seed", "1")
    assert contents()["dram.hex"] != first["dram.hex"]
    succeed(*EXPORT)
    assert contents() == first | {"notes.txt": b"mine"}


@pytest.mark.parametrize("name", ["code.hex", "expected_dram.hex", "vectors.vh", "kiln-export.txt"])
def test_a_file_of_someone_else_is_not_overwritten(name: str) -> None:
    save(DOUBLE)
    Path("v").mkdir()
    Path("v", name).write_text("mine")
    assert refusal(*EXPORT).startswith(f"v/{name} was not written by `kiln export`")
    assert contents() == {name: b"mine"}


def test_an_edited_file_stops_the_whole_export() -> None:
    save(DOUBLE)
    succeed(*EXPORT)
    Path("v/manifest.json").write_text("{}")
    before = contents()
    assert "v/manifest.json has been changed" in refusal(*EXPORT, "--seed", "1")
    assert contents() == before


@pytest.mark.parametrize("is_dangling", [False, True])
def test_a_symbolic_link_is_not_followed(is_dangling: bool) -> None:
    save(DOUBLE)
    succeed(*EXPORT)
    before = Path("v/dram.hex").rename("elsewhere").read_bytes()
    Path("v/dram.hex").symlink_to("../missing" if is_dangling else "../elsewhere")
    assert "v/dram.hex" in refusal(*EXPORT, "--seed", "1")
    assert Path("elsewhere").read_bytes() == before and not Path("missing").exists()


def test_files_of_an_earlier_export_go_unless_they_were_edited() -> None:
    save(DOUBLE)
    succeed(*EXPORT)
    index = Path("v/kiln-export.txt")
    checksum = re.findall(r"(\w+) code.hex", index.read_text())[0]
    for name in ["stale", "edited", "../outside"]:
        Path("v", name).write_bytes(contents()["code.hex"] + b"!" * (name == "edited"))
        index.write_text(f"{index.read_text()}{checksum} {name}\n")
    succeed(*EXPORT)
    assert "stale" not in contents() and "edited" in contents() and Path("outside").exists()
    assert Vectors().steps
