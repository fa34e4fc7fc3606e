"""What a release promises: the files and names in tests/released/VERSION.

Run as a script with a new VERSION, this writes that folder with the present build.
"""

import json
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from command import DEMO, DEMO_OPTIONS, FAMILIES, IMAGES, ROOT, attempt, keys_of, report, succeed
from decoders import write_decoder
from graphs import onnx_runtime
from networks import Builder, attention

RELEASED = ROOT / "tests/released"

# Small machines, with the parts that the reference ones lack.
MACHINES = {
    "systolic": "matrix.rows=8 matrix.cols=8 scratchpad.size=16KiB cores.count=2 sram.size=64KiB "
    "sram.bandwidth=100GB/s",
    "simt": "cores.count=2 scratchpad.size=16KiB",
    "wafer": "mesh.rows=6 mesh.cols=6 defects.dead=1,1 io.tier[hbm].size=1GiB "
    "io.tier[hbm].bandwidth=1TB/s",
}

LOOP = """<ir_version: 10, opset_import: ["": 17]>
halve (float[6] x, int64[2] picks) => (float[6] y, float[3] top, int64[3] places, float[6] sums,
                                       float[2] picked, int64[1, n] found)
<int64 turns = {20}, bool yes = {1}, int64[1] three = {3}, int64 zero = {0}> {
    y = Loop(turns, yes, x) <body = turn (int64 i, bool c, float[6] v) => (bool more, float[6] w) {
        two = Constant <value = float {2}> ()
        w = Div(v, two)
        most = ReduceMax <keepdims = 0> (w)
        more = Greater(most, two)
    }>
    top, places = TopK(y, three)
    sums = CumSum(y, zero)
    picked = Gather(y, picks)
    found = NonZero(y)
}"""


def image_network():
    b = Builder()
    x = b.op("Relu", b.conv(b.input("image", b.normal(2, 3, 9, 7)), 3, 8, 3))
    x = b.op("MaxPool", b.conv(x, 8, 8, 3, group=8), kernel_shape=[2, 2], strides=[2, 2])
    return b.finish(b.classifier(b.conv(x, 8, 12, 1), 12))


def text_network():
    b = Builder()
    x = b.op("Gather", b.normal(20, 16), b.input("ids", b.random.integers(0, 20, (2, 5))))
    x = b.op("Add", x, attention(b, x, b.normal(5, 5), 2, 8))
    return b.finish(b.op("Erf", b.op("LayerNormalization", x, b.positive(16), b.normal(16))))


def models(scratch):
    """Each with its inputs."""
    sizes = ["--layers=1", "--width=16", "--heads=2", "--kv-heads=1", "--feed-forward=16"]
    path = write_decoder(scratch / "decoder.onnx", "--random-weights", "--vocabulary=12", *sizes)
    tokens = np.array([[3, 1, 4, 1, 5]])
    prompt = {"input_ids": tokens, "attention_mask": tokens**0, "position_ids": np.arange(5)[None]}
    numbers = {"x": np.array([40, 0, -9, 17, 0, 3], np.float32), "picks": np.array([3, 0])}
    return {
        "image": image_network(),
        "text": text_network(),
        "loop": (onnx.parser.parse_model(LOOP), numbers),
        "decoder": (onnx.load(path), prompt),
    }


def programs():
    """A program is named for its model, and then for what its options add."""
    yield from [("image", ""), ("loop", ""), ("text-chips", "--chips 2 --parallel tensor")]
    yield "image-stages", "--chips 2 --parallel pipeline"
    yield "decoder", "--dim batch=1 --dim past=0..7"
    yield "text-bf16", "--precision bf16 --keep-values"
    yield "image-int8", "--precision int8 --calibrate image.npz --set arithmetic.floats=no"
    yield "text-w8", "--precision w8 --group-size 8"


def reference_outputs(folder, name):
    """ONNX Runtime's first outputs; a decoder's cache starts empty and is none of them."""
    model, inputs = onnx.load(folder / f"{name}.onnx"), dict(np.load(folder / f"{name}.npz"))
    cache = {x.name: np.zeros((1, 1, 0, 8), np.float32) for x in model.graph.input}
    return onnx_runtime(model, cache | inputs)[: 1 if name == "decoder" else None]


def c_declarations():
    for header in sorted(ROOT.glob("include/kiln/*.h")):
        text = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.DOTALL)
        yield from re.findall(r"KILN_\w+ = \w+|#define KILN_\w+ .*\S", text)
        yield from re.findall(r"typedef struct \{.*?\} \w+", text, flags=re.DOTALL)
        yield from re.findall(r"^\w[^;{\n]*kiln_\w+\([^;]*\)", text, flags=re.MULTILINE)


def python_names():
    import dataclasses
    import inspect

    import kiln

    for name in kiln.__all__:
        item = getattr(kiln, name)
        members = {f"{name}.{k}": v for k, v in vars(item).items() if k[0] != "_"}
        for label, member in ({name: item} | members).items():
            yield label
            if callable(member) and not dataclasses.is_dataclass(member):
                yield from (f"{label}({x})" for x in inspect.signature(member).parameters)
        if dataclasses.is_dataclass(item):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(item))


