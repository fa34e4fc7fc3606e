"""The benchmarks and the project's own scripts."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from command import DEMO, DEMO_OPTIONS, IMAGES, ROOT, report

pytestmark = pytest.mark.release_only


def benchmark(script: str, *options: str) -> str:
    shutil.copy(DEMO, "demo.onnx")
    np.savez("demo.npz", image=np.load(IMAGES))
    command = [sys.executable, ROOT / "benchmarks" / script, "demo.onnx", *options]
    return subprocess.check_output(command, text=True)


def test_the_benchmark_against_onnx_runtime_measures_both() -> None:
    output = benchmark("against_onnxruntime.py", "--rounds", "1", "--repeat", "1", "--json")
    (result,) = json.loads(output)["models"]
    assert min(*result["kiln"].values(), *result["onnxruntime"].values()) > 0


def test_the_optimisation_benchmark_quotes_the_profile() -> None:
    assert f" {report('profile', DEMO, *DEMO_OPTIONS)['cycles']:,} " in benchmark("optimisation.py")


def test_the_mesh_benchmark_quotes_the_profile() -> None:
    whole = report("profile", DEMO, *DEMO_OPTIONS, "-t", "wafer")
    assert f" {whole['cycles']:,} / {whole['interval_cycles']:,} |" in benchmark("mesh_sizes.py")


def test_the_chip_benchmark_takes_a_precision_that_each_has() -> None:
    rows = json.loads(benchmark("chips.py", "-t", "v100", "-t", "eyeriss", "--json"))["demo"]
    assert (rows["v100"]["precision"], rows["eyeriss"]["precision"]) == ("f16", "int16")
    own = report("profile", DEMO, *DEMO_OPTIONS, "-t", "v100", "--precision", "f16")
    assert rows["v100"]["seconds"] == own["seconds"]
    assert f" {own['seconds'] * 1e3:.3g} |" in benchmark("chips.py", "-t", "v100")


def test_the_pass_benchmark_disables_each_in_turn() -> None:
    cycles = json.loads(benchmark("passes.py", "--check", "--json"))["cycles"]["demo"]
    options = [*DEMO_OPTIONS, "--precision", "bf16"]
    assert {"recognise", "overlap", "keep-on-chip"} < cycles.keys()
    assert cycles["(none)"] == report("profile", DEMO, *options)["cycles"]
    assert cycles["fuse"] == report("profile", DEMO, *options, "--disable", "fuse")["cycles"]


def test_the_doubling_benchmark_passes_through_the_target() -> None:
    sweeps = json.loads(benchmark("doubling.py", "--precision", "f32", "--json"))["cycles"]["demo"]
    own = report("profile", DEMO, *DEMO_OPTIONS)["cycles"]
    assert sweeps["scratchpad.size"][2] == sweeps["dram.bandwidth"][2] == own
    assert sweeps["dram.bandwidth"][0] > own


def test_the_doubling_benchmark_doubles_the_links_of_a_wafer() -> None:
    Path("small.xml").write_text(
        '<target version="1" name="small" extends="wafer"><mesh rows="24" cols="24"/></target>'
    )
    options = ["-t", "small.xml", "--precision", "f32"]
    figures = json.loads(benchmark("doubling.py", *options, "--json"))
    own = report("profile", DEMO, *DEMO_OPTIONS, *options)
    for key in ("cycles", "interval_cycles"):
        links = figures[key]["demo"]["mesh.link"]
        assert links[0] > links[2] == own[key]


def test_the_chain_benchmark_measures_both_lengths() -> None:
    command = [sys.executable, ROOT / "benchmarks/long_chains.py", "--nodes", "30", "--rounds", "1"]
    result = json.loads(subprocess.check_output([*command, "--json"]))
    assert result["nodes"] == [30, 300]
    for chain in result["chains"].values():
        assert [figure > 0 for figure in chain["seconds"] + chain["peak_bytes"]] == [True] * 4


def check_includes(path: str, line: str) -> subprocess.CompletedProcess[str]:
    file = Path("a tree", path)
    file.parent.mkdir(parents=True)
    file.write_text(f"#include <sys/stat.h>\n{line}\n")
    command = [ROOT / "scripts/check-includes", "a tree"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("support/a.c", '#include "ir/graph.h"'),
        ("ir/a.h", '#include "targets/target.h"'),
        ("passes/a.c", '#include "runtime/timing.h"'),
        ("runtime/host/a.c", '  #  include <ir/graph.h> // "support/base.h"'),
        ("runtime/a.c", '#include "support/../ir/graph.h"'),
        ("compiler/a.c", '#include "cli/report.h"'),
        ("cli/a.c", '#include "tests/unit/testing.h"'),
        ("include/kiln/a.h", '#include "support/base.h"'),
        ("examples/api/a.c", '#include "runtime/api.h"'),
        ("compiler/a.c", '#include "onnx.pb-c.h"'),
        ("compiler/a.c", '#include "compiler/onnx/model.h"'),
        ("support/a.c", "#include <protobuf-c/protobuf-c.h>"),
        ("targets/target.c", "#include <libxml/parser.h>"),
    ],
)
def test_a_wrong_include_is_caught(path: str, line: str) -> None:
    done = check_includes(path, line)
    assert done.returncode != 0 and done.stdout.startswith(f"{path}:2: ")


def test_a_new_directory_must_be_given_its_place() -> None:
    assert check_includes("extras/a.c", "").returncode != 0


def test_a_right_include_passes() -> None:
    assert check_includes("runtime/host/a.c", '#include "targets/isa.h"').returncode == 0


def provide(needs: str, **programs: str) -> subprocess.CompletedProcess[str]:
    """Calls the scripts' set-up with a PATH that has only awk, env and these stand-ins."""
    folder = Path("bin").resolve()
    folder.mkdir()
    for name in ["awk", "env"]:
        (folder / name).symlink_to(str(shutil.which(name)))
    for name, body in programs.items():
        program = folder / name.replace("_", "-")
        program.write_text(f"#!/bin/sh\n{body}\n")
        program.chmod(0o755)
    command = ["/bin/sh", "-c", '. "$0" && provide "$1"', ROOT / "scripts/setup.sh", needs]
    environment = os.environ | {"PATH": str(folder), "JOBS": "1"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


NEEDS = "mawk program awk\nclay-dev file installed"
DEBIAN = {
    "dpkg": "",
    "sudo": 'echo sudo; "$@"',
    "apt_get": 'echo "$DEBIAN_FRONTEND $*"; case $* in *install*) : >installed ;; esac',
}


@pytest.mark.parametrize(("user", "sudos"), [(0, 0), (1000, 2)])
def test_only_what_is_missing_is_installed(user: int, sudos: int) -> None:
    done = provide(NEEDS, id=f"echo {user}", **DEBIAN)
    update, install = (line for line in done.stdout.splitlines() if "noninteractive" in line)
    assert update.endswith(" update") and install.endswith("-y --no-install-recommends clay-dev")
    assert (done.returncode, done.stdout.count("sudo")) == (0, sudos)


def test_nothing_is_installed_if_nothing_is_missing() -> None:
    Path("installed").touch()
    done = provide(NEEDS, id="echo 1000", **DEBIAN)
    assert (done.returncode, done.stdout) == (0, "")


def test_another_system_gets_a_list() -> None:
    done = provide(NEEDS)
    assert done.returncode == 1 and "clay-dev" in done.stderr and "mawk" not in done.stderr


def test_the_scaling_benchmark_grows_the_batch_and_the_layers() -> None:
    results = json.loads(benchmark("scaling.py", "--layers", "1", "--rounds", "1", "--json"))
    assert list(results) == ["demo, batch", "decoder, layers"]
    assert results["decoder, layers"]["run"]["memory"] > 2  # it holds ten times the weights
