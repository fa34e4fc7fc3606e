"""Each command's help, results and exit status."""

import json
import os
import pty
import re
import select
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from command import (
    DEMO,
    DEMO_OPTIONS,
    IMAGES,
    KILN,
    ROOT,
    TARGET,
    attempt,
    keys_of,
    refusal,
    report,
    succeed,
)
from graphs import assert_close, load_tensor, onnx_runtime
from networks import Builder

MANUAL = (ROOT / "docs/commands.md").read_text()
MATMUL = ROOT / "examples/assembly/matmul.kasm"

# One use of each command, in a directory that holds demo.kiln and ir/.
USES = {
    "compile": [DEMO, *DEMO_OPTIONS],
    "run": ["demo.kiln", "-i", IMAGES],
    "verify": [DEMO, *DEMO_OPTIONS],
    "profile": ["demo.kiln"],
    "sweep": [DEMO, *TARGET, "--dim", "batch=1,2"],
    "inspect": [DEMO],
    "opt": ["ir/00-import.kir", "--passes", "simplify"],
    "asm": [MATMUL],
    "disasm": ["demo.kiln"],
    "targets": [],
    "export": ["demo.kiln", "--vectors", "out", "-i", IMAGES, "--writes", "none"],
}


def test_the_overview_lists_every_command() -> None:
    assert re.findall(r"^  (\w+)", succeed("--help"), re.MULTILINE) == list(USES)
    assert succeed("--version") == f"kiln {report('--version')['version']}\n"
    bare = attempt()
    assert (bare.returncode, bare.stdout, bare.stderr) == (2, "", succeed("--help"))


@pytest.mark.parametrize("name", USES)
def test_help_lists_options_that_the_manual_has(name: str) -> None:
    text = succeed(name, "--help")
    assert text.startswith(f"usage: kiln {name} ")
    assert text == succeed("help", name) == succeed(name, "-h") == report(name, "--help")["help"]
    options = set(re.findall(r"--[a-z-]+", text))
    assert {"--json", "--help"} <= options <= set(re.findall(r"--[a-z-]+", MANUAL))


@pytest.mark.parametrize("name", USES)
def test_results_come_as_text_or_as_json_that_the_manual_describes(name: str) -> None:
    succeed("compile", DEMO, *DEMO_OPTIONS, "--dump-ir", "ir", "-o", "demo.kiln")
    assert succeed(name, *USES[name]).endswith("\n")
    keys = keys_of(report(name, *USES[name]))
    assert keys and keys <= set(re.findall(r"`(\w+)`", MANUAL))


@pytest.mark.parametrize("name", USES)
def test_exit_statuses(name: str) -> None:
    assert "did you mean --json?" in refusal(name, *USES[name], "--jsno", status=2)
    target = TARGET if name in ("compile", "verify") else []
    target = ["--cuda", "out"] if name == "export" else target
    assert "absent" in refusal(name, "absent.xml" if name == "targets" else "absent", *target)
    if name not in ("targets", "sweep"):
        assert "second" in refusal(name, "a", "b", status=2)
    if name != "targets":
        assert f"kiln {name} --help" in refusal(name, status=2)


