"""Fixtures for every test file."""

from pathlib import Path

import pytest

pytest.register_assert_rewrite("command", "devices", "graphs", "pages", "vectors")

from command import DEMO, DEMO_OPTIONS, KILN, succeed  # noqa: E402
from decoders import write_decoder  # noqa: E402


@pytest.fixture(autouse=True)
def work_in_an_empty_directory(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KILN", str(KILN))  # for scripts, to which a relative path is now wrong


@pytest.fixture
def program() -> Path:
    """The demo model, compiled for its eight images."""
    succeed("compile", DEMO, *DEMO_OPTIONS, "-o", "demo.kiln")
    return Path("demo.kiln")


@pytest.fixture(scope="session")
def decoder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return write_decoder(tmp_path_factory.mktemp("decoder") / "tiny.onnx", "--random-weights")
