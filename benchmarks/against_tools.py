"""Measure Kiln's compile time beside IREE's, and its time to profile beside SCALE-Sim and ZigZag.

Every figure is the wall time of whole processes, from the model's file. IREE compiles for this
host. The simulators get a weight-stationary array of 32 x 32, and see only the convolutions and the
products; Kiln compiles all of the model for such an array, and then profiles that.
"""

import json
import math
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import onnx

from common import (
    BenchmarkError,
    Command,
    argument_parser,
    kiln_command,
    load_inputs,
    markdown_table,
    positive_integer,
    run_main,
)

SIDE = 32
SCALE_SIM_CONFIG: dict[str, dict[str, object]] = {
    "general": {"run_name": "run"},
    "run_presets": {"InterfaceBandwidth": "CALC", "UseRamulatorTrace": False},
    "architecture_presets": {
        "ArrayHeight": SIDE, "ArrayWidth": SIDE, "Dataflow": "ws",
        "IfmapSramSzkB": 6144, "FilterSramSzkB": 6144, "OfmapSramSzkB": 4096,
        "IfmapOffset": 0, "FilterOffset": 10_000_000, "OfmapOffset": 20_000_000,
        "ReadRequestBuffer": 32, "WriteRequestBuffer": 32,
    },
    "layout": {
        f"{side}{key}": value
        for side in ("Ifmap", "Filter")
        for key, value in [("CustomLayout", False), ("SRAMBankBandwidth", 10),
                           ("SRAMBankNum", 10), ("SRAMBankPort", 2)]
    },
    "sparsity": {"SparsitySupport": False},
}  # fmt: skip
SCALE_SIM = """
from scalesim.scale_sim import scalesim
scalesim(True, False, "scale.cfg", "layers.csv", "layout.csv", True).run_scale("out")
"""
ZIGZAG = """
import zigzag.api, pathlib
inputs = pathlib.Path(zigzag.api.__file__).with_name("inputs")
files = [str(inputs / kind / "tpu_like.yaml") for kind in ("hardware", "mapping")]
zigzag.api.get_hardware_performance_zigzag("model.onnx", *files, loma_show_progress_bar=False)
"""


def with_fixed_shapes(path: Path) -> onnx.ModelProto:
    model, inputs = onnx.load(path), load_inputs(path)
    for value in model.graph.input:
        for dim, size in zip(
            value.type.tensor_type.shape.dim, inputs[value.name].shape, strict=True
        ):
            dim.dim_value = size
    del model.graph.value_info[:]
    return onnx.shape_inference.infer_shapes(model, data_prop=True)


def products_of(graph: onnx.GraphProto) -> Iterator[tuple[int, int, int]]:
    """M, N and K. A group's K is that of one group, and a batch joins M."""
    values = [*graph.input, *graph.value_info, *graph.output]
    shapes = {x.name: [d.dim_value for d in x.type.tensor_type.shape.dim] for x in values}
    shapes |= {x.name: list(x.dims) for x in graph.initializer}
    for node in graph.node:
        if node.op_type not in ("Conv", "Gemm", "MatMul"):
            continue
        result, right = shapes.get(node.output[0]), shapes.get(node.input[1])
        if not result or not right or 0 in result + right:
            raise BenchmarkError(f"ONNX infers no shape for the node {node.name!r}")
        columns = result[1 if node.op_type == "Conv" else -1]
        depth = right[-2] if node.op_type == "MatMul" else math.prod(right) // columns
        yield math.prod(result) // columns, columns, depth


def write_scale_sim_files(model: onnx.ModelProto, folder: Path) -> None:
    rows = [f"layer{i},{m},{n},{k}," for i, (m, n, k) in enumerate(products_of(model.graph))]
    (folder / "layers.csv").write_text("\n".join(["Layer,M,N,K,", *rows]))
    (folder / "layout.csv").write_text("Layer,")
    lines = []
    for section, values in SCALE_SIM_CONFIG.items():
        lines += [f"[{section}]", *(f"{key} = {value}" for key, value in values.items())]
    (folder / "scale.cfg").write_text("\n".join(lines))


def seconds_of(commands: list[Command], folder: Path, limit: int) -> float:
    """Infinite if they are stopped at the limit."""
    start = time.perf_counter()
    for command in commands:
        words, left = [str(word) for word in command], limit - (time.perf_counter() - start)
        try:
            done = subprocess.run(words, cwd=folder, capture_output=True, text=True, timeout=left)
        except subprocess.TimeoutExpired:
            return math.inf
        if done.returncode != 0:
            raise BenchmarkError(f"{words[0]} failed:\n{done.stderr[-2000:]}")
    return time.perf_counter() - start


def commands_of(tool: str, tools: Path, target: str) -> tuple[Command, list[Command]]:
    """Kiln's, and the tool's."""
    if tool == "IREE":
        host = ["--iree-hal-target-device=local", "--iree-llvmcpu-target-cpu=host"]
        host += ["--iree-hal-local-target-device-backends=llvm-cpu"]
        return kiln_command("compile", "model.onnx", "-t", target), [
            [tools / "iree-import-onnx", "model.onnx", "-o", "model.mlir"],
            [tools / "iree-compile", "model.mlir", *host, "-o", "model.vmfb"],
        ]
    array = ["--set", f"matrix.rows={SIDE}", "--set", f"matrix.cols={SIDE}"]
    script = SCALE_SIM if tool == "SCALE-Sim" else ZIGZAG
    return kiln_command("profile", "model.onnx", "-t", "systolic", *array), [
        [tools / "python", "-c", script]
    ]


def measure(path: Path, tool: str, tools: Path, target: str, limit: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as name:
        folder, model = Path(name), with_fixed_shapes(path)
        onnx.save(model, folder / "model.onnx")
        if tool == "SCALE-Sim":
            write_scale_sim_files(model, folder)
        own, others = commands_of(tool, tools, target)
        return seconds_of([own], folder, limit), seconds_of(others, folder, limit)


def main() -> None:
    names = ["IREE", "SCALE-Sim", "ZigZag"]
    parser = argument_parser(__doc__)
    parser.add_argument(
        "--tools",
        type=Path,
        required=True,
        metavar="ENVIRONMENT",
        help="one with requirements-tools.txt",
    )
    parser.add_argument("--tool", choices=names, action="append", help="default: each")
    parser.add_argument(
        "--limit",
        type=positive_integer,
        default=600,
        metavar="SECONDS",
        help="default: %(default)s",
    )
    args = parser.parse_args()
    tools, rows, results = args.tools.absolute() / "bin", [], []
    for tool in args.tool or names:
        for model in args.models:
            own, other = measure(model, tool, tools, args.target, args.limit)
            over, other = ("over ", args.limit) if math.isinf(other) else ("", other)
            rows.append(
                [
                    f"{tool}, {model.stem}",
                    f"{own:.2f}",
                    f"{over}{other:.1f}",
                    f"{over}{other / own:.0f}x",
                ]
            )
            results.append(
                {
                    "tool": tool,
                    "model": model.stem,
                    "kiln_seconds": own,
                    "tool_seconds": other,
                    "was_stopped": bool(over),
                }
            )
    header = ["Tool and model", "Kiln (s)", "The tool (s)", "Ratio"]
    print(json.dumps(results, indent=2) if args.json else markdown_table(header, rows))


if __name__ == "__main__":
    run_main(main)
