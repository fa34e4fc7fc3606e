"""A byte-level BPE tokenizer.json with fewer than 320 tokens. Those below 256 are the bytes."""

import itertools
from typing import Any

VISIBLE = {*range(33, 127), *range(161, 173), *range(174, 256)}
UNUSED = itertools.count(256)
LETTERS = [chr(byte if byte in VISIBLE else next(UNUSED)) for byte in range(256)]

# Many would join the sides of a cut, so that they show if it is not made.
MERGES = [
    *[("h", "e"), (" ", "t"), ("t", "h"), (" t", "he"), ("a", "a"), ("aa", "a"), (" ", " ")],
    *[("'", "s"), ("'", "S"), ("t", "'"), ("1", "2"), (" ", "12"), ("a", "1"), ("!", "!")],
    *[("\n", "\n"), ("<", "|"), ("he", "!"), ("\xc3", "\xa9"), ("f", "\xc3\xa9"), ("\xd9", "\xa3")],
    *[("2", "\xd9\xa3"), ("!", "\xe1"), ("!", "\xc2"), ("\xa5", "\xe6")],
]
ADDED = [("<|end|>", False), ("<|end|>!", False), ("é<|", True), ("café au lait", True)]

# What each token stands for.
TEXTS = [
    *(bytes([byte]) for byte in range(256)),
    *((left + right).encode("latin-1") for left, right in MERGES),
    *(content.encode() for content, _ in ADDED),
]


def spell(text: bytes) -> str:
    return "".join(LETTERS[byte] for byte in text)


def tiny_tokenizer(like: str = "gpt2") -> dict[str, Any]:
    """Like "smollm2", it cuts at every digit and has its merges in the newer form."""
    first_added = len(TEXTS) - len(ADDED)
    merges = [[spell(side.encode("latin-1")) for side in pair] for pair in MERGES]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    steps = [{"type": "Digits", "individual_digits": True}, byte_level]
    plain = {"single_word": False, "lstrip": False, "rstrip": False}
    return {
        "added_tokens": [
            {"id": number, "content": text, "normalized": late, "special": not late, **plain}
            for number, (text, late) in enumerate(ADDED, first_added)
        ],
        "pre_tokenizer": (
            byte_level if like == "gpt2" else {"type": "Sequence", "pretokenizers": steps}
        ),
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {spell(text): number for number, text in enumerate(TEXTS[:first_added])},
            "merges": [" ".join(pair) for pair in merges] if like == "gpt2" else merges,
        },
    }
