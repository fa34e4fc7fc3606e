"""Checked runs of one program at several lengths, and from one state to the next."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx

from command import Word, report, succeed
from graphs import Array, Tensors, assert_close, onnx_runtime
from texts import MODEL

PROGRAM = "model.kiln"


def run_program(feeds: Tensors, *options: Word) -> list[Array]:
    np.savez("given.npz", **feeds)
    done = report("run", PROGRAM, "-i", "given.npz", "-o", "out", "--check", *options)
    return [np.load(output["file"]) for output in done["outputs"]]


def check_lengths(options: list[Word], *cases: Tensors) -> None:
    succeed("compile", MODEL, *options, "-o", PROGRAM)
    for feeds in cases:
        assert_close(run_program(feeds), onnx_runtime(onnx.load(MODEL), feeds))


def step(feeds: dict[str, Any], *options: Word) -> list[Word]:
    """The words of a run that goes on from the last, if there was one."""
    np.savez("given.npz", **{k: v for k, v in feeds.items() if not k.startswith("past")})
    earlier = ["--state-in", "state.npz"] if Path("state.npz").exists() else []
    files = ["-i", "given.npz", "-o", "out", "--state-out", "state.npz"]
    return ["run", PROGRAM, *files, *earlier, "--check", *options]