@pytest.mark.parametrize(
    ("words", "part"),
    [
        ("compil MODEL", "did you mean compile?"),
        ("compile MODEL", "needs a target, such as -t "),
        ("compile MODEL -target systolic", "did you mean --target?"),
        ("compile MODEL -t systolic -O3", "0 to 2"),
        ("compile MODEL -t systolic --dim batch", "--dim batch=1"),
        ("compile MODEL -t systolic --dim batch=-1", "whole number"),
        ("compile MODEL -t systolic --dim batch=99999999999999999999", "whole number"),
        ("compile MODEL -t systolic --shape image=8by8", "1x3x224x224"),
        ("compile MODEL -t systolic --const a.npy", "the input's name"),
        ("compile MODEL -t systolic --disable tile", "tile-search"),
        ("disasm demo.kiln -o ./demo.kiln", "would overwrite"),
        ("compile MODEL -t demo.kiln -o demo.kiln", "would overwrite"),
        ("compile MODEL -t systolic --const a=demo.kiln -o demo.kiln", "would overwrite"),
        ("run demo.kiln --csv", "has no option --csv"),
        ("compile a.kasm", "`kiln asm` makes a program"),
        ("inspect a.kir", "takes an ONNX model or a program"),
        ("run demo.kiln -t systolic", "already compiled"),
        ("run demo.kiln --threads 0", "from 1 to"),
        ("run demo.kiln --repeat x", "from 1 to"),
        ("run demo.kiln --output-format csv", "npy or pb"),
        ("run demo.kiln --check=yes", "takes no value"),
        ("verify demo.kiln", "needs the model"),
        ("targets --set matrix.rows=8", "needs a target"),
        ("targets --schema simt", "the same for every target"),
    ],
)
def test_bad_usage(words: str, part: str, program: Path) -> None:
    assert part in refusal(*(DEMO if word == "MODEL" else word for word in words.split()), status=2)


def test_inspect_describes_the_model() -> None:
    graph, summary = onnx.load(DEMO).graph, report("inspect", DEMO)
    assert summary["inputs"] == [{"name": "image", "type": "f32", "shape": ["batch", 1, 28, 28]}]
    assert summary["unbound_dims"] == ["batch"]
    assert summary["parameter_count"] == sum(np.prod(weight.dims) for weight in graph.initializer)
    operators = [use["name"] for use in summary["operators"] for _ in range(use["count"])]
    assert operators == sorted(node.op_type for node in graph.node)


def test_compile_and_inspect_agree_on_the_program() -> None:
    written = report("compile", DEMO, *DEMO_OPTIONS)
    assert written.pop("file") == "model.kiln"
    assert written["entries"][0]["outputs"] == [{"name": "logits", "type": "f32", "shape": [8, 10]}]
    assert report("inspect", "model.kiln") == written | {"kind": "program"}


def test_run_writes_or_summarises_its_outputs(program: Path) -> None:
    succeed("run", program, "-i", IMAGES, "-o", "a/b")
    succeed("run", program, "-i", IMAGES, "-o", "a/b", "--output-format", "pb")
    logits = np.load("a/b/output_0.npy")
    assert_close([logits], onnx_runtime(onnx.load(DEMO), {"image": np.load(IMAGES)}))
    np.testing.assert_array_equal(load_tensor(Path("a/b/output_0.pb")), logits)
    result = report("run", program, "-i", IMAGES, "--repeat", "3", "--threads", "3")
    assert (len(result["run_seconds"]), result["threads"]) == (3, 3)
    figures = [result["outputs"][0][key] for key in ("min", "max", "mean")]
    assert figures == pytest.approx([logits.min(), logits.max(), logits.mean()], rel=1e-5)


def test_random_inputs_follow_the_seed(program: Path) -> None:
    seeds = ["0", "0", "1"]
    a, b, c = (report("run", program, "--random-inputs", "--seed", s)["outputs"] for s in seeds)
    assert a == b != c


def test_profile_adds_up(program: Path) -> None:
    profile = report("profile", program)
    assert profile == report("profile", DEMO, *DEMO_OPTIONS)
    assert profile["seconds"] == pytest.approx(profile["cycles"] / 1e9)
    assert profile["mfu"] == pytest.approx(profile["macs"] / profile["cycles"] / (128 * 128 / 4))
    for counter in ("cycles", "dram_bytes", "matrix_busy_cycles"):
        assert sum(kernel[counter] for kernel in profile["kernels"]) == profile[counter]
    named = {node for kernel in profile["kernels"] for node in kernel["nodes"]}
    assert named >= {node.name for node in onnx.load(DEMO).graph.node if node.op_type != "Flatten"}
    assert f"{profile['cycles']:,} cycles" in succeed("profile", program, "--all")