def json_keys(folder):
    """The manual has them all; these are the ones that one use of each command gives."""
    uses = [["compile", DEMO, *DEMO_OPTIONS, "--explain"], ["inspect", DEMO], ["targets", "h100"]]
    uses += [["verify", DEMO, *DEMO_OPTIONS, "--precision", "bf16", "--layers"]]
    uses += [["run", DEMO, *DEMO_OPTIONS, "-i", IMAGES], ["sweep", DEMO, *DEMO_OPTIONS]]
    first, ir = folder / "simt-image/program.kiln", ROOT / "examples/ir/layer.kir"
    uses += [["opt", ir], ["disasm", first], ["asm", ROOT / "examples/assembly/matmul.kasm"]]
    uses += [["export", first, "--random-inputs", "--writes", "none", "--vectors", "out"]]
    uses += [["profile", "--compare", first, first], ["run", "absent.kiln"]]
    for program in sorted(folder.glob("*/program.kiln")):
        uses += [["profile", program], ["inspect", program]]
    for command, *words in uses:
        with tempfile.TemporaryDirectory() as scratch:
            found = json.loads(attempt(command, *words, "--json", cwd=scratch).stdout)
        yield from (f"{command} {key}" for key in keys_of(without_shares(found)))


def csv_columns(folder):
    """Those of the kernels name every bound and every part of the energy."""
    program = folder / "simt-image/program.kiln"
    uses = {"kernels": ["profile", program], "nodes": ["profile", program, "--nodes"]}
    uses |= {"compare": ["profile", "--compare", program, program]}
    uses |= {"sweep": ["sweep", DEMO, *DEMO_OPTIONS]}
    for table, words in uses.items():
        with tempfile.TemporaryDirectory() as scratch:
            heading = succeed(*words, "--csv", cwd=scratch).splitlines()[0]
        yield from (f"{table} {column}" for column in heading.split(","))


def without_shares(value):
    """Which bounds and parts take any cycles or energy is a result, and no name."""
    if isinstance(value, list):
        return [*map(without_shares, value)]
    if not isinstance(value, dict):
        return value
    return {key: 0 if "_by_" in key else without_shares(item) for key, item in value.items()}


def table_rows(page, pattern):
    """The unit tests keep these pages equal to the tables in the code."""
    return re.findall(pattern, (ROOT / "docs" / page).read_text(), flags=re.MULTILINE)


def present_names(folder):
    names = {f"c {' '.join(text.split())}" for text in c_declarations()}
    names |= {f"python {name}" for name in python_names()}
    names |= {f"json {key}" for key in json_keys(folder)}
    names |= {f"csv {column}" for column in csv_columns(folder)}
    names |= {f"target {target['name']}" for target in report("targets")["targets"]}
    for command in re.findall(r"^  (\w+)", succeed("--help"), flags=re.MULTILINE):
        flags = re.findall(r"^  (?:(-\w), | +)(--[\w-]+)", succeed(command, "-h"), re.MULTILINE)
        names |= {f"option {command} {flag}" for pair in flags for flag in pair if flag}
    for name, number in table_rows("targets.md", r"^\| `([\w.]+)` \|.* \| (\d+) \|$"):
        names.add(f"attribute {name} {number}")
    for family in FAMILIES:
        rows = table_rows(f"isa-{family}.md", r"^\| `(\S+)` \| (0x\w+) \| ([^|]*)\|")
        for name, number, operands in rows:
            names.add(f"instruction {family} {name} {number}")
            for place, operand in enumerate(re.findall(r"`(\w+)`", operands)):
                names.add(f"instruction {family} {name} operand {place} {operand}")
    return names


def write_release(folder):
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name, (model, inputs) in models(Path(scratch)).items():
            onnx.save(model, folder / f"{name}.onnx")
            np.savez(folder / name, **inputs)
    for family, settings in MACHINES.items():
        words = [word for setting in settings.split() for word in ("--set", setting)]
        (folder / f"{family}.xml").write_text(succeed("targets", family, *words))
        (described,) = report("targets", f"{family}.xml", cwd=folder)["targets"]
        (folder / f"{family}.json").write_text(json.dumps(described["attributes"], indent=1) + "\n")
        for name, options in programs():
            case, model = f"{family}-{name}", name.partition("-")[0]
            (folder / case).mkdir()
            words = [f"{model}.onnx", "-t", f"{family}.xml", *options.split()]
            succeed("compile", *words, "-o", f"{case}/program.kiln", cwd=folder)
            words = [f"{case}/program.kiln", "-i", f"{model}.npz", "--check", "-o", case]
            succeed("run", *words, cwd=folder)
    (folder / "names.txt").write_text("\n".join(sorted(present_names(folder))) + "\n")


if __name__ == "__main__":
    sys.path.append(str(ROOT / "python"))
    write_release(RELEASED / sys.argv[1])
