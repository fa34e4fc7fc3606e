"""Combinations of attributes, against ONNX Runtime. Each test puts many nodes in one model."""

from itertools import permutations, product

import numpy as np
import pytest

from graphs import Graph
from texts import refused, run, save

INT64_MIN, INT64_MAX = np.iinfo(np.int64).min, np.iinfo(np.int64).max
SAME = ["SAME_UPPER", "SAME_LOWER"]
REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"


def f32(*values):
    return np.array(values, np.float32)


def window(rank, step, kernel, pad):
    """Attributes in which no two axes, and no two ends, are alike."""
    return {
        "strides": [step, 1, 2][:rank],
        "pads": [pad, 0, 1][:rank] + [min(pad + 1, kernel - 1), 1, 0][:rank],
    }


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_conv(rank, tmp_path):
    g = Graph()
    x = g.input(2, 4, *[9, 6, 5][:rank])
    for group, stride, dilation, kernel in product([1, 2, 4], [1, 3], [1, 2], [1, 3]):
        weights = g.random(8, 4 // group, *[kernel, 2, 3][:rank])
        dilations = [dilation, 2, 1][:rank]
        attributes = window(rank, stride, kernel, 2)
        g.add("Conv", x, weights, g.random(8), group=group, dilations=dilations, **attributes)
    for mode, stride, kernel in product([*SAME, "VALID"], [1, 2, 4], [1, 2, 3]):
        weights = g.input(3, 4, *[kernel] * rank)
        g.add("Conv", x, weights, auto_pad=mode, strides=[stride] * rank)
    g.check(tmp_path)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_conv_transpose(rank, tmp_path):
    g = Graph()
    x = g.input(2, 4, *[5, 3, 2][:rank])
    for group, stride, dilation, kernel, pad in product([1, 2], [1, 2, 3], [1, 2], [1, 4], [0, 3]):
        weights = g.random(4, 3, *[kernel, 2, 3][:rank])
        attributes = window(rank, stride, kernel, pad) | {
            "dilations": [dilation, 2, 1][:rank],
            "output_padding": [stride - 1, 0, 1][:rank],
        }
        g.add("ConvTranspose", x, weights, g.random(3 * group), group=group, **attributes)
    for mode, stride, kernel in product([*SAME, "VALID"], [1, 2, 3], [3, 4]):
        weights = g.input(4, 2, *[kernel] * rank)
        g.add("ConvTranspose", x, weights, auto_pad=mode, strides=[stride] * rank)
    for mode, change in product([*SAME, "NOTSET"], [-2, -1, 0]):
        shape = [size + change for size in [11, 7, 5][:rank]]
        weights = g.random(4, 2, *[3] * rank)
        g.add("ConvTranspose", x, weights, auto_pad=mode, strides=[2] * rank, output_shape=shape)
    g.check(tmp_path)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    ("op", "extra"),
    [
        ("MaxPool", {}),
        ("MaxPool", {"outputs": 2}),
        ("MaxPool", {"outputs": 2, "storage_order": 1}),
        ("AveragePool", {}),
        ("AveragePool", {"count_include_pad": 1}),
        ("LpPool", {"p": 1}),
        ("LpPool", {"p": 3}),
    ],
)
def test_pools(op, extra, rank, tmp_path):
    g = Graph()
    x = g.feed(g.random(2, 2, *[8, 5, 4][:rank], dtype=np.int8), np.float32)  # with ties
    for stride, dilation, kernel, pad, ceil_mode in product([1, 3], [1, 2], [2, 3], [0, 1], [0, 1]):
        attributes = window(rank, stride, kernel, pad) | {
            "kernel_shape": [kernel, 2, 3][:rank],
            "dilations": [dilation, 1, 1][:rank],
        }
        g.add(op, x, ceil_mode=ceil_mode, **attributes, **extra)
    for mode, stride in product([*SAME, "VALID"], [1, 2]):
        g.add(op, x, auto_pad=mode, kernel_shape=[2] * rank, strides=[stride] * rank, **extra)
    g.check(tmp_path)


