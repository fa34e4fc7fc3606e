"""examples/api/generate.c with its tokenizer, and the benchmark that runs it."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import onnx
import pytest

from command import FAMILIES, KILN, ROOT, Word, succeed
from decoders import open_session, whole_logits, write_decoder
from tiny_tokenizer import TEXTS, tiny_tokenizer

GENERATE = KILN.parent / "tests/generate"
ROOM = 48
DIMS = ["--dim", "batch=1", "--dim", f"past=0..{ROOM - 1}"]
PROMPT = "the kiln's door"


def compile_model(model: Path, *options: str, target: str = "systolic") -> Path:
    program = model.with_name(f"{model.stem}.kiln")
    succeed("compile", model, "-t", target, *DIMS, *options, "-o", program)
    return program


@pytest.fixture(scope="module")
def model(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("generate") / "tiny.onnx"
    return write_decoder(path, "--random-weights", f"--vocabulary={len(TEXTS)}")


@pytest.fixture(scope="module")
def decoder(model: Path) -> Path:
    return compile_model(model)


@pytest.fixture(autouse=True)
def write_the_tokenizer(work_in_an_empty_directory: None) -> None:
    write_tokenizer(tiny_tokenizer())


def write_tokenizer(tokenizer: Any) -> None:
    Path("tiny.tokenizer.json").write_text(json.dumps(tokenizer))


def run(program: Path, *words: Word | bytes, status: int = 0) -> bytes:
    """Returns the standard output, or the messages if it is to fail."""
    command = [GENERATE, program, "tiny.tokenizer.json", *words]
    done = subprocess.run(command, capture_output=True, timeout=300, check=False)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def generate(program: Path, prompt: str, count: int, *options: str) -> Any:
    return json.loads(run(program, prompt, str(count), "--json", "--threads=1", *options))


def greedy_tokens(model: Path, prompt: list[int], count: int) -> list[int]:
    """ONNX Runtime's, without the cache."""
    session, text = open_session(model), list(prompt)
    for _ in range(count):
        text.append(int(whole_logits(session, [text])[0, -1].argmax()))
    return text[len(prompt) :]


# The tokens are those that the library `tokenizers` 0.23.3 gives with the same file.
@pytest.mark.parametrize(
    ("like", "text", "tokens"),
    [
        ("gpt2", "the the!! th", [116, 256, 259, 269, 257, 104]),
        ("gpt2", "aaaaa aaa", [260, 261, 32, 261]),
        ("gpt2", "it's IT'S", [105, 116, 263, 32, 73, 84, 39, 83]),
        ("gpt2", "a12 12\u06633", [97, 266, 267, 275, 51]),
        ("gpt2", "a   the\n\n\nt  ", [97, 262, 259, 270, 10, 116, 262]),
        ("gpt2", "café 日本🙂", [99, 97, 274, 32, 230, 151, 279, 156, 172, 240, 159, 153, 130]),
        ("gpt2", "!\u180e!\xa0!\x85", [277, 160, 142, 33, 194, 160, 33, 194, 133]),
        ("gpt2", "a<|end|>!<|end|><|en", [97, 281, 280, 271, 101, 110]),
        ("gpt2", "café<|end|>é<|café au lait", [99, 97, 274, 280, 282, 283]),
        ("smollm2", "a12  12\u0663 the", [97, 49, 50, 262, 49, 50, 275, 259]),
        ("smollm2", "the  ½<|end|>", [116, 256, 262, 194, 189, 280]),
    ],
)
def test_a_prompt_gets_the_librarys_tokens(
    decoder: Path, like: str, text: str, tokens: list[int]
) -> None:
    write_tokenizer(tiny_tokenizer(like))
    assert generate(decoder, text, 0) == {"prompt_tokens": tokens, "tokens": []}


@pytest.mark.parametrize("family", FAMILIES)
def test_it_generates_onnx_runtimes_tokens(model: Path, family: str) -> None:
    Path("tiny.onnx").symlink_to(model)
    program = compile_model(Path("tiny.onnx"), target=family)
    result = generate(program, PROMPT, 20, "--no-stop", "--repeat=2")
    assert result["tokens"] == greedy_tokens(model, result["prompt_tokens"], 20)
    assert len(set(result["tokens"])) > 10
    assert min(result["first_token_seconds"], result["seconds_per_token"]) > 0


@pytest.mark.parametrize("family", FAMILIES)
def test_several_chips_generate_the_same_tokens(model: Path, family: str) -> None:
    Path("tiny.onnx").symlink_to(model)
    chips = ["--chips", "4", "--parallel", "tensor,pipeline"]
    program = compile_model(Path("tiny.onnx"), *chips, target=family)
    result = generate(program, PROMPT, 8, "--no-stop", "--repeat=2")
    assert result["tokens"] == greedy_tokens(model, result["prompt_tokens"], 8)


@pytest.mark.parametrize("length", [1, 4, 9, 11])
def test_a_long_prompt_is_fed_in_pieces(model: Path, length: int) -> None:
    Path("tiny.onnx").symlink_to(model)
    program = compile_model(Path("tiny.onnx"), "--dim", "sequence=1..4")
    prompt = "QWERTYUIOPA"[:length]
    expected = greedy_tokens(model, list(prompt.encode()), 6)
    assert generate(program, prompt, 6, "--no-stop")["tokens"] == expected


