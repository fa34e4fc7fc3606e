"""Runs a SIMT program on the host, on OpenCL, and as exported CUDA on a GPU or in an emulation."""

import functools
import os
import shutil
import subprocess
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pytest

from command import ROOT, Word, attempt, succeed
from graphs import Array, Tensors

PROGRAM = Path("program.kiln")
EMULATION = ROOT / "tests/python/cuda_on_cpu"
DEVICES = [
    pytest.param("opencl", marks=pytest.mark.release_only),
    pytest.param("emulated", marks=pytest.mark.release_only),
    pytest.param("gpu", marks=[pytest.mark.release_only, pytest.mark.gpu]),
]
# An OpenCL driver keeps its compiler's memory to the end.
LEAKY = os.environ | {"ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":detect_leaks=0"}


def call(*words: Word, status: int = 0) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(words, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@functools.cache
def why_absent(device: str) -> str:
    if device == "opencl":
        is_found = attempt("targets", "--detect", env=LEAKY).returncode == 0
        return "" if is_found else "no OpenCL platform is installed"
    if device == "emulated":
        return "" if shutil.which("g++") else "g++ is missing"
    if not shutil.which("nvcc"):
        return "nvcc is missing"
    if device == "nvcc":
        return ""
    has_gpu = shutil.which("nvidia-smi") and "GPU" in subprocess.getoutput("nvidia-smi -L")
    return "" if has_gpu else "there is no NVIDIA GPU"


def need(device: str) -> None:
    if why_absent(device):
        pytest.skip(why_absent(device))


def build_with_cmake(folder: Path, *options: str) -> Path:
    """Any warning fails. Returns the driver."""
    flags = ["-DCMAKE_C_FLAGS=-Wall -Wextra -Werror", *options]
    call("cmake", "-S", folder, "-B", folder / "build", *flags)
    done = call("cmake", "--build", folder / "build", "--parallel", "2")
    assert "warning" not in done.stdout + done.stderr, done.stdout + done.stderr
    return folder / "build/run_model"


def build_emulation(folder: Path) -> Path:
    shutil.copy(EMULATION / "ptx.cuh", folder)
    flags = ["-I", folder, "-ffp-contract=off", "-fsanitize=alignment", "-fno-sanitize-recover"]
    kernels = ["-x", "c++", *folder.glob("*.cu"), EMULATION / "device.cpp"]
    sources = [
        "-x",
        "c",
        *(folder / f"{x}.c" for x in ("main", "npy", "model", "lengths", "program")),
    ]
    header = f'#include "{EMULATION}/cuda.h"\n'
    (folder / "dialect.cuh").write_text(header + (folder / "dialect.cuh").read_text())
    call("gcc", *flags, *kernels, *sources, "-lstdc++", "-lm", "-o", folder / "run_model")
    return folder / "run_model"


def build(device: str, main: Path | None = None) -> Path:
    """Exports PROGRAM, and returns its driver, or a program with that `main` in its place."""
    need(device)
    folder = Path(mkdtemp(dir=".")).resolve()
    succeed("export", PROGRAM, "--opencl" if device == "opencl" else "--cuda", folder)
    if main:
        shutil.copy(main, folder / "main.c")
    if device == "emulated":
        return build_emulation(folder)
    options = ["-DCMAKE_CUDA_ARCHITECTURES=native"] if device == "gpu" else []
    return build_with_cmake(folder, *options)


def input_words(inputs: Tensors) -> list[str]:
    folder = Path(mkdtemp(dir="."))
    for index, value in enumerate(inputs.values()):
        np.save(folder / f"{index}.npy", value)
    return [word for i, name in enumerate(inputs) for word in ("-i", f"{name}={folder}/{i}.npy")]


def load_outputs(folder: Word) -> list[Array]:
    count = len(list(Path(folder).glob("output_*.npy")))
    return [np.load(f"{folder}/output_{index}.npy") for index in range(count)]


def run_on(device: str, *cases: Tensors) -> list[list[Array]]:
    """The outputs of PROGRAM for each set of inputs."""
    if device != "host":
        need(device)
    driver = build(device) if device in ("emulated", "gpu") else None
    results = []
    for inputs in cases:
        words = [*input_words(inputs), "-o", mkdtemp(dir=".")]
        if driver:
            call(driver, *words)
        else:
            done = attempt("run", PROGRAM, *words, "--device", device, env=LEAKY)
            if "bytes of local memory" in done.stderr:
                pytest.skip(done.stderr)
            assert done.returncode == 0, done.stderr
        results.append(load_outputs(words[-1]))
    return results