def test_global_pools_and_lrn(tmp_path):
    g = Graph(opset=18)
    for shape in [(2, 3, 5), (1, 4, 3, 2), (2, 2, 3, 1, 2)]:
        x = g.input(*shape)
        g.add("GlobalAveragePool", x)
        g.add("GlobalMaxPool", x)
        for p in (1, 2, 3):
            g.add("GlobalLpPool", x, p=p)
    for size in (1, 3, 9):
        g.add("LRN", g.input(2, 5, 3, 2), size=size, alpha=0.3, beta=0.6, bias=1.5)
    g.check(tmp_path)


def test_normalisations(tmp_path):
    g = Graph(opset=23)
    x = g.feed(g.random(2, 6, 3, 4) + 5)
    scale, shift, mean, variance = g.random(6), g.input(6), g.random(6), abs(g.random(6))
    g.add("BatchNormalization", x, scale, shift, mean, variance, epsilon=0.1)
    g.add("BatchNormalization", g.input(3, 6), scale, shift, mean, variance)
    g.add("BatchNormalization", x, scale, shift, mean, variance, training_mode=1, outputs=3)
    g.add("InstanceNormalization", x, scale, shift, epsilon=0.1)
    for groups in (1, 3, 6):
        g.add("GroupNormalization", x, scale, shift, num_groups=groups, epsilon=0.1)
    for axis in (0, 1, -2, -1):
        shape = (2, 6, 3, 4)[axis:]
        g.add("LayerNormalization", x, g.random(*shape), g.random(*shape), axis=axis, outputs=3)
        g.add("LayerNormalization", x, g.random(*shape), axis=axis, epsilon=0.1)
        g.add("RMSNormalization", x, g.random(*shape), axis=axis, epsilon=0.1)
        g.add("LpNormalization", x, axis=axis, p=1 + axis % 2)
    g.add("LpNormalization", g.feed(f32([0, 0], [3, 4])))
    g.add("MeanVarianceNormalization", g.input(2, 3, 4), axes=[0, 2])
    g.check(tmp_path)


def test_matmul_and_gemm(tmp_path):
    g = Graph()
    for left, right in product([(4,), (3, 4), (2, 1, 3, 4)], [(4,), (4, 5), (3, 4, 1)]):
        g.add("MatMul", g.input(*left), g.input(*right))
    for trans_a, trans_b, bias in product([0, 1], [0, 1], [(), (5,), (3, 1), (3, 5)]):
        a, b = g.input(*[(3, 4), (4, 3)][trans_a]), g.random(*[(4, 5), (5, 4)][trans_b])
        g.add("Gemm", a, b, g.input(*bias), transA=trans_a, transB=trans_b, alpha=0.5, beta=-2.0)
    g.add("Gemm", g.input(3, 4), g.input(4, 5))
    g.check(tmp_path)


@pytest.mark.parametrize("opset", [11, 13, 18])
def test_reductions(opset, tmp_path):
    g = Graph(opset)
    x = g.feed(abs(g.random(3, 1, 4, 5)))
    for name, axes, keepdims in product(REDUCTIONS.split(), [None, [1], [-1, 0], [2, 3]], [0, 1]):
        if axes and opset >= (13 if name == "Sum" else 18):
            g.add(f"Reduce{name}", x, axes, keepdims=keepdims)
        else:
            g.add(f"Reduce{name}", x, axes=axes, keepdims=keepdims)
    for op, axis in product(["Softmax", "LogSoftmax", "Hardmax"], [None, 0, 2, -1]):
        g.add(op, x, axis=axis)
    g.check(tmp_path)


