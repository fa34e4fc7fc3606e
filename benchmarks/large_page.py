"""Measure the size of the page of a large program, and how soon Chromium answers on it.

The model is a chain of small products and softmaxes. Each time runs until the browser has painted
the result, and is the median over the rounds. The peer is the page of a hundredth of the kernels.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path
from statistics import median

import onnx
from playwright.sync_api import Browser, sync_playwright

from common import (
    BenchmarkError,
    kiln_command,
    markdown_table,
    positive_integer,
    run_json,
    run_main,
)
from long_chains import make_chain

# Clicks an element, if one is named, and gives the milliseconds from then, or else from the start
# of loading, until `result` is there and has been painted.
TIMER = """async ([control, result]) => {
    const frame = () => new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    const start = control ? performance.now() : 0;
    if (control) document.querySelector(control).click();
    do await frame(); while (!document.querySelector(result));
    return performance.now() - start;
}"""
STEPS = {
    "load": (None, "#roofline svg"),
    "sort": ("#kernels th.name button", "#kernels th.name[aria-sort=ascending]"),
    "open": ("#kernels .opener", "#kernels .instructions"),
    "zoom": ("#timeline .tools button:nth-child(3)", "#timeline svg"),
}


def time_steps(browser: Browser, path: Path) -> dict[str, float]:
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        page = context.new_page()
        page.goto(path.as_uri())
        return {name: page.evaluate(TIMER, list(step)) for name, step in STEPS.items()}


def measure(browser: Browser, target: str, kernels: int, rounds: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        model, page = Path(folder) / "chain.onnx", Path(folder) / "page.html"
        onnx.save(make_chain("layers", kernels * 3 // 2), model)
        figures = run_json(kiln_command("profile", model, "-t", target, "--html", page, "--json"))
        runs = [time_steps(browser, page) for _ in range(rounds)]
        times = {name: median(run[name] for run in runs) for name in STEPS}
        return {"kernels": len(figures["kernels"]), "bytes": page.stat().st_size, **times}


def row(target: str, small: dict[str, float], large: dict[str, float]) -> list[str]:
    times = [f"{large[name]:.0f} ({large[name] / small[name]:.1f}x)" for name in STEPS]
    return [f"`{target}`", f"{large['kernels']:,}", f"{large['bytes'] / 1e6:.1f}", *times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-t", "--target", action="append", help="default: one of each family")
    parser.add_argument("--kernels", type=positive_integer, default=10_000, help="default: 10000")
    parser.add_argument("--rounds", type=positive_integer, default=5, help="default: %(default)s")
    parser.add_argument("--json", action="store_true", help="print JSON instead of Markdown")
    args = parser.parse_args()
    chromium = shutil.which("chromium")
    if not chromium:
        raise BenchmarkError("chromium is missing (Debian: chromium)")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        results = {
            target: {
                size: measure(browser, target, kernels, args.rounds)
                for size, kernels in [
                    ("small", max(2, args.kernels // 100)),
                    ("large", args.kernels),
                ]
            }
            for target in args.target or ["systolic", "simt", "wafer"]
        }
    if args.json:
        print(json.dumps(results, indent=2))
        return
    header = ["Target", "Kernels", "Size (MB)", *(f"{name.title()} (ms)" for name in STEPS)]
    print(markdown_table(header, [row(target, **pair) for target, pair in results.items()]))


if __name__ == "__main__":
    run_main(main)
