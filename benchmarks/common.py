"""What the benchmarks share: sample inputs, calls to kiln, arguments and tables."""

import argparse
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

DEFAULT_KILN = Path(__file__).resolve().parents[1] / "build" / "kiln"

Inputs = Mapping[str, NDArray[Any]]
Command = Sequence[str | int | Path]


class BenchmarkError(Exception):
    """A measurement could not be made. The message is meant for the user."""


def inputs_path(model: Path) -> Path:
    """NAME.npz serves NAME.onnx, and variants of it such as NAME.int8.onnx."""
    return model.parent / f"{model.name.partition('.')[0]}.npz"


def load_inputs(model: Path) -> Inputs:
    path = inputs_path(model)
    if not path.exists():
        raise BenchmarkError(f"{model} needs sample inputs in {path}, one array per input name")
    with np.load(path) as archive:
        return dict(archive)


def shape_options(inputs: Inputs) -> list[str]:
    options = []
    for name, array in inputs.items():
        if array.ndim > 0:
            options += ["--shape", f"{name}={'x'.join(str(extent) for extent in array.shape)}"]
    return options


def kiln_command(*arguments: str | int | Path) -> Command:
    return [os.environ.get("KILN", DEFAULT_KILN), *arguments]


def run_command(command: Command) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise BenchmarkError(
            f"{shlex.join(words)} failed with status {result.returncode}:\n{result.stderr.rstrip()}"
        )
    return result


def run_json(command: Command) -> Any:
    """Run a command and parse what it prints."""
    return json.loads(run_command(command).stdout)


def profile(model: Path, target: str, *options: str) -> Any:
    shapes = shape_options(load_inputs(model))
    return run_json(kiln_command("profile", model, "-t", target, *options, *shapes, "--json"))


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive integer, found {text!r}")
    return int(text)


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description,
        epilog="NAME.onnx takes its inputs from NAME.npz. The KILN environment variable names "
        "the binary (default: build/kiln in this checkout).",
    )
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL.onnx")
    parser.add_argument("-t", "--target", default="systolic", help="default: %(default)s")
    parser.add_argument("--json", action="store_true", help="print JSON instead of Markdown")
    return parser


def add_precision(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--precision", default="bf16", help="default: %(default)s")


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The first column holds names and is aligned left; the rest hold numbers."""
    widths = [max(len(cell) for cell in column) for column in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]

    def line(cells: Sequence[str]) -> str:
        numbers = map(str.rjust, cells[1:], widths[1:])
        return f"| {' | '.join([cells[0].ljust(widths[0]), *numbers])} |"

    return "\n".join(line(cells) for cells in [header, rule, *rows])


def run_main(main: Callable[[], None]) -> None:
    """Report expected failures as a message and exit status 1."""
    try:
        main()
    except (BenchmarkError, OSError) as error:
        sys.exit(str(error))
