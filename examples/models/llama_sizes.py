"""The sizes of a Llama-like decoder: by name, or from a Hugging Face config.json."""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple


class Stretch(NamedTuple):
    """Llama 3's lowering of the slow rotary frequencies. The names are those of config.json."""

    factor: float
    low_freq_factor: float
    high_freq_factor: float
    original_max_position_embeddings: float


class Sizes(NamedTuple):
    layers: int
    width: int
    heads: int
    kv_heads: int
    feed_forward: int
    vocabulary: int
    experts: int = 0  # 0 for a plain feed-forward network
    experts_per_token: int = 0
    head_size: int = 0  # 0 for width / heads
    rotary_base: float = 10_000.0
    stretch: Stretch | None = None
    epsilon: float = 1e-5
    window: int = 0  # the positions that a token sees, itself included; 0 for all
    tied: bool = False  # whether the embedding also gives the logits


COUNTS = Sizes._fields[: Sizes._fields.index("head_size") + 1]
LLAMA_3: dict[str, Any] = {"rotary_base": 500_000.0, "stretch": Stretch(8.0, 1.0, 4.0, 8192)}

PRESETS = {
    "llama-tiny": Sizes(2, 64, 4, 2, 160, 320),
    "moe-tiny": Sizes(2, 64, 4, 2, 96, 320, 4, 2),
    "llama-7b": Sizes(32, 4096, 32, 32, 11008, 32000),
    "llama-8b": Sizes(32, 4096, 32, 8, 14336, 128256, **LLAMA_3),
    "llama-70b": Sizes(80, 8192, 64, 8, 28672, 128256, **LLAMA_3),
    "llama-405b": Sizes(126, 16384, 128, 8, 53248, 128256, **LLAMA_3),
    "mixtral-8x7b": Sizes(32, 4096, 32, 8, 14336, 32000, 8, 2, rotary_base=1e6),
    "mixtral-8x22b": Sizes(56, 6144, 48, 8, 16384, 32768, 8, 2, rotary_base=1e6),
}

MOST_LAYERS = 4096
MOST_EXPERTS = 1024
MOST_HEAD_SIZE = 65536
MOST_ELEMENTS = 2**48  # of one weight

# The values that a config.json may have for settings that change the architecture.
SUPPORTED: dict[str, list[str | bool]] = {
    "model_type": ["llama", "mistral", "mixtral"],
    "hidden_act": ["silu"],
    "attention_bias": [False],
    "mlp_bias": [False],
    "rope_type": ["default", "llama3"],
}


def sizes_of(config: dict[str, Any]) -> Sizes:
    """Transformers 5 keeps the rotary settings in rope_parameters; earlier releases did not."""
    config = config | (config.get("rope_scaling") or {}) | (config.get("rope_parameters") or {})
    config.setdefault("rope_type", config.get("type", "default"))
    for key, values in SUPPORTED.items():
        if config.get(key, values[0]) not in values:
            raise ValueError(f"{key} is {config[key]!r}; expected {' or '.join(map(repr, values))}")
    experts = config.get("num_local_experts", 0)
    stretched = config["rope_type"] == "llama3"
    return Sizes(
        layers=config["num_hidden_layers"],
        width=config["hidden_size"],
        heads=config["num_attention_heads"],
        kv_heads=config.get("num_key_value_heads") or config["num_attention_heads"],
        feed_forward=config["intermediate_size"],
        vocabulary=config["vocab_size"],
        experts=experts,
        experts_per_token=config["num_experts_per_tok"] if experts else 0,
        head_size=config.get("head_dim") or 0,
        rotary_base=float(config.get("rope_theta", 1e6 if experts else 1e4)),
        stretch=Stretch(*(float(config[key]) for key in Stretch._fields)) if stretched else None,
        epsilon=float(config.get("rms_norm_eps", 1e-5 if experts else 1e-6)),
        window=config.get("sliding_window") or 0,
        tied=bool(config.get("tie_word_embeddings")),
    )


def find_sizes(name: str) -> Sizes:
    """`name` is a preset or the path of a config.json. Raises ValueError."""
    if name in PRESETS:
        return PRESETS[name]
    if not Path(name).is_file():
        raise ValueError(f"{name} is neither a file nor one of {', '.join(PRESETS)}")
    try:
        return sizes_of(json.loads(Path(name).read_text()))
    except KeyError as error:
        raise ValueError(f"{name} has no {error}") from error
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"{name} is not the config.json of a Llama-like model: {error}") from error


def require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)


def checked(sizes: Sizes) -> Sizes:
    """Fills in the head size. Raises ValueError if these are not the sizes of a decoder."""
    for name in [*COUNTS, "window"]:
        value, least = getattr(sizes, name), 0 if name in Sizes._field_defaults else 1
        message = f"{name} is {value!r}; expected an integer of at least {least}"
        require(type(value) is int and least <= value <= MOST_ELEMENTS, message)
    reals = [sizes.rotary_base, sizes.epsilon, *(sizes.stretch or ())]
    message = "the rotary settings and the norms' epsilon must be positive"
    require(all(0 < value < math.inf for value in reals), message)
    if not sizes.head_size:
        message = f"a width of {sizes.width} cannot be split over {sizes.heads} heads"
        require(sizes.width % sizes.heads == 0, message)
        sizes = sizes._replace(head_size=sizes.width // sizes.heads)
    message = f"{sizes.heads} heads cannot share {sizes.kv_heads} KV heads evenly"
    require(sizes.heads % sizes.kv_heads == 0, message)
    message = f"the head size is {sizes.head_size}, but rotary positions need an even one"
    require(sizes.head_size % 2 == 0, message)
    message = f"a token cannot choose {sizes.experts_per_token} of {sizes.experts} experts"
    require(min(1, sizes.experts) <= sizes.experts_per_token <= sizes.experts, message)
    side = max(sizes.vocabulary, sizes.heads * sizes.head_size)
    side = max(side, max(1, sizes.experts) * sizes.feed_forward)
    for what, value, most in [
        ("the number of layers", sizes.layers, MOST_LAYERS),
        ("the number of experts", sizes.experts, MOST_EXPERTS),
        ("the head size", sizes.head_size, MOST_HEAD_SIZE),
        ("the size of the largest weight", side * sizes.width, MOST_ELEMENTS),
    ]:
        require(value <= most, f"{what} is {value}; the limit is {most}")
    return sizes
