"""Measure Kiln's run time, compile time and peak memory on this host, beside ONNX Runtime's.

Run time is the median of the repeats that follow a warm-up. Compile time is the whole `kiln
compile` process, against the creation of an ONNX Runtime session. Peak memory is the resident
size of `kiln compile` or `kiln run`, whichever is larger, against that of a Python process that
loads and runs the session. The two take turns, and each figure is the median over the rounds.
"""

import json
import platform
import sys
import tempfile
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import numpy as np

from common import (
    Command,
    Inputs,
    argument_parser,
    inputs_path,
    kiln_command,
    load_inputs,
    markdown_table,
    positive_integer,
    run_json,
    run_main,
    shape_options,
)

HERE = Path(__file__).resolve().parent
# A virtual machine may take this long to give two threads a core each.
WARM_UP_SECONDS = 0.4
CALIBRATED = {"int8", "int16", "fp8", "fp8-e5m2"}


class Settings(NamedTuple):
    target: str
    threads: int
    repeat: int
    rounds: int
    precision: str
    warm_up: int = 2

    def run_options(self) -> Command:
        return ["--threads", self.threads, "--repeat", self.warm_up + self.repeat]


class Cost(NamedTuple):
    run_seconds: float
    compile_seconds: float
    peak_bytes: float


class Result(NamedTuple):
    model: str
    kiln: Cost
    onnxruntime: Cost

    def ratios(self) -> dict[str, float]:
        return {
            "run": self.kiln.run_seconds / self.onnxruntime.run_seconds,
            "compile": self.kiln.compile_seconds / self.onnxruntime.compile_seconds,
            "peak_memory": self.kiln.peak_bytes / self.onnxruntime.peak_bytes,
        }


def cpu_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else []:
        key, _, value = line.partition(":")
        if key.strip() == "model name":
            return value.strip()
    return platform.processor() or platform.machine()


def measure_process(command: Command) -> Any:
    return run_json([sys.executable, "-S", HERE / "measure_process.py", *command])


def steady_run_seconds(process: Any, settings: Settings) -> float:
    return float(median(process["output"]["run_seconds"][settings.warm_up :]))


def input_options(inputs: Inputs, directory: Path) -> list[str]:
    options = []
    for index, (name, array) in enumerate(inputs.items()):
        path = directory / f"input_{index}.npy"  # an input's name may not be a valid file name
        np.save(path, array)
        options += ["-i", f"{name}={path}"]
    return options


def measure_kiln(model: Path, settings: Settings) -> Cost:
    inputs = load_inputs(model)
    with tempfile.TemporaryDirectory() as directory:
        program = Path(directory, "model.kiln")
        options: list[str | int | Path] = [
            "-t",
            settings.target,
            "-o",
            program,
            *shape_options(inputs),
        ]
        options += ["--precision", settings.precision, "--threads", settings.threads]
        if settings.precision in CALIBRATED:
            options += ["--calibrate", inputs_path(model)]
        compiled = measure_process(kiln_command("compile", model, *options, "--json"))
        options = [*input_options(inputs, Path(directory)), *settings.run_options()]
        ran = measure_process(kiln_command("run", program, *options, "--json"))
    peak_bytes = max(compiled["peak_bytes"], ran["peak_bytes"])
    return Cost(steady_run_seconds(ran, settings), compiled["seconds"], peak_bytes)


def measure_onnxruntime(model: Path, settings: Settings) -> Cost:
    script = HERE / "time_onnxruntime.py"
    ran = measure_process([sys.executable, script, model, *settings.run_options()])
    return Cost(steady_run_seconds(ran, settings), ran["output"]["load_seconds"], ran["peak_bytes"])


def median_cost(costs: Sequence[Cost]) -> Cost:
    return Cost(*(median(column) for column in zip(*costs, strict=True)))


def measure(model: Path, settings: Settings) -> Result:
    pilot = measure_onnxruntime(model, settings._replace(repeat=1))
    settings = settings._replace(warm_up=2 + int(WARM_UP_SECONDS / pilot.run_seconds))
    kiln_costs, onnxruntime_costs = [], []
    for _ in range(settings.rounds):
        kiln_costs.append(measure_kiln(model, settings))
        onnxruntime_costs.append(measure_onnxruntime(model, settings))
    return Result(model.stem, median_cost(kiln_costs), median_cost(onnxruntime_costs))


def mean_ratios(results: Sequence[Result]) -> dict[str, float]:
    ratios = [result.ratios() for result in results]
    return {name: geometric_mean(each[name] for each in ratios) for name in ratios[0]}


def table_row(result: Result) -> list[str]:
    model, kiln, peer = result
    ratios = result.ratios()
    return [
        model,
        f"{kiln.run_seconds * 1e3:.1f} / {peer.run_seconds * 1e3:.1f}",
        f"{ratios['run']:.2f}x",
        f"{kiln.compile_seconds:.2f} / {peer.compile_seconds:.2f}",
        f"{ratios['compile']:.2f}x",
        f"{kiln.peak_bytes / 1e6:.0f} / {peer.peak_bytes / 1e6:.0f}",
        f"{ratios['peak_memory']:.2f}x",
    ]


def markdown_report(results: Sequence[Result], settings: Settings) -> str:
    caption = (
        f"Kiln (`{settings.target}`, {settings.precision}) / "
        f"ONNX Runtime {version('onnxruntime')}. CPU: {cpu_name()}. Threads: {settings.threads}."
    )
    header = ["Model", "Run (ms)", "Ratio", "Compile (s)", "Ratio", "Peak memory (MB)", "Ratio"]
    means = [cell for ratio in mean_ratios(results).values() for cell in ("", f"{ratio:.2f}x")]
    rows = [*map(table_row, results), ["Geometric mean", *means]]
    return f"{caption}\n\n{markdown_table(header, rows)}"


def json_report(results: Sequence[Result], settings: Settings) -> str:
    models = [
        {
            "model": result.model,
            "kiln": result.kiln._asdict(),
            "onnxruntime": result.onnxruntime._asdict(),
            "ratios": result.ratios(),
        }
        for result in results
    ]
    host = {"cpu": cpu_name(), "onnxruntime_version": version("onnxruntime")}
    figures = {"models": models, "mean_ratios": mean_ratios(results)}
    return json.dumps({**host, **settings._asdict(), **figures}, indent=2)


def main() -> None:
    parser = argument_parser(__doc__)
    for flag, default, meaning in [
        ("--threads", 2, "threads for each runtime"),
        ("--repeat", 10, "timed runs in each round"),
        ("--rounds", 3, "turns that each runtime takes"),
    ]:
        text = f"{meaning} (default: {default})"
        parser.add_argument(flag, type=positive_integer, default=default, metavar="N", help=text)
    parser.add_argument("--precision", default="native", help="Kiln's alone (default: native)")
    args = parser.parse_args()
    settings = Settings(args.target, args.threads, args.repeat, args.rounds, args.precision)
    results = [measure(model, settings) for model in args.models]
    report = json_report if args.json else markdown_report
    print(report(results, settings))


if __name__ == "__main__":
    run_main(main)
