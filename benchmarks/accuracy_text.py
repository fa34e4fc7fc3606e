"""Measure what lowered precisions cost a text model, against f32 in ONNX Runtime.

`classes` and `embeddings` take a file with a sentence on each line, or in each line's last
tab-separated field. `perplexity` takes running text. Calibration and measurement never share any.
Each further argument is one row's options, such as "--precision int8 --outliers per-token".
"""

import argparse
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from common import BenchmarkError, Inputs, load_inputs, markdown_table, run_main
from lowered import Floats, batches, compiled, reference_outputs, relative_errors

SENTENCES, SAMPLED_SENTENCES, SENTENCE_LENGTH, SENTENCE_BATCH = 500, 100, 64, 20
WINDOWS, SAMPLED_WINDOWS, WINDOW_LENGTH = 16, 8, 256


def spread(items: Sequence[Any], count: int, sampled: int) -> tuple[list[Any], list[Any]]:
    """Evenly spaced items for calibration and for measurement."""
    if len(items) < count + sampled:
        raise BenchmarkError(
            f"the text gives {len(items)} inputs, and {count + sampled} are needed"
        )
    places = np.linspace(0, len(items) - 1, count + sampled).round().astype(int)
    order = np.random.default_rng(0).permutation(places)
    return [items[i] for i in order[:sampled]], [items[i] for i in order[sampled:]]


def as_inputs(rows: Sequence[Sequence[int]], length: int) -> Inputs:
    ids, mask = np.zeros((2, len(rows), length), np.int64)
    for i, row in enumerate(rows):
        ids[i, : len(row)], mask[i, : len(row)] = row, 1
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def sentences(text: str, tokenizer: Any) -> tuple[Inputs, list[Inputs]]:
    rows = [tokenizer.encode(line.split("\t")[-1]).ids for line in text.splitlines() if line]
    fitting = [row for row in rows if len(row) <= SENTENCE_LENGTH]
    samples, tests = spread(fitting, SENTENCES, SAMPLED_SENTENCES)
    measured = batches(as_inputs(tests, SENTENCE_LENGTH), SENTENCE_BATCH)
    return as_inputs(samples, SENTENCE_LENGTH), measured


def windows(text: str, tokenizer: Any) -> tuple[Inputs, list[Inputs]]:
    ids = tokenizer.encode(" ".join(text.split())).ids
    starts = range(0, len(ids) - WINDOW_LENGTH + 1, WINDOW_LENGTH)
    samples, tests = spread([ids[i : i + WINDOW_LENGTH] for i in starts], WINDOWS, SAMPLED_WINDOWS)
    return as_inputs(samples, WINDOW_LENGTH), batches(as_inputs(tests, WINDOW_LENGTH), 1)


def losses(logits: Floats, batch: Inputs) -> Floats:
    """The negative log-likelihood of each token after the first."""
    shifted = logits[0, :-1] - logits[0, :-1].max(axis=1, keepdims=True)
    chosen = np.take_along_axis(shifted, batch["input_ids"][0, 1:, None], axis=1)[:, 0]
    result: Floats = np.log(np.exp(shifted).sum(axis=1)) - chosen
    return result


def pooled(states: Floats, batch: Inputs) -> Floats:
    """The mean over each sentence's tokens."""
    mask = batch["attention_mask"][:, :, None]
    result: Floats = (states * mask).sum(axis=1) / mask.sum(axis=1)
    return result


def score_classes(got: Floats, expected: Floats) -> list[str]:
    same = np.mean(got.argmax(axis=1) == expected.argmax(axis=1))
    return [f"{same:.1%}", f"{relative_errors(got, expected).max():.4f}"]


def score_embeddings(got: Floats, expected: Floats) -> list[str]:
    lengths = np.linalg.norm(got, axis=1) * np.linalg.norm(expected, axis=1)
    cosines = (got * expected).sum(axis=1) / lengths
    worst = relative_errors(got, expected).max()
    return [f"{cosines.mean():.4f}", f"{cosines.min():.4f}", f"{worst:.4f}"]


def score_perplexity(got: Floats, expected: Floats) -> list[str]:
    own, reference = np.exp(got.mean(dtype=float)), np.exp(expected.mean(dtype=float))
    return [f"{own:.2f}", f"{own / reference - 1:+.2%}"]


class Task(NamedTuple):
    prepare: Callable[[str, Any], tuple[Inputs, list[Inputs]]]
    condense: Callable[[Floats, Inputs], Floats]
    score: Callable[[Floats, Floats], list[str]]
    columns: list[str]


TASKS = {
    "classes": Task(sentences, lambda x, _: x, score_classes, ["Same class", "Worst error"]),
    "embeddings": Task(
        sentences, pooled, score_embeddings, ["Mean cosine", "Least cosine", "Worst error"]
    ),
    "perplexity": Task(windows, losses, score_perplexity, ["Perplexity", "Against f32"]),
}


def condensed(task: Task, outputs: Iterable[Floats], tests: Sequence[Inputs]) -> Floats:
    return np.concatenate([task.condense(*pair) for pair in zip(outputs, tests, strict=True)])


def measure(args: argparse.Namespace) -> Iterator[list[str]]:
    task, names = TASKS[args.task], load_inputs(args.model).keys()
    tokenizer = Tokenizer.from_file(hf_hub_download(args.tokenizer, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    sampled, measured = task.prepare(args.text.read_text(errors="replace"), tokenizer)
    samples, *tests = ({name: batch[name] for name in names} for batch in [sampled, *measured])
    expected = condensed(task, reference_outputs(args.model, tests), tests)
    for row in args.rows:
        with compiled(
            args.model, tests[0], samples, ["-t", "systolic", *shlex.split(row)]
        ) as program:
            got = condensed(task, map(program.run, tests), tests)
            cycles = program.report("profile")["cycles"]
        yield [f"`{row}`", *task.score(got, expected), f"{cycles:,}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    parser.add_argument("tokenizer", metavar="REPOSITORY", help="on the Hugging Face Hub")
    parser.add_argument("text", type=Path, metavar="FILE")
    parser.add_argument("rows", nargs="+", metavar="OPTIONS")
    args = parser.parse_args()
    print(markdown_table(["Options", *TASKS[args.task].columns, "Cycles"], list(measure(args))))


if __name__ == "__main__":
    run_main(main)