def test_inputs_are_found_by_name(model: Path) -> None:
    reordered = onnx.load(model)
    reordered.graph.input.sort(key=lambda value: value.name, reverse=True)
    onnx.save(reordered, "reordered.onnx")
    result = generate(compile_model(Path("reordered.onnx")), PROMPT, 6, "--no-stop")
    assert result["tokens"] == greedy_tokens(model, result["prompt_tokens"], 6)


@pytest.mark.parametrize("dtype", ["bf16", "f16"])
def test_narrow_logits_give_a_likely_token(model: Path, dtype: str) -> None:
    options = ["--random-weights", f"--vocabulary={len(TEXTS)}", f"--dtype={dtype}"]
    result = generate(compile_model(write_decoder("narrow.onnx", *options)), PROMPT, 8, "--no-stop")
    text = result["prompt_tokens"] + result["tokens"]
    logits = whole_logits(open_session(model), [text])[0, -9:-1]
    assert (logits.max(axis=1) - logits[range(8), result["tokens"]] < 0.2).all()


def test_text_is_the_bytes_of_the_tokens(decoder: Path) -> None:
    tokens = generate(decoder, PROMPT, 30, "--no-stop")["tokens"]
    assert min(tokens) <= ord(" ") and max(tokens) > 255
    text = b"".join(TEXTS[token] for token in tokens)
    assert run(decoder, PROMPT, "30", "--no-stop", "--repeat=2") == text + b"\n"


def test_a_special_token_ends_the_text(decoder: Path) -> None:
    tokens = generate(decoder, "Q", 5, "--no-stop")["tokens"]
    tokenizer = tiny_tokenizer()
    tokenizer["added_tokens"] = [{"id": tokens[3], "content": "<stop>", "special": True}]
    write_tokenizer(tokenizer)
    assert generate(decoder, "Q", 5)["tokens"] == tokens[:4]
    assert run(decoder, "Q", "5") == b"".join(TEXTS[token] for token in tokens[:3]) + b"\n"
    assert b"<stop>" in run(decoder, "Q", "5", "--no-stop")


def test_a_full_cache_is_an_error(decoder: Path) -> None:
    assert len(generate(decoder, "Q", ROOM, "--no-stop")["tokens"]) == ROOM
    assert run(decoder, "Q", "1000", "--no-stop", status=1).startswith(b"generate: ")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 2, b"usage: generate"),
        (["a", "many"], 2, b"found 'many'"),
        (["a", "--threads=0"], 2, b"a number from 1"),
        (["a", "--fast"], 2, b"usage: generate"),
        ([""], 1, b"the prompt is empty"),
        ([b"caf\xe9"], 1, b"cannot read the prompt: UTF-8 error"),
    ],
)
def test_bad_arguments_are_refused(
    decoder: Path, words: list[Any], status: int, message: bytes
) -> None:
    assert message in run(decoder, *words, status=status)


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        (None, {"model": []}, b'expected a BPE "model"'),
        (None, {"normalizer": {"type": "NFC"}}, b'it sets "normalizer"'),
        (None, {"post_processor": {"type": "TemplateProcessing"}}, b'"post_processor" is not'),
        (None, {"added_tokens": [{"id": 1}]}, b'added token 0 has no "content"'),
        (None, {"added_tokens": [{"id": 1, "content": "a", "lstrip": True}]}, b'sets "lstrip"'),
        (None, {"added_tokens": [{"id": 999, "content": "kiln"}]}, b"the model knows only 284"),
        ("pre_tokenizer", {"type": "Metaspace"}, b'"pre_tokenizer" is not ByteLevel'),
        ("pre_tokenizer", {"add_prefix_space": True}, b'it sets "add_prefix_space"'),
        ("model", {"byte_fallback": True}, b'it sets "byte_fallback"'),
        ("model", {"vocab": {"a": -1}}, b"a token's number is not"),
        ("model", {"vocab": {"a": 2**40}}, b"a token's number is not"),
        ("model", {"merges": ["h e", "x y"]}, b"merge 1 does not join"),
        ("model", {"merges": [["h"]]}, b"merge 0 does not join"),
    ],
)
def test_a_tokenizer_that_would_be_misread_is_refused(
    decoder: Path, part: str | None, change: dict[str, Any], message: bytes
) -> None:
    tokenizer = tiny_tokenizer()
    (tokenizer[part] if part else tokenizer).update(change)
    write_tokenizer(tokenizer)
    assert message in run(decoder, PROMPT, status=1)


def test_wrong_files_are_refused(program: Path) -> None:
    assert b"demo.kiln has no entry 'decode'" in run(program, PROMPT, status=1)
    assert b"absent.kiln" in run(Path("absent.kiln"), PROMPT, status=1)
    Path("tiny.tokenizer.json").write_text('{\n"model": ')
    assert b"tiny.tokenizer.json: line 2: " in run(program, PROMPT, status=1)


@pytest.mark.release_only
def test_the_benchmark_compares_tokens_and_times(model: Path) -> None:
    Path("tiny.onnx").symlink_to(model)
    command = [sys.executable, ROOT / "benchmarks/generation.py", "tiny.onnx", "-t", "systolic"]
    command += ["--prompt=QWERTY", "--tokens=8", f"--cache={ROOM}", "--rounds=1", "--threads=1"]
    (result,) = json.loads(subprocess.check_output([*command, "--json"]))["results"]
    ours, theirs = result["kiln"], result["onnxruntime"]
    assert ours["tokens"] == theirs["tokens"] == greedy_tokens(model, list(b"QWERTY"), 8)
    assert result["ratio"] == ours["seconds_per_token"] / theirs["seconds_per_token"]
    assert " 8 of 8 |" in subprocess.check_output(command, text=True)