def test_arg_peaks_and_running_sums(tmp_path):
    g = Graph()
    x = g.feed(g.random(3, 17, 1, dtype=np.int32) // 4)
    for axis, first, second in product([0, 1, -1], [0, 1], [0, 1]):
        g.add("ArgMax", x, axis=axis, keepdims=first, select_last_index=second)
        g.add("ArgMin", x, axis=axis, keepdims=first, select_last_index=second)
        g.add("CumSum", x, axis, exclusive=first, reverse=second)
    g.check(tmp_path)


@pytest.mark.parametrize("step", [1, 2, 7, -1, -3])
def test_slice(step, tmp_path):
    g = Graph()
    x = g.input(2, 6)
    for start, end in product([INT64_MIN, -2, 0, 3, 6, INT64_MAX], [INT64_MIN, -2, 0, 3, 99]):
        g.add("Slice", x, [start], [end], [-1], [step])
    g.check(tmp_path)


def test_rearrangements(tmp_path):
    g = Graph()
    x = g.input(2, 1, 4, 6)
    for order in permutations(range(4)):
        g.add("Transpose", x, perm=order)
    for axis in range(-4, 5):
        g.add("Flatten", x, axis=axis)
        g.add("Unsqueeze", x, [axis])
    for shape in ([-1], [0, -1, 3], [4, 0, 0, -1]):
        g.add("Reshape", x, shape)
    for shape in ([1], [5, 1, 1], [2, 1, 3, 4, 6]):
        g.add("Expand", x, shape)
    for repeats in ([1, 1, 1, 1], [2, 3, 1, 2], [1, 0, 2, 1]):
        g.add("Tile", x, repeats)
    g.add("Squeeze", x)
    g.add("Split", x, [1, 0, 5], axis=-1, outputs=3)
    g.add("Split", g.input(7, 2), num_outputs=3, outputs=3)
    g.add("Concat", x, g.random(2, 1, 0, 6), g.random(2, 1, 3, 6), x, axis=-2)
    g.add("SpaceToDepth", x, blocksize=2)
    for mode in ("DCR", "CRD"):
        g.add("DepthToSpace", g.input(2, 18, 2, 3), blocksize=3, mode=mode)
    g.check(tmp_path)


def test_attributes_of_old_opsets(tmp_path):
    g = Graph(opset=9)
    x = g.input(2, 1, 4, 6)
    g.add("Slice", x, starts=[1, -3], ends=[9, -1], axes=[2, 3])
    g.add("Slice", x, starts=[1], ends=[2])
    g.add("Split", x, split=[2, 4], axis=3, outputs=2)
    g.add("Split", x, axis=2, outputs=2)
    g.add("Squeeze", x, axes=[1])
    g.add("Unsqueeze", x, axes=[5, 0])
    g.add("Pad", x, pads=[0, 1, 2, -1, 0, 0, 1, 3], value=2.5)
    g.add("Clip", x, min=-0.5)
    g.add("Clip", x, min=-0.5, max=0.25)
    g.add("Dropout", x, ratio=0.3)
    for mode in ("nearest", "linear"):
        g.add("Upsample", x, f32(1, 1, 2, 1.5), mode=mode)
    g.check(tmp_path)


def test_an_old_clip_has_finite_default_bounds(tmp_path):
    g = Graph(opset=10)
    x = g.feed(f32(-np.inf, -2, 2, np.inf))
    for bounds in ({}, {"min": -1.0}, {"max": 1.0}):
        g.add("Clip", x, **bounds)
    g.check(tmp_path)


def test_dropout_of_opset_6_trains_by_default():
    text = "g (float[2] x) => (y) {{ y = Dropout{}(x) }}"
    assert "random dropout" in refused(text.format(""), opset=6)
    for attribute in ("<is_test = 1>", "<ratio = 0.0>"):
        save(text.format(attribute), opset=6)
        assert run({"x": f32(1, -2)})[0].tolist() == [1, -2]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_of_opset_10(mode, tmp_path):
    g = Graph(opset=10)
    for scales in [(2, 3), (1.5, 1), (0.6, 0.7)]:
        g.add("Resize", g.input(1, 2, 7, 10), f32(1, 1, *scales), mode=mode)
    g.check(tmp_path)


@pytest.mark.parametrize(
    "mapping",
    ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"],
)
def test_resize(mapping, tmp_path):
    g = Graph()
    x = g.input(1, 2, 6, 8)
    roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
    filters = [{"nearest_mode": rounding} for rounding in roundings] + [
        {"mode": "linear"},
        {"mode": "cubic"},
        {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
    ]
    for attributes in filters:
        attributes["coordinate_transformation_mode"] = mapping
        for sizes in [(12, 32), (6, 13), (3, 5), (1, 2)]:
            g.add("Resize", x, "", "", [1, 2, *sizes], **attributes)
        for scales in [(2, 0.5), (1.5, 1.25)] + [(0.6, 1.7)] * (mapping != "align_corners"):
            g.add("Resize", x, "", f32(*scales), axes=[2, 3], **attributes)
    g.check(tmp_path)


def test_resize_crops_and_antialiases(tmp_path):
    g = Graph()
    x = g.input(1, 2, 9, 12)
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
    for mode in ("nearest", "linear", "cubic"):
        region = f32(0, 0, 0.21, -0.3, 1, 1, 1.2, 0.83)
        g.add("Resize", x, region, "", [1, 2, 5, 7], mode=mode, **crop)
    for mode, excludes in product(["linear", "cubic"], [0, 1]):
        g.add("Resize", x, "", "", [1, 2, 4, 5], mode=mode, antialias=1, exclude_outside=excludes)
    for policy in ("not_larger", "not_smaller"):
        g.add("Resize", x, "", "", [6, 6], axes=[3, 2], keep_aspect_ratio_policy=policy)
    g.check(tmp_path)


def test_indexing(tmp_path):
    g = Graph()
    x = g.input(3, 4, 5)
    for axis, indices in product([0, 1, -1], [-2, [1], [[0, -1, 2], [2, 2, -3]]]):
        g.add("Gather", x, indices, axis=axis)
        g.add("Gather", x, g.feed(indices, np.int32), axis=axis)
    for axis in (0, 1, -1):
        g.add("GatherElements", x, g.feed(g.random(2, 3, 1, dtype=np.int64) % 6 - 3), axis=axis)
        g.add("OneHot", g.feed([[0, -1, 7], [3, -5, 2]]), 4, g.feed(f32(-1, 2)), axis=axis)
    for batch_dims, shape in [
        (0, (3,)),
        (0, (2, 4, 1)),
        (0, (5, 2)),
        (1, (3, 2)),
        (2, (3, 4, 2, 1)),
    ]:
        indices = g.feed(g.random(*shape, dtype=np.int64) % 6 - 3)
        g.add("GatherND", x, indices, batch_dims=batch_dims)
    for upper, k in product([0, 1], [-9, -1, 0, 2]):
        g.add("Trilu", x, g.feed(k), upper=upper)
        g.add("EyeLike", g.input(3, 4), k=k, dtype=7 if upper else None)
    g.check(tmp_path)


def test_constants(tmp_path):
    g = Graph()
    g.add("Constant", value_int=-3)
    g.add("Constant", value_ints=[2**62, 1])
    g.add("Constant", value_float=0.1)
    g.add("Constant", value_floats=[0.1, -np.inf])
    g.add("ConstantOfShape", [2, 0, 3])
    for bounds in [(0, 5, 1), (7, -4, -3), (3, 3, 1), (5, 0, 2)]:
        g.add("Range", *bounds)
        g.add("Range", *(f32(*bounds) * 0.25))
    for start, end in product([-9, -1, 1], [None, -1, 9]):
        g.add("Shape", g.input(2, 3, 4), start=start, end=end)
    g.check(tmp_path)
