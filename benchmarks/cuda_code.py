"""Compiles each model's exported CUDA for sm_80 and sm_90, and reports warnings, spills and the use
of tensor cores. It needs nvcc, cuobjdump and nvdisasm, but no GPU."""

import json
import os
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import (
    add_precision,
    argument_parser,
    kiln_command,
    load_inputs,
    markdown_table,
    run_command,
    run_json,
    run_main,
    shape_options,
)

COLUMNS = {
    "kernels": "Kernels",
    "products": "With `mma`",
    "on_tensor_cores": "With HMMA or IMMA",
    "warnings": "Warnings",
    "spilling": "That spill",
}


def survey(source: Path, architecture: str) -> list[int]:
    """A count for each of COLUMNS."""
    code = source.with_suffix(".cubin")
    options = [f"-arch={architecture}", "--fmad=false", "-Xptxas=-v", "-cubin"]
    done = run_command(["nvcc", *options, source, "-o", code])
    log = done.stdout + done.stderr
    kernels = source.read_text().split("\nKERNEL(")[1:]
    functions = run_command(["cuobjdump", "--dump-sass", code]).stdout.split("Function : ")[1:]
    return [
        len(kernels),
        sum("// mma " in kernel for kernel in kernels),
        sum(bool(re.search(r"\b[HI]MMA\.", function)) for function in functions),
        log.count("warning"),
        len(re.findall(r"[1-9]\d* bytes spill stores", log)),
    ]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.set_defaults(target="simt")
    add_precision(parser)
    arguments = parser.parse_args()
    options = ["-t", arguments.target, "--precision", arguments.precision, "--json"]
    rows = {}
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
            shapes = shape_options(load_inputs(model))
            run_json(kiln_command("export", model, *shapes, *options, "--cuda", folder))
            sources = list(Path(folder).glob("*.cu"))
            for architecture in ("sm_80", "sm_90"):
                counts = pool.map(survey, sources, [architecture] * len(sources))
                totals = map(sum, zip(*counts, strict=True))
                rows[f"{model.stem}, {architecture}"] = dict(zip(COLUMNS, totals, strict=True))
    lines = [[name, *map(str, row.values())] for name, row in rows.items()]
    table = markdown_table(["Model", *COLUMNS.values()], lines)
    print(json.dumps(rows, indent=2) if arguments.json else table)


if __name__ == "__main__":
    run_main(main)
