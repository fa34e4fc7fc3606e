"""Runs the commands that the README and the manual show, a page at a time and in order.

The full-size models are small ones of the same names here. Links between pages are checked too.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from command import DEMO, IMAGES, KILN, ROOT
from decoders import write_decoder
from manual import blocks_of, environment_with_kiln
from tiny_tokenizer import TEXTS, tiny_tokenizer

pytestmark = pytest.mark.release_only

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# These pages show their commands' output, or need an installation, so their own tests run them.
OWN_TESTS = {
    "c-api.md": "test_install.py",
    "one-convolution.md": "test_dumps.py",
    "vectors.md": "test_verilog.py",
    "worked-examples.md": "test_worked_examples.py",
}

# A test cannot start the build or the tests that it is part of. CI has run these or their like by
# now, or scripts/test-packages does.
BUILDS = (
    r"(\w+=\S+ )*(scripts/|cmake (-B|--build|--install) build"
    r"|ctest|build/tests/\w+_test_|\.venv/bin/(pytest|deno))"
)
INSTALLS = r"sudo apt|(\S+/)?pip install|python3 -m venv|export PATH="
# These need PyTorch, other simulators or downloads. Only their options are checked.
NEEDS_MORE = r"\S+/(export|train|accuracy_images|accuracy_text|against_tools)\.py"

# What a command needs beyond Kiln and Python.
NEEDS = {
    "mpirun": lambda: (KILN.parent / "libkiln_mpi.so").exists(),
    "chromium": lambda: shutil.which("chromium"),
    "large_page.py": lambda: shutil.which("chromium"),
    "cuda_code.py": lambda: shutil.which("nvcc") and shutil.which("cuobjdump"),
    "device.xml": lambda: any(Path("/etc/OpenCL/vendors").glob("*.icd")),
    "accuracy.py": lambda: Path("/usr/share/datasets/fashion-mnist").exists(),
}

# The same commands, on less.
SMALLER = {
    "llama-70b --dtype": "llama-70b --layers 4 --dtype",
    "llama-8b --dtype": "llama-8b --layers 1 --dtype",
    "long_chains.py": "long_chains.py --nodes 30 --rounds 1",
    "large_page.py": "large_page.py --kernels 20 -t systolic --rounds 1",
    "onnxruntime.py": "onnxruntime.py --rounds 1 --repeat 1",
    "generation.py": "generation.py --prompt QWERTY --tokens 4 --rounds 1",
    "--rounds 3": "--rounds 1 --layers 1",
    "models/*.onnx": "models/resnet50.onnx",
    "host_kernels 2 avx2": "host_kernels 1 scalar add",
    "--plot docs/validation.svg": "--chip tpu-v6e",
    "h100 times.csv": "simt times.csv",
    "mine.xml times.csv": "mine.xml times.csv --fit dram.sustained",
    "compiler/tile_search": "compiler/tile_search 1 0 simt",
    "batch=1..64:x4 --dim sequence": "batch=1,4 --dim sequence",
    "256KiB..16MiB:x2": "256KiB..16MiB:x64",
    "16..256:+16": "16..32:+16",
    "sweep.py models/resnet50.onnx": "sweep.py models/gpt2.onnx --dim sequence=8",
    "chromium --headless": "chromium --no-sandbox --headless",
    "--precision bf16 --cuda fashion": "-t device.xml --opencl fashion",
}

# Slurm's array of jobs, one after another.
PRELUDE = r"""
sbatch() { for SLURM_ARRAY_TASK_ID in $(seq 0 "${2##*-}"); do eval "$4"; done; }
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
"""

TEXT_MODEL = """<ir_version: 10, opset_import: ["": 17]>
text (float[batch, sequence, 2] x) => (float[batch, sequence, 2] y)
<float[2, 2] w = {1, 2, 3, 4}> { y = MatMul(x, w) }"""


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name in ("resnet18", "resnet50", "mobilenetv2"):
        shutil.copy(DEMO, folder / f"{name}.onnx")
        np.savez(folder / name, image=np.load(IMAGES)[:1])
    for name in ("bert-base", "minilm", "gpt2"):
        onnx.save(onnx.parser.parse_model(TEXT_MODEL), folder / f"{name}.onnx")
        np.savez(folder / name, x=np.ones((1, 8, 2), np.float32))
    for name in ("gpt2-cache", "smollm2-cache"):
        write_decoder(folder / f"{name}.onnx", "--random-weights", f"--vocabulary={len(TEXTS)}")
        (folder / f"{name}.tokenizer.json").write_text(json.dumps(tiny_tokenizer()))
    return folder


def lay_out_a_checkout(models):
    """With the files that the manual leaves to its reader."""
    for name in ("examples", "benchmarks"):
        Path(name).symlink_to(ROOT / name)
    for name, place in {"build": KILN.parent, ".venv": sys.prefix, "models": models}.items():
        Path(name).symlink_to(place)
    for name in ("docs", "prompts"):
        Path(name).mkdir()
    tokens = np.arange(5)[None]
    np.savez("prompts/a", input_ids=tokens, attention_mask=tokens * 0 + 1, position_ids=tokens)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 8, "vocab_size": 99}
    Path("config.json").write_text(json.dumps(sizes | {"num_attention_heads": 4}))
    Path("mine.xml").write_text('<target version="1" name="mine" extends="systolic"/>')
    rows = [f"{size},64,64,bf16,{3 + size / 50}\n" for size in range(8, 200, 24)]
    Path("times.csv").write_text("M,N,K,dtype,latency_us\n" + "".join(rows))


def commands_of(page):
    script = "".join(text for kind, text in blocks_of(page.read_text()) if kind == "sh")
    return script.replace("\\\n", " ").splitlines()


def check_options(command):
    source = (ROOT / re.search(NEEDS_MORE, command)[0]).read_text()
    for option in re.findall(r" (--?[a-z-]+)", re.sub(r'".*?"', "", command)):
        assert f'"{option}"' in source, command


@pytest.mark.parametrize(
    "page", [p for p in PAGES if commands_of(p) and p.name not in OWN_TESTS], ids=lambda p: p.name
)
def test_the_commands_run(page, models):
    script, lacking = [], []
    for command in commands_of(page):
        if re.search(NEEDS_MORE, command):
            check_options(command)
        elif any(word in command and not is_here() for word, is_here in NEEDS.items()):
            lacking.append(command)
        elif not re.match(f"{BUILDS}|{INSTALLS}", command):
            for whole, less in SMALLER.items():
                command = command.replace(whole, less)
            script.append(command)
    lay_out_a_checkout(models)
    words = ["bash", "-exc", PRELUDE + "\n".join(script)]
    done = subprocess.run(words, env=environment_with_kiln(), capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()[-2000:]
    if lacking:
        pytest.skip(f"the rest ran, but this machine cannot run {lacking}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_command_hides_in_another_kind_of_block(page):
    start = r"(build/|scripts/|\.venv|python3? |cmake |kiln \w+ (?!gives))"
    for kind, text in blocks_of(page.read_text()):
        assert kind == "sh" or not re.match(start, text), text


def test_the_pages_with_tests_of_their_own_have_them():
    for page, test in OWN_TESTS.items():
        assert f"docs/{page}" in Path(__file__).with_name(test).read_text()


def anchors_of(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    titles = re.findall(r"^#+ (.*)", prose, flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", PAGES[0].read_text().partition("## Manual")[2]))
    assert listed == {page.name for page in PAGES[1:]}
