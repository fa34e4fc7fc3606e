"""Write the ONNX graph of a Llama-like decoder of any size, with a cache of keys and values.

Its weights are external data in a file that is never written, unless --random-weights is given.
It computes what Transformers' Llama, Mistral and Mixtral do. A matrix is stored as [inputs,
outputs], and those of a layer's experts as one tensor [experts, inputs, outputs].
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from graph_writer import GraphWriter
from llama_sizes import COUNTS, PRESETS, Sizes, checked, find_sizes

F32, I64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
DTYPES = {"f32": F32, "bf16": TensorProto.BFLOAT16, "f16": TensorProto.FLOAT16}

# Finite, with room in f16 for a score, so that a token that sees only padding gives no NaN.
PADDING = -(2.0**15)


def rotary_frequencies(sizes: Sizes) -> NDArray[np.float64]:
    """In radians a position, for each pair of a head's elements."""
    frequencies = sizes.rotary_base ** -(np.arange(0, sizes.head_size, 2) / sizes.head_size)
    if sizes.stretch:
        factor, low, high, context = sizes.stretch
        kept = np.interp(context * frequencies / (2 * np.pi), [low, high], [0, 1])
        frequencies *= kept + (1 - kept) / factor
    return frequencies


def matrix(g: GraphWriter, name: str, *shape: int) -> str:
    return g.weight(name, shape, 0, shape[-2] ** -0.5)


def rms_norm(g: GraphWriter, sizes: Sizes, name: str, x: str) -> str:
    scale = g.weight(name, [sizes.width], 1, 0.1)
    with g.scope(name):
        x = g.cast(x, g.dtype, F32)
        mean = g("ReduceMean", g("Pow", x, g.constant(2, np.float32)), axes=[-1])
        root = g("Sqrt", g("Add", mean, g.constant(sizes.epsilon, np.float32)))
        return g("Mul", g.cast(g("Div", x, root), F32, g.dtype), scale)


def rotary_tables(g: GraphWriter, sizes: Sizes, positions: str) -> tuple[str, str]:
    """The cosines and sines, as [batch, 1, sequence, head size]."""
    column = g("Unsqueeze", g("Cast", positions, to=F32), g.constant([1, 3]))
    angles = g("Mul", column, g.constant(np.tile(rotary_frequencies(sizes), 2), np.float32))
    return g.cast(g("Cos", angles), F32, g.dtype), g.cast(g("Sin", angles), F32, g.dtype)


