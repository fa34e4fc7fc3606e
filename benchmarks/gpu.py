"""Times exported CUDA on a GPU, beside PyTorch's cuBLAS and cuDNN and beside Kiln's prediction.

Both sides run as CUDA graphs, timed by events after the input has been copied to the GPU. Each
time is the median of 31 runs. A workload is MxNxK-FORMAT, or MODEL-BATCH in bf16.
"""

import argparse
import importlib.util
import json
import os
import re
import shutil
import statistics
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from common import BenchmarkError, kiln_command, markdown_table, run_command, run_json, run_main

REPEATS = 31
BUSY_CYCLES = 200_000  # hide the time that Python takes to launch a graph


def why_not() -> str:
    if not (shutil.which("nvidia-smi") and "GPU" in subprocess.getoutput("nvidia-smi -L")):
        return "there is no NVIDIA GPU"
    missing = [name for name in ("torch", "torchvision") if not importlib.util.find_spec(name)]
    missing += [name for name in ("nvcc", "cmake") if not shutil.which(name)]
    return f"{' and '.join(missing)} must be installed" if missing else ""


def likely_target(gpu: str) -> str:
    words = re.findall(r"\w+", gpu.lower())
    for target in run_json(kiln_command("targets", "--json"))["targets"]:
        if target["name"] in words:
            return str(target["name"])
    raise BenchmarkError(f"no shipped target is named in {gpu!r}; choose one with -t")


def build(folder: Path, target: str, options: list[str]) -> float:
    """Returns the simulated seconds."""
    program = folder / "model.kiln"
    run_json(
        kiln_command(
            "compile", folder / "model.onnx", "-t", target, *options, "-o", program, "--json"
        )
    )
    run_json(kiln_command("export", program, "--cuda", folder, "--json"))
    run_command(
        ["cmake", "-S", folder, "-B", folder / "build", "-DCMAKE_CUDA_ARCHITECTURES=native"]
    )
    run_command(["cmake", "--build", folder / "build", "--parallel", str(os.cpu_count())])
    return float(run_json(kiln_command("profile", program, "--json"))["seconds"])


def time_peer(workload: Any) -> tuple[float, Any]:
    import torch

    x, graph, side = workload.input.cuda(), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        for _ in range(3):
            workload.peer(x)
    with torch.cuda.graph(graph):
        result = workload.peer(x)
    times = []
    for _ in range(REPEATS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        x.copy_(workload.input)
        torch.cuda._sleep(BUSY_CYCLES)
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1e3)
    return statistics.median(times), result.double().cpu().numpy()


def measure(workload: Any, folder: Path) -> dict[str, float]:
    import torch

    from gpu_workloads import to_numpy

    given = to_numpy(workload.input)
    np.save(folder / "x.npy", given)
    printed = run_command(
        [folder / "build/run_model", folder / "x.npy", "-o", folder, "--repeat", str(REPEATS)]
    ).stdout
    output = np.load(folder / "output_0.npy")
    output = (output.view(given.dtype) if output.dtype.kind == "V" else output).astype(np.float64)
    peer_seconds, peer_output = time_peer(workload)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    exact = workload.reference(workload.input.cuda()).double().cpu().numpy()
    errors = [
        float(np.linalg.norm(y - exact) / np.linalg.norm(exact)) for y in (output, peer_output)
    ]
    return {
        "seconds": float(re.findall(r"^kernels (\S+) ms", printed, re.MULTILINE)[0]) / 1e3,
        "peer_seconds": peer_seconds,
        "error": errors[0],
        "peer_error": errors[1],
    }


def table(rows: dict[str, dict[str, float]]) -> str:
    header = ["Workload", "Kiln, ms", "Peer, ms", "Ratio", "Simulated, ms", "Measured / simulated"]
    lines = [
        [
            name,
            *(f"{1e3 * row[key]:.3g}" for key in ("seconds", "peer_seconds")),
            f"{row['seconds'] / row['peer_seconds']:.2f}",
            f"{1e3 * row['simulated_seconds']:.3g}",
            f"{row['seconds'] / row['simulated_seconds']:.2f}",
            *(f"{row[key]:.1e}" for key in ("error", "peer_error")),
        ]
        for name, row in rows.items()
    ]
    return markdown_table([*header, "Error", "Peer's error"], lines)


def compare(arguments: argparse.Namespace, root: Path) -> None:
    import torch

    from gpu_workloads import WORKLOADS

    names = arguments.workloads or list(WORKLOADS)
    if set(names) - WORKLOADS.keys():
        raise BenchmarkError(f"the workloads are {', '.join(WORKLOADS)}")
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    gpu = torch.cuda.get_device_name()
    target, workloads, builds = arguments.target or likely_target(gpu), {}, {}
    with ThreadPoolExecutor(4) as pool:
        for name in names:
            (root / name).mkdir(parents=True, exist_ok=True)
            workloads[name] = WORKLOADS[name](root / name / "model.onnx")
            builds[name] = pool.submit(build, root / name, target, workloads[name].options)
    rows = {
        name: {"simulated_seconds": builds[name].result()} | measure(workloads[name], root / name)
        for name in names
    }
    about = {"gpu": gpu, "target": target, "torch": torch.__version__, "cuda": torch.version.cuda}
    if arguments.json:
        print(json.dumps(about | {"workloads": rows}, indent=2))
    else:
        print(", ".join(f"{key} {value}" for key, value in about.items()), table(rows), sep="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="default: all")
    parser.add_argument("-t", "--target", help="default: the one that the GPU's name has")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the exports here")
    parser.add_argument("--json", action="store_true", help="print JSON instead of Markdown")
    arguments = parser.parse_args()
    if why_not():
        print(f"gpu.py: skipped: {why_not()}")
        return
    with tempfile.TemporaryDirectory() as scratch:
        compare(arguments, arguments.keep or Path(scratch))


if __name__ == "__main__":
    run_main(main)