def test_a_printed_target_is_the_same_machine() -> None:
    settings = ["--set", "scratchpad.size=2MiB", "--set", "matrix.format[i8].rate=2"]
    Path("chip.xml").write_text(succeed("targets", "systolic", *settings))
    (target,) = report("targets", "chip.xml")["targets"]
    assert target == report("targets", "systolic", *settings)["targets"][0]
    assert target["attributes"]["scratchpad.size"] == 2 << 20
    assert target["peak_macs_per_second"]["i8"] == 2 * 128 * 128 * 1e9


def test_check_catches_a_removed_wait() -> None:
    a, b = np.arange(128, dtype=np.float32).reshape(16, 8), np.tri(8, dtype=np.float32)
    np.savez("in.npz", a=a, b=b)
    succeed("asm", MATMUL)
    succeed("run", "matmul.kiln", "-i", "in.npz", "--check", "-o", ".")
    np.testing.assert_array_equal(np.load("output_0.npy"), a @ b)
    Path("racy.kasm").write_text(re.sub(r"wait +matrix, a_full, 1", "", MATMUL.read_text()))
    succeed("asm", "racy.kasm")
    assert "race" in refusal("run", "racy.kiln", "-i", "in.npz", "--check")


def test_verify_fails_when_rounding_changes_the_answer() -> None:
    """Large products all but cancel, so that the result is mostly rounding error."""
    b = Builder()
    x = b.input("x", 1e6 + b.normal(1, 2, 4, 4))
    network = b.finish(b.op("Conv", x, np.array([1.3, -1.3], np.float32).reshape(1, 2, 1, 1)))
    onnx.save(network.model, "a.onnx")
    np.savez("a.npz", **network.inputs)
    done = attempt("verify", "a.onnx", *TARGET, "-i", "a.npz", "--json")
    assert (done.returncode, json.loads(done.stdout)["matches"]) == (1, False)


def read_until(terminal: int, wanted: bytes) -> bytes:
    seen = b""
    while wanted not in seen:
        assert select.select([terminal], [], [], 120)[0], seen
        seen += os.read(terminal, 4096)
    return seen


def test_a_terminal_shows_progress_and_is_left_clean() -> None:
    """The model comes through a pipe, so that importing takes as long as the test likes."""
    terminal, device = pty.openpty()
    with subprocess.Popen(
        [KILN, "compile", "/dev/stdin", *DEMO_OPTIONS, "-o", "a.kiln", "--json"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=device,
        env=os.environ | {"TERM": "xterm"},
    ) as process:
        seen = read_until(terminal, b"import")
        output, _ = process.communicate(DEMO.read_bytes())
    os.write(device, b"END")
    assert (seen + read_until(terminal, b"END")).endswith(b"\r\x1b[KEND")
    assert json.loads(output)["file"] == "a.kiln"
    os.close(device)
    os.close(terminal)


def test_tensors_in_the_sram_take_no_dram():
    options = [*TARGET, "--dim=batch=64", "--set=scratchpad.size=16KiB"]
    without = report("compile", DEMO, *options, "-o", "p.kiln")
    options += ["--set=sram.size=64MiB", "--set=sram.bandwidth=5TB/s"]
    ports = 64 * (28 * 28 + 10) * 4
    dram = without["constant_bytes"] + 2 * ports
    assert without["working_sram_bytes"] == 0
    assert without["constant_bytes"] + without["working_bytes"] > dram
    options += [f"--set=dram.size={dram}B", "-o", "p.kiln"]
    summary = report("compile", DEMO, *options)
    assert summary["working_bytes"] == pytest.approx(ports, abs=128)
    assert summary["working_sram_bytes"] > dram
    assert "\nsram        " in succeed("inspect", "p.kiln")
    succeed("disasm", "p.kiln", "-o", "p.kasm")
    assert report("asm", "p.kasm", "-o", "q.kiln")["working_bytes"] == summary["working_bytes"]
