"""Fit a few physical attributes of a description to times that were measured on the real chip.

The table has the columns M, N, K, dtype and latency_us, and optionally chip. Every other row, in
order of time, is held out of the fit, and the error on those is what the result is trusted for.
"""

import argparse
import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from xml.dom import minidom
from xml.parsers.expat import ExpatError

import numpy as np
from scipy.optimize import least_squares

from common import BenchmarkError, kiln_command, markdown_table, run_json, run_main
from measurements import (
    Numbers,
    Product,
    decode,
    halves,
    mean_error,
    ratios,
    read_products,
    simulate,
)


@dataclass(frozen=True)
class Knob:
    unit: str = ""
    size: float = 1  # of that unit, in those of `kiln targets --json`
    highest: float = math.inf
    guess: float = 1  # where the description has zero

    def spell(self, value: float) -> str:
        rounded = float(f"{min(value, self.highest) / self.size:.3g}")
        return f"{round(rounded) if self.unit == 'cycles' else rounded:g} {self.unit}".strip()


KNOBS = {
    "cores.launch": Knob("us", 1e-6, guess=1e-6),
    "cores.warmup": Knob("us", 1e-6, guess=1e-6),
    "cores.overlap": Knob(highest=1),
    "matrix.sustained": Knob(highest=1),
    "matrix.feed": Knob(highest=16000),
    "matrix.latency": Knob("cycles", guess=32),
    "cache.bandwidth": Knob("GB/s", 1e9, guess=1e12),
    "dram.sustained": Knob(highest=1),
    "dram.latency": Knob("ns", 1e-9, guess=1e-7),
    "dram.ramp": Knob("us", 1e-6, guess=1e-6),
    "energy.scale": Knob(),
}
USUAL = "cores.launch,matrix.sustained,dram.sustained,dram.latency"
ROWS_PER_KNOB = 4
HOPELESS_ERROR = 0.5

# A value may move by this factor, and is drawn back to where it started with this weight. So one
# that the table says nothing about stays where it is.
REACH, PULL = 100, 0.03
# The compiler chooses anew for each machine, so slopes are taken over a wide step. Errors beyond
# the second figure count by their size, and not by its square.
STEP, LINEAR_FROM = 0.08, 0.03


def fit(
    start: Mapping[str, float],
    measure: Callable[[Sequence[str]], Numbers],
    known: Mapping[str, Knob] = KNOBS,
) -> dict[str, str]:
    """The attributes' fitted values, as a description spells them. `measure` gives simulated over
    measured times under some settings."""
    knobs = [known[name] for name in start]
    first = np.array([v or knob.guess for v, knob in zip(start.values(), knobs, strict=True)])
    top = np.minimum(np.log([knob.highest for knob in knobs] / first) + 1e-6, np.log(REACH))

    def spell(logs: Numbers) -> dict[str, str]:
        values = first * np.exp(logs)
        return {name: known[name].spell(v) for name, v in zip(start, values, strict=True)}

    @cache
    def errors(settings: tuple[str, ...]) -> Numbers:
        found = measure(settings)
        print(f"{mean_error(found):6.1%} with {', '.join(settings)}", file=sys.stderr)
        return found - 1

    def residuals(logs: Numbers) -> Numbers:
        settings = tuple(f"{name}={value}" for name, value in spell(logs).items())
        return np.concatenate([errors(settings), PULL * logs])

    def slopes(logs: Numbers) -> Numbers:
        steps = np.where(logs + STEP < top, STEP, -STEP)
        moved = np.array([residuals(logs + move) for move in np.diag(steps)])
        return np.asarray((moved - residuals(logs)).T / steps)

    # The first trust region is as large as the starting point, which must not be zero.
    result = least_squares(
        lambda x: residuals(x - 1),
        np.minimum(top - 1e-3, 0) + 1,
        lambda x: slopes(x - 1),
        (1 - np.log(REACH), 1 + top),
        loss="soft_l1",
        f_scale=LINEAR_FROM,
        xtol=2e-3,
        ftol=2e-3,
        max_nfev=20,
    )
    values = spell(result.x - 1)

    def error(values: Mapping[str, str]) -> float:
        return mean_error(1 + errors(tuple(f"{name}={value}" for name, value in values.items())))

    for name, log in zip(start, result.x - 1, strict=True):
        without = values | {name: known[name].spell(0)}
        if not start[name] and error(without) <= error(values):
            values = without
        elif abs(log) > np.log(REACH) - STEP:
            print(f"{name} moved as far as it may; start from a nearer value", file=sys.stderr)
    return values


