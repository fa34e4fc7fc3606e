"""Generate text greedily with Kiln and with ONNX Runtime, and compare the tokens and the times.

Kiln runs through examples/api/generate.c, from one program for each target. Each runtime generates
twice in a round and is timed on the second turn. They take turns, and each time is the median over
the rounds. The exit status is 1 if any token differs.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import mean, median
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

from against_onnxruntime import cpu_name
from common import (
    BenchmarkError,
    Command,
    kiln_command,
    markdown_table,
    positive_integer,
    run_json,
    run_main,
)

FAMILIES = ["systolic", "simt", "wafer"]
PROMPT = "A potter shapes wet clay on a wheel, lets it dry for several days and then"
TURNS = 2
CACHE_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


class Settings(NamedTuple):
    prompt: str
    tokens: int
    cache: int
    threads: int
    rounds: int


class Generation(NamedTuple):
    tokens: list[int]
    first_token_seconds: float
    seconds_per_token: float  # the mean of the later ones


class Result(NamedTuple):
    model: str
    target: str
    kiln: Generation
    onnxruntime: Generation
    same_tokens: int  # those before the first difference, in the worst round

    def ratio(self) -> float:
        return self.kiln.seconds_per_token / self.onnxruntime.seconds_per_token


def example_path() -> Path:
    path = Path(str(kiln_command()[0])).parent / "tests/generate"
    if not path.exists():
        raise BenchmarkError(f"{path} is missing; configure with -DKILN_TESTS=ON and build it")
    return path


def tokenizer_path(model: Path) -> Path:
    path = model.parent / f"{model.name.partition('.')[0]}.tokenizer.json"
    if not path.exists():
        raise BenchmarkError(f"{model} needs its tokenizer in {path}")
    return path


def empty_cache(session: Any) -> dict[str, Any]:
    cache = {}
    for value in session.get_inputs():
        if value.name.startswith("past_key_values."):
            if value.type not in CACHE_TYPES:
                raise BenchmarkError(f"{value.name} is a {value.type}; expected f32 or f16")
            _, heads, _, size = value.shape
            cache[value.name] = np.zeros((1, heads, 0, size), CACHE_TYPES[value.type])
    return cache


def generate_in_session(session: Any, prompt: Sequence[int], count: int) -> Generation:
    cache, names = empty_cache(session), [value.name for value in session.get_inputs()]
    outputs = ["logits", *(name.replace("past_key_values", "present") for name in cache)]
    text, cached, seconds = list(prompt), 0, []
    for _ in range(count):
        start = time.perf_counter()
        inputs = cache | {
            "input_ids": np.array([text[cached:]], np.int64),
            "attention_mask": np.ones((1, len(text)), np.int64),
            "position_ids": np.arange(cached, len(text), dtype=np.int64)[np.newaxis],
        }
        logits, *present = session.run(outputs, {name: inputs[name] for name in names})
        cache, cached = dict(zip(cache, present, strict=True)), len(text)
        text.append(int(logits[0, -1].argmax()))
        seconds.append(time.perf_counter() - start)
    return Generation(text[len(prompt) :], seconds[0], mean(seconds[1:]))


def generate_with_onnxruntime(model: Path, prompt: Sequence[int], settings: Settings) -> Generation:
    """The session ends here, so that its threads are gone by the time Kiln runs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings.threads
    session = onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])
    return [generate_in_session(session, prompt, settings.tokens) for _ in range(TURNS)][-1]


def median_generation(rounds: Sequence[Generation]) -> Generation:
    tokens, first, later = zip(*rounds, strict=True)
    return Generation(tokens[-1], median(first), median(later))


def count_same(ours: Generation, theirs: Generation) -> int:
    same = [a == b for a, b in zip(ours.tokens, theirs.tokens, strict=True)]
    return [*same, False].index(False)


def measure(model: Path, target: str, settings: Settings) -> Result:
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as directory:
        program = Path(directory, "model.kiln")
        options: Command = ["--json", "--no-stop", "--threads", settings.threads, "--repeat", TURNS]
        operands: Command = [program, tokenizer_path(model), settings.prompt, settings.tokens]
        command: Command = [example_path(), *options, "--", *operands]
        dims = ["--dim", "batch=1", "--dim", f"past=0..{settings.cache - 1}"]
        run_json(kiln_command("compile", model, "-t", target, *dims, "-o", program, "--json"))
        for _ in range(settings.rounds):
            report = run_json(command)
            ours.append(Generation(*(report[key] for key in Generation._fields)))
            theirs.append(generate_with_onnxruntime(model, report["prompt_tokens"], settings))
    same = min(map(count_same, ours, theirs))
    return Result(model.stem, target, median_generation(ours), median_generation(theirs), same)


def table_row(result: Result) -> list[str]:
    model, target, kiln, peer, same = result
    return [
        f"{model} on `{target}`",
        f"{same} of {len(peer.tokens)}",
        f"{kiln.first_token_seconds * 1e3:.1f} / {peer.first_token_seconds * 1e3:.1f}",
        f"{kiln.seconds_per_token * 1e3:.1f} / {peer.seconds_per_token * 1e3:.1f}",
        f"{result.ratio():.2f}x",
    ]


def markdown_report(results: Sequence[Result], settings: Settings) -> str:
    caption = (
        f"Kiln / ONNX Runtime {version('onnxruntime')}. "
        f"CPU: {cpu_name()}. Threads: {settings.threads}."
    )
    header = ["Model", "Same tokens", "First token (ms)", "Later tokens (ms)", "Ratio"]
    return f"{caption}\n\n{markdown_table(header, [table_row(result) for result in results])}"


def json_report(results: Sequence[Result], settings: Settings) -> str:
    rows = [
        {
            **result._asdict(),
            "kiln": result.kiln._asdict(),
            "onnxruntime": result.onnxruntime._asdict(),
            "ratio": result.ratio(),
        }
        for result in results
    ]
    host = {"cpu": cpu_name(), "onnxruntime_version": version("onnxruntime")}
    return json.dumps({**host, **settings._asdict(), "results": rows}, indent=2)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="NAME.onnx has its tokenizer in NAME.tokenizer.json. The KILN environment variable "
        "names the binary (default: build/kiln in this checkout), with tests/generate beside it.",
    )
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL.onnx")
    parser.add_argument(
        "-t", "--target", action="append", help=f"repeatable (default: {', '.join(FAMILIES)})"
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of Markdown")
    parser.add_argument("--prompt", default=PROMPT, metavar="TEXT")
    for flag, default, meaning in [
        ("--tokens", 64, "tokens to generate"),
        ("--cache", 1024, "positions that the program's cache has room for"),
        ("--threads", 2, "threads for each runtime"),
        ("--rounds", 3, "turns that each runtime takes"),
    ]:
        text = f"{meaning} (default: {default})"
        parser.add_argument(flag, type=positive_integer, default=default, metavar="N", help=text)
    args = parser.parse_args()
    if not 1 < args.tokens <= args.cache:
        parser.error("--tokens must be at least 2, and no more than --cache")
    settings = Settings(args.prompt, args.tokens, args.cache, args.threads, args.rounds)
    targets = args.target or FAMILIES
    results = [measure(model, target, settings) for model in args.models for target in targets]
    print((json_report if args.json else markdown_report)(results, settings))
    if any(result.same_tokens < settings.tokens for result in results):
        raise BenchmarkError("Kiln's tokens differ from ONNX Runtime's")


if __name__ == "__main__":
    run_main(main)
