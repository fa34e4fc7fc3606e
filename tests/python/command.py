"""Calls the `kiln` command as a user would. KILN names the binary; the default is build/kiln."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
KILN = Path(os.environ.get("KILN", ROOT / "build/kiln")).resolve()

DEMO = ROOT / "examples/fashion-mnist/model.onnx"
IMAGES = DEMO.with_name("images.npy")
FAMILIES = ["systolic", "simt", "wafer"]
TARGET = ["-t", "systolic"]
DEMO_OPTIONS = [*TARGET, "--dim", "batch=8"]

Word = str | Path
Done = subprocess.CompletedProcess[str]


def attempt(*words: Word, **options: Any) -> Done:
    """Whatever the input, there is no crash, and nothing is printed that a terminal would obey."""
    done = subprocess.run([KILN, *words], capture_output=True, timeout=300, check=False, **options)
    output, messages = done.stdout.decode(), done.stderr.decode()
    assert done.returncode in (0, 1, 2), messages
    assert not re.search("Sanitizer|runtime error", messages), messages
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", output + messages)
    return subprocess.CompletedProcess(done.args, done.returncode, output, messages)


def succeed(*words: Word, **options: Any) -> str:
    """Returns the standard output."""
    done = attempt(*words, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def report(*words: Word, **options: Any) -> Any:
    return json.loads(succeed(*words, "--json", **options))


def refusal(*words: Word, status: int = 1, **options: Any) -> str:
    """Returns the message, which must be the same with and without --json."""
    plain, in_json = attempt(*words, **options), attempt(*words, "--json", **options)
    assert (plain.returncode, in_json.returncode) == (status, status), plain.stderr
    error = json.loads(in_json.stdout)["error"]
    assert (error["kind"] == "usage") == (status == 2)
    assert error["kind"] != "internal"
    assert f"kiln: error: {error['message']}\n" in plain.stderr
    return str(error["message"])


def keys_of(value: Any) -> set[str]:
    """Those of a JSON report, but for those that are data: types and the attributes of a target."""
    if isinstance(value, list):
        return set().union(*map(keys_of, value))
    if not isinstance(value, dict):
        return set()
    data = {"attributes", "macs_by_type", "peak_macs_per_second", "ridge_operations_per_byte"}
    data |= {"dims", "peaks"}
    return {*value} | keys_of([value[key] for key in value.keys() - data])
