"""Compare simulated times of matrix products with those measured on real chips.

It prints the tables of docs/validation.md. Beside Kiln stands a roofline whose three constants,
a latency, a bandwidth and a peak, are fitted to the same rows.
"""

import argparse
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from common import markdown_table, run_main
from measurements import (
    SHIPPED,
    Numbers,
    Product,
    halves,
    mean_error,
    ratios,
    read_products,
    simulate,
)

UNSEEN = SHIPPED.with_name("measured_gemm_unseen.csv")
GROUPS = {"fitted": "#999999", "held out": "#0072b2", "unseen": "#d55e00"}
BANDS: Mapping[str, Callable[[Product], bool]] = {
    "Under 10 us": lambda p: p.seconds < 1e-5,
    "10 to 100 us": lambda p: 1e-5 <= p.seconds < 1e-4,
    "Over 100 us": lambda p: p.seconds >= 1e-4,
    "A side of 1": lambda p: min(p.m, p.n, p.k) == 1,
    "No side of 1": lambda p: min(p.m, p.n, p.k) > 1,
}

Groups = Mapping[str, Sequence[Product]]
Ratios = Mapping[Product, float]


def groups_by_chip() -> dict[str, Groups]:
    seen, unseen = read_products(SHIPPED), read_products(UNSEEN)

    def groups(chip: str) -> Groups:
        own, others = ([row for row in rows if row.chip == chip] for rows in (seen, unseen))
        return dict(zip(GROUPS, [*halves(own), others], strict=True))

    return {chip: groups(chip) for chip in sorted({row.chip for row in [*seen, *unseen]})}


def roofline_ratios(logs: Numbers, products: Sequence[Product]) -> Numbers:
    latency, bandwidth, peak = np.exp(logs)
    m, n, k, seconds = np.array([(p.m, p.n, p.k, p.seconds) for p in products]).T
    longer = np.maximum(2 * (m * k + k * n + m * n) / bandwidth, m * n * k / peak)
    return np.asarray((latency + longer) / seconds)


def roofline_error(fitted: Sequence[Product], others: Sequence[Product]) -> float:
    fastest = max(p.m * p.n * p.k / p.seconds for p in fitted)
    fits = [
        least_squares(
            lambda logs: roofline_ratios(logs, fitted) - 1,
            np.log([fitted[0].seconds, fastest / ridge, fastest * room]),
            loss="soft_l1",
            f_scale=0.01,
        )
        for ridge in (30, 100, 300)
        for room in (0.9, 1.2)
    ]
    return mean_error(roofline_ratios(min(fits, key=lambda fit: fit.cost).x, others))


def of(found: Ratios, products: Sequence[Product]) -> Numbers:
    return np.array([found[product] for product in products])


def error_table(chips: Mapping[str, Groups], found: Ratios) -> str:
    rows = []
    for chip, groups in chips.items():
        cells = [
            f"{mean_error(of(found, g)):.1%} of {len(g)}" if g else "" for g in groups.values()
        ]
        others = [*groups["held out"], *groups["unseen"]]
        errors = np.abs(of(found, others) - 1)
        roofline = f"{roofline_error(groups['fitted'], others):.1%}" if groups["fitted"] else ""
        rows.append([chip, *cells, f"{errors.mean():.1%}", f"{errors.max():.0%}", roofline])
    return markdown_table(["Chip", *map(str.capitalize, GROUPS), "Both", "Worst", "Roofline"], rows)


def band_table(chips: Mapping[str, Groups], found: Ratios) -> str:
    rows = []
    for chip, groups in chips.items():
        others, cells = [*groups["held out"], *groups["unseen"]], []
        for belongs in BANDS.values():
            band = of(found, [product for product in others if belongs(product)])
            cells.append(f"{mean_error(band):.0%}, {band.mean() - 1:+.0%}" if len(band) else "")
        rows.append([chip, *cells])
    return markdown_table(["Chip", *BANDS], rows)


def plot(chips: Mapping[str, Groups], found: Ratios, path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "kiln", "font.size": 9})
    figure, grid = plt.subplots(-(-len(chips) // 3), 3, figsize=(9, 7), layout="constrained")
    marks = {}
    for panel, (chip, groups) in zip(grid.flat, chips.items(), strict=False):
        panel.axhspan(0.9, 1.1, color="#eeeeee")
        panel.axhline(1, color="black", linewidth=0.5)
        for name, products in groups.items():
            times = [1e6 * product.seconds for product in products]
            (marks[name],) = panel.plot(times, of(found, products), ".", ms=4, c=GROUPS[name])
        panel.set(title=chip, xscale="log", yscale="log", ylim=(0.25, 2.5))
        panel.set_yticks([0.33, 0.5, 1, 2], ["1/3", "1/2", "1", "2"])
        panel.minorticks_off()
    for panel in grid.flat[len(chips) :]:
        panel.axis("off")
    figure.legend(marks.values(), marks.keys(), loc=(0.45, 0.14), frameon=False, markerscale=2)
    figure.supxlabel("measured time (us)")
    figure.supylabel("simulated time / measured time")
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="needs Matplotlib")
    chips = groups_by_chip()
    parser.add_argument("--chip", choices=list(chips), help="take only its rows")
    arguments = parser.parse_args()
    chips = {arguments.chip: chips[arguments.chip]} if arguments.chip else chips
    found: dict[Product, float] = {}
    for chip, groups in chips.items():
        products = [product for group in groups.values() for product in group]
        found.update(zip(products, ratios(products, simulate(chip, products)), strict=True))
    print(error_table(chips, found), band_table(chips, found), sep="\n\n")
    if arguments.plot:
        plot(chips, found, arguments.plot)


if __name__ == "__main__":
    run_main(main)