def child(root: minidom.Element, tag: str) -> minidom.Element:
    for node in root.childNodes:
        if isinstance(node, minidom.Element) and node.tagName == tag:
            return node
    document = root.ownerDocument
    assert document
    element = document.createElement(tag)
    last = root.lastChild
    starts_line = isinstance(last, minidom.Text) and last.data.endswith("\n")
    root.appendChild(document.createTextNode("  " if starts_line else "\n  "))
    root.appendChild(element)
    root.appendChild(document.createTextNode("\n"))
    return element


def read_document(path: Path) -> minidom.Document:
    """Editors re-encode a file without mending its declaration."""
    try:
        return minidom.parseString(path.read_bytes())
    except ExpatError:
        return minidom.parseString(decode(path.read_bytes()))


def write(output: Path, target: str, is_shipped: bool, values: Mapping[str, str]) -> None:
    """Change the target's own file, comments kept, or write another that extends it."""
    is_own = not is_shipped and output.exists() and output.samefile(target)
    document = read_document(output) if is_own else minidom.parseString('<target version="1"/>')
    root = document.documentElement
    assert root
    if not is_own:
        base = target if is_shipped else os.path.relpath(target, output.parent)
        root.setAttribute("extends", base if is_shipped or "/" in base else f"./{base}")
    for path, value in values.items():
        tag, name = path.split(".")
        child(root, tag).setAttribute(name, value)
    draft = output.with_name(f"{output.name}.new")
    draft.write_text("".join(f"{node.toxml()}\n" for node in document.childNodes), "utf-8")
    draft.replace(output)


def select(path: Path, chip: str, knobs: int) -> list[Product]:
    products = read_products(path)
    chips = sorted({product.chip for product in products})
    chosen = [product for product in products if product.chip in ("", chip)]
    if products and not chosen:
        raise BenchmarkError(f"{path} has no rows for {chip!r}; --chip takes one of {chips}")
    if len(chosen) < ROWS_PER_KNOB * knobs:
        raise BenchmarkError(
            f"{path} has {len(chosen)} rows for {chip!r}, and each fitted attribute needs "
            f"{ROWS_PER_KNOB}; measure more, or --fit fewer than {knobs}"
        )
    return chosen


def attribute_names(text: str) -> list[str]:
    names = list(dict.fromkeys(name.strip() for name in text.split(",")))
    for name in names:
        if name not in KNOBS:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(KNOBS)}")
    return names


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog="KILN may name the binary.")
    parser.add_argument("target", help="a shipped name or an XML file")
    parser.add_argument("table", type=Path, metavar="TIMES.csv")
    parser.add_argument("--chip", help="whose rows to take (default: the target's name)")
    parser.add_argument(
        "--fit",
        type=attribute_names,
        default=USUAL,
        metavar="A,B",
        help=f"some of {', '.join(KNOBS)} (default: %(default)s)",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE.xml",
        help="the target's own file, or a new one that will extend it",
    )
    return parser.parse_args()


def check_output(output: Path, target: str) -> None:
    if not output.parent.is_dir():
        raise BenchmarkError(f"{output.parent} is no directory")
    if output.exists() and not (Path(target).exists() and output.samefile(target)):
        raise BenchmarkError(f"{output} exists, and is not the target; remove it or name another")


def main() -> None:
    arguments = parse_arguments()
    target = arguments.target
    described = run_json(kiln_command("targets", "--json", "--", target))["targets"][0]
    for name in arguments.fit:
        if name not in described["attributes"]:
            raise BenchmarkError(f"{target} has no {name}; choose others with --fit")
    products = select(arguments.table, arguments.chip or described["name"], len(arguments.fit))
    if arguments.output:
        check_output(arguments.output, target)
    fitted, held_out = halves(products)
    start = {name: described["attributes"][name] for name in arguments.fit}
    values = fit(start, lambda settings: ratios(fitted, simulate(target, fitted, settings)))
    settings = [f"{name}={value}" for name, value in values.items()]

    def error(rows: Sequence[Product], settings: Sequence[str]) -> float:
        return mean_error(ratios(rows, simulate(target, rows, settings)))

    rows = [[name, KNOBS[name].spell(start[name]), value] for name, value in values.items()]
    for label, half in (("fitted", fitted), ("held-out", held_out)):
        before, after = error(half, []), error(half, settings)
        rows.append([f"mean error on {len(half)} {label} rows", f"{before:.1%}", f"{after:.1%}"])
    print(markdown_table(["", "before", "after"], rows))
    if after > HOPELESS_ERROR:
        raise BenchmarkError(
            "the times are far from any that this chip gives; check that they are in microseconds"
        )
    if arguments.output:
        record = {"validation.points": str(len(held_out)), "validation.error": f"{after:.3f}"}
        shipped = run_json(kiln_command("targets", "--json"))["targets"]
        is_shipped = any(chip["name"] == target for chip in shipped)
        write(arguments.output, target, is_shipped, values | record)


if __name__ == "__main__":
    run_main(main)