def rotate(g: GraphWriter, sizes: Sizes, x: str, tables: tuple[str, str]) -> str:
    start, middle, end = (g.constant([half * sizes.head_size // 2]) for half in range(3))
    low = g("Slice", x, start, middle, g.constant([3]))
    high = g("Slice", x, middle, end, g.constant([3]))
    turned = g("Concat", g("Neg", high), low, axis=3)
    return g("Add", g("Mul", x, tables[0]), g("Mul", turned, tables[1]))


def attention_bias(g: GraphWriter, sizes: Sizes, tokens: str, mask: str) -> str:
    """What is added to the scores, as [batch, 1, 1, sequence, total]."""
    zero, one = g.constant(0), g.constant(1)
    sequence, total = (g("Gather", g("Shape", x), one) for x in (tokens, mask))
    keys = g("Range", zero, total, one)
    queries = g("Add", g("Range", zero, sequence, one), g("Sub", total, sequence))
    queries = g("Unsqueeze", queries, g.constant([1]))
    seen = g("LessOrEqual", keys, queries)
    if sizes.window:
        seen = g("And", seen, g("Greater", keys, g("Sub", queries, g.constant(sizes.window))))
    real = g("Unsqueeze", g("Cast", mask, to=BOOL), g.constant([1, 2, 3]))
    padding = g("Where", real, g.constant(0, g.numpy_dtype), g.constant(PADDING, g.numpy_dtype))
    return g("Where", seen, padding, g.constant(-np.inf, g.numpy_dtype))


def extend_cache(g: GraphWriter, sizes: Sizes, name: str, x: str) -> str:
    heads, size = sizes.kv_heads, sizes.head_size
    past = g.input(f"past_key_values.{name}", g.dtype, ["batch", heads, "past", size])
    g("Concat", past, x, axis=2)
    return g.output(f"present.{name}", g.dtype, ["batch", heads, "total", size])


def attention(
    g: GraphWriter, sizes: Sizes, layer: int, x: str, tables: tuple[str, str], bias: str
) -> str:
    """The heads that share keys and values get an axis of their own, over which those are
    broadcast, so that the cache is never repeated."""
    size, group = sizes.head_size, sizes.heads // sizes.kv_heads

    def project(name: str, heads: int) -> str:
        y = g("MatMul", x, matrix(g, name, sizes.width, heads * size))
        return g("Transpose", g("Reshape", y, g.constant([0, 0, heads, size])), perm=[0, 2, 1, 3])

    queries = rotate(g, sizes, project("q_proj", sizes.heads), tables)
    keys = rotate(g, sizes, project("k_proj", sizes.kv_heads), tables)
    keys = extend_cache(g, sizes, f"{layer}.key", keys)
    values = extend_cache(g, sizes, f"{layer}.value", project("v_proj", sizes.kv_heads))

    queries = g("Reshape", queries, g.constant([0, sizes.kv_heads, group, -1, size]))
    keys, values = (g("Unsqueeze", y, g.constant([2])) for y in (keys, values))
    scores = g("MatMul", queries, g("Transpose", keys, perm=[0, 1, 2, 4, 3]))
    scores = g("Add", g("Mul", scores, g.constant(size**-0.5, g.numpy_dtype)), bias)
    mixed = g("Transpose", g("MatMul", g("Softmax", scores), values), perm=[0, 3, 1, 2, 4])
    mixed = g("Reshape", mixed, g.constant([0, 0, sizes.heads * size]))
    return g("MatMul", mixed, matrix(g, "o_proj", sizes.heads * size, sizes.width))


def swiglu_weights(g: GraphWriter, sizes: Sizes, *stack: int) -> list[str]:
    return [
        matrix(g, "gate_proj", *stack, sizes.width, sizes.feed_forward),
        matrix(g, "up_proj", *stack, sizes.width, sizes.feed_forward),
        matrix(g, "down_proj", *stack, sizes.feed_forward, sizes.width),
    ]


def swiglu(g: GraphWriter, x: str, weights: Sequence[str]) -> str:
    gate = g("MatMul", x, weights[0])
    hidden = g("Mul", g("Mul", gate, g("Sigmoid", gate)), g("MatMul", x, weights[1]))
    return g("MatMul", hidden, weights[2])


# A routing takes the tokens, and each one's experts and their shares as [batch, sequence, chosen].
Routing = Callable[[GraphWriter, Sizes, str, str, str], str]


def route_by_gather(g: GraphWriter, sizes: Sizes, x: str, chosen: str, shares: str) -> str:
    """Each token fetches the weights of its experts. No shape depends on the data."""
    weights = [g("Gather", stack, chosen) for stack in swiglu_weights(g, sizes, sizes.experts)]
    results = swiglu(g, g("Unsqueeze", x, g.constant([2, 3])), weights)
    results = g("Mul", results, g("Unsqueeze", shares, g.constant([3, 4])))
    return g("ReduceSum", results, g.constant([2, 3]), keepdims=0)


def route_by_dispatch(g: GraphWriter, sizes: Sizes, x: str, chosen: str, shares: str) -> str:
    """Each expert fetches its tokens, of which the data decides the number."""
    stacks = swiglu_weights(g, sizes, sizes.experts)
    total = g("Expand", g.constant(0, g.numpy_dtype), g("Shape", x))
    for expert in map(g.constant, range(sizes.experts)):
        places = g("Transpose", g("NonZero", g("Equal", chosen, expert)))
        tokens = g("Slice", places, g.constant([0]), g.constant([2]), g.constant([1]))
        results = swiglu(g, g("GatherND", x, tokens), [g("Gather", w, expert) for w in stacks])
        results = g("Mul", results, g("Unsqueeze", g("GatherND", shares, places), g.constant([1])))
        total = g("ScatterND", total, tokens, g("Add", g("GatherND", total, tokens), results))
    return total


def route_densely(g: GraphWriter, sizes: Sizes, x: str, chosen: str, shares: str) -> str:
    """Every expert computes every token, and those not chosen get a share of zero."""
    experts = g.constant(np.arange(sizes.experts).reshape(-1, 1, 1))
    chosen, shares, x = (g("Unsqueeze", y, g.constant([1])) for y in (chosen, shares, x))
    shares = g("Where", g("Equal", chosen, experts), shares, g.constant(0, g.numpy_dtype))
    results = swiglu(g, x, swiglu_weights(g, sizes, sizes.experts))
    results = g("Mul", results, g("ReduceSum", shares, g.constant([3])))
    return g("ReduceSum", results, g.constant([1]), keepdims=0)


ROUTINGS: dict[str, Routing] = {
    "gather": route_by_gather,
    "dispatch": route_by_dispatch,
    "dense": route_densely,
}


def feed_forward(g: GraphWriter, sizes: Sizes, x: str, routing: Routing) -> str:
    if not sizes.experts:
        return swiglu(g, x, swiglu_weights(g, sizes))
    scores = g.cast(g("MatMul", x, matrix(g, "gate", sizes.width, sizes.experts)), g.dtype, F32)
    best, chosen = g.node("TopK", [scores, g.constant([sizes.experts_per_token])], 2)
    shares = g.cast(g("Softmax", best), F32, g.dtype)
    with g.scope("experts"):
        return routing(g, sizes, x, chosen, shares)


def decoder(sizes: Sizes, dtype: int, routing: Routing) -> GraphWriter:
    g = GraphWriter(dtype)
    tokens = g.input("input_ids", I64, ["batch", "sequence"])
    mask = g.input("attention_mask", I64, ["batch", "total"])
    tables = rotary_tables(g, sizes, g.input("position_ids", I64, ["batch", "sequence"]))
    bias = attention_bias(g, sizes, tokens, mask)
    deviation = sizes.width**-0.5 if sizes.tied else 1
    embedding = g.weight("embed_tokens", [sizes.vocabulary, sizes.width], 0, deviation)
    x = g("Gather", embedding, tokens)
    for layer in range(sizes.layers):
        with g.scope(f"layers.{layer}"):
            y = rms_norm(g, sizes, "input_layernorm", x)
            with g.scope("self_attn"):
                x = g("Add", x, attention(g, sizes, layer, y, tables, bias))
            y = rms_norm(g, sizes, "post_attention_layernorm", x)
            with g.scope("mlp"):
                x = g("Add", x, feed_forward(g, sizes, y, routing))
    x = rms_norm(g, sizes, "norm", x)
    shape = (sizes.width, sizes.vocabulary)
    g("MatMul", x, g("Transpose", embedding) if sizes.tied else matrix(g, "lm_head", *shape))
    g.output("logits", dtype, ["batch", "sequence", sizes.vocabulary])
    g.graph.output.sort(key=lambda output: output.name != "logits")
    return g


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "base",
        nargs="?",
        default="llama-tiny",
        metavar="PRESET|config.json",
        help=f"{', '.join(PRESETS)}, or a Hugging Face config.json (default: %(default)s)",
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL.onnx")
    for name in COUNTS:
        flag = f"--{name.replace('_', '-')}"
        parser.add_argument(flag, type=int, metavar="N", help="replaces that of the base")
    parser.add_argument("--dtype", choices=DTYPES, default="f32", help="default: %(default)s")
    parser.add_argument(
        "--routing",
        choices=ROUTINGS,
        default="gather",
        help="how tokens meet their experts (default: %(default)s)",
    )
    parser.add_argument("--random-weights", action="store_true", help="up to 2 GB of them")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: %(default)s")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    changes = {name: getattr(args, name) for name in COUNTS if getattr(args, name) is not None}
    try:
        sizes = checked(find_sizes(args.base)._replace(**changes))
        g = decoder(sizes, DTYPES[args.dtype], ROUTINGS[args.routing])
        if args.random_weights:
            g.add_random_weights(args.seed)
        else:
            g.add_absent_weights(f"{args.output.name}.absent")
        args.output.write_bytes(g.model.SerializeToString())
    except (OSError, ValueError) as error:
        sys.exit(f"cannot write {args.output}: {error}")
    weights = f"{g.weight_bytes():,} bytes, {'random' if args.random_weights else 'absent'}"
    print(f"{args.output}: {g.parameter_count():,} parameters ({weights})")


if __name__ == "__main__":
    main()
