"""Operators that sample images, and those on signals, sequences and losses. Each test puts many
nodes in one model, and compares with ONNX Runtime unless it says otherwise."""

from itertools import product

import numpy as np
import pytest

from graphs import BFLOAT16, Graph, KilnError, onnx_runtime, reference

PADDINGS = ["zeros", "border", "reflection"]


def test_grid_sample(tmp_path):
    g = Graph(20)
    for modes, sizes in [
        (["linear", "nearest", "cubic"], (5, 4)),
        (["linear", "nearest"], (3, 1, 4)),
    ]:
        x, grid = g.input(2, 3, *sizes), g.feed(2 * g.random(2, *[3] * len(sizes), len(sizes)))
        for mode, padding, aligned in product(modes, PADDINGS, [0, 1]):
            g.add("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=aligned)
    g.check(tmp_path)


def test_grid_sample_of_other_ranks_and_types(tmp_path):
    """Against ONNX's reference."""
    g = Graph()
    for sizes, mode in [((6,), "cubic"), ((3, 2, 3), "cubic"), ((2, 3, 2, 2), "linear")]:
        grid = g.input(1, 3, *[1] * (len(sizes) - 1), len(sizes))
        g.add("GridSample", g.input(1, 2, *sizes), grid, mode=mode, padding_mode="reflection")
    for dtype in (np.int64, bool):
        g.add("GridSample", g.input(1, 2, 3, 3, dtype=dtype), g.input(1, 2, 4, 2), mode="nearest")
    g.check(tmp_path, reference(g.model(), g.feeds))


def test_a_wild_grid_reads_nothing_stray(tmp_path):
    g = Graph(16)
    grid = g.feed([[[[1e30, 0], [0, -1e30], [np.inf, -np.inf]]]], np.float32)
    x = np.arange(1, 10, dtype=np.float32).reshape(1, 1, 3, 3)
    for padding in PADDINGS[:2]:
        g.add("GridSample", g.feed(x), grid, mode="nearest", padding_mode=padding)
    g.check(tmp_path, np.array([[0, 0, 0], [6, 2, 3]], np.float32).reshape(2, 1, 1, 1, 3))


def test_affine_grid_and_deform_conv(tmp_path):
    g = Graph()
    for sizes, aligned in product([(4, 5), (3, 2, 4)], [0, 1]):
        g.add(
            "AffineGrid",
            g.input(2, len(sizes), len(sizes) + 1),
            [2, 3, *sizes],
            align_corners=aligned,
        )
    x = g.input(2, 6, 7, 6)
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
    for groups, offset_groups, has_mask in product([1, 2], [1, 3], [False, True]):
        offsets, mask = g.input(2, offset_groups * 12, 3, 5), g.input(2, offset_groups * 6, 3, 5)
        operands = [x, g.random(4, 6 // groups, 3, 2), offsets, g.random(4), mask * has_mask]
        g.add("DeformConv", *operands, group=groups, offset_group=offset_groups, **window)
    g.check(tmp_path)


@pytest.mark.parametrize("rank", [1, 3])
def test_deform_conv_by_whole_pixels_is_a_shifted_conv(rank, tmp_path):
    g, plain = Graph(), Graph()
    x, weights = g.random(1, 2, *[4] * rank), g.random(3, 2, *[2] * rank)
    offsets = np.zeros((1, 2**rank, rank, *[3] * rank), np.float32)
    offsets[:, :, 0] = 1
    g.add("DeformConv", g.feed(x), weights, g.feed(offsets.reshape(1, -1, *[3] * rank)))
    plain.add("Conv", x[:, :, 1:], weights, pads=[0] * rank + [1] + [0] * (rank - 1))
    g.check(tmp_path, reference(plain.model(), {}))


# Inside, a point, across each edge, wholly outside, and far larger than the image.
REGIONS = np.array(
    [
        [1.2, 2.1, 13.3, 9.4],
        [4, 4, 4, 4],
        [-5.2, -3.3, 6.1, 7],
        [9.1, 8.2, 30, 25.4],
        [40, 41, 50, 47],
        [-150.3, -9.1, 170, 300.7],
    ],
    np.float32,
)


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("ratio", [0, 3])
def test_roi_align(opset, ratio, tmp_path):
    g = Graph(opset)
    operands = [g.input(2, 3, 7, 9), g.feed(REGIONS), g.feed([0, 1, 1, 0, 1, 0])]
    for mode in ["avg", "max"]:
        attributes = {"mode": mode, "output_height": 2, "output_width": 3, "spatial_scale": 0.5}
        g.add("RoiAlign", *operands, sampling_ratio=ratio, **attributes)
    g.check(tmp_path)


def test_max_roi_pool(tmp_path):
    g = Graph(21)
    x, regions = g.input(2, 3, 7, 9), g.feed(np.c_[[0, 1, 1, 0, 1, 0], REGIONS], np.float32)
    for shape, scale in [([2, 3], 0.5), ([7, 1], 1.0)]:
        g.add("MaxRoiPool", x, regions, pooled_shape=shape, spatial_scale=scale)
    g.check(tmp_path)


def test_col2im(tmp_path):
    """Against ONNX's reference."""
    g = Graph(18)
    for rank, stride, dilation, pad in product([2, 3], [1, 3], [1, 2], [0, 2]):
        image, block = np.array([7, 5, 3][:rank]), np.array([3, 2, 2][:rank])
        strides, dilations = np.array([stride, 2, 1][:rank]), np.array([dilation, 1, 1][:rank])
        pads = np.array([[pad, 0, 1][:rank], [1, pad, 0][:rank]])
        blocks = (image + pads.sum(0) - (block - 1) * dilations - 1) // strides + 1
        window = {"strides": strides, "dilations": dilations, "pads": pads.ravel()}
        g.add("Col2Im", g.input(2, 3 * block.prod(), blocks.prod()), image, block, **window)
    g.check(tmp_path, reference(g.model(), g.feeds))


def test_crops_and_reversals(tmp_path):
    g = Graph(18)
    for sizes in product([2, 3, 5, 8], [1, 4, 7]):
        g.add("CenterCropPad", g.input(4, 2, 5), sizes, axes=[-1, 0])
    for dtype in (np.float32, np.int64, bool):
        x = g.input(4, 5, 2, dtype=dtype)
        g.add("ReverseSequence", x, g.feed([4, 0, 1, 3, 2]))
        g.add("ReverseSequence", x, g.feed([5, 2, 1, 4]), batch_axis=0, time_axis=1)
    g.check(tmp_path)


def test_losses(tmp_path):
    g = Graph(13)
    for shape, reduction, weighted, ignored in product(
        [(6,), (2, 3, 2)], ["mean", "sum", "none"], [0, 1], [None, -100]
    ):
        classes = g.random(*shape, dtype=np.uint8).astype(np.int64) % 5
        classes.flat[1] = ignored or 0
        operands = [
            g.input(shape[0], 5, *shape[1:]),
            g.feed(classes),
            *[g.feed(1 + g.random(5) ** 2)] * weighted,
        ]
        attributes = {"reduction": reduction, "ignore_index": ignored}
        g.add("NegativeLogLikelihoodLoss", *operands, **attributes)
        g.add("SoftmaxCrossEntropyLoss", *operands, outputs=2, **attributes)
    g.check(tmp_path, reference(g.model(), g.feeds))


def as_parts(z):
    return np.stack([z.real, z.imag], -1)


@pytest.mark.parametrize(
    "length", [1, 12, 400, 257, 2 * 263, pytest.param(66000, marks=pytest.mark.release_only)]
)
def test_dft(length, tmp_path):
    """Against NumPy: by a table, by factors, by chirps, by both, and by factors twice."""
    g, expected = Graph(20), []
    real, parts = g.random(2, length, 1), g.random(2, length, 2)
    z = parts[..., 0] + 1j * parts[..., 1].astype(np.float64)
    g.add("DFT", g.feed(real), onesided=1)
    g.add("DFT", g.feed(parts), inverse=1)
    g.add("DFT", g.feed(parts), np.int64(length), inverse=1, onesided=1)
    expected = [
        as_parts(np.fft.rfft(real[..., 0])),
        as_parts(np.fft.ifft(z)),
        np.fft.irfft(z, length)[..., None],
    ]
    g.check(tmp_path, [y.astype(np.float32) for y in expected])


@pytest.mark.parametrize("opset", [17, 20])
def test_dft_axes_and_lengths(opset, tmp_path):
    g = Graph(opset)
    x = g.input(3, 6, 5, 2, dtype=np.float64)
    g.add("DFT", x)
    for axis, length, inverse in product([1, -2], [4, 9], [0, 1]):
        operands, attributes = ([], {"axis": axis}) if opset < 20 else ([np.int64(axis)], {})
        g.add("DFT", x, np.int64(length), *operands, inverse=inverse, **attributes)
    g.check(tmp_path)


def test_spectrograms(tmp_path):
    g = Graph(17)
    g.add("STFT", g.input(2, 1000), np.int64(160), g.input(512))
    g.add("STFT", g.input(2, 50, 1), np.int64(7), "", np.int64(9))
    g.add("STFT", g.input(2, 50, 2), np.int64(20), g.random(16), np.int64(16), onesided=0)
    for name, size, periodic in product(["Blackman", "Hamming", "Hann"], [2, 9], [0, 1]):
        g.add(f"{name}Window", np.int32(size), periodic=periodic)
    for bands, length, low, high in [(80, 400, 0, 8000), (8, 15, 300, 3400), (40, 512, 20, 7600)]:
        g.add("MelWeightMatrix", *np.int64([bands, length, 16000]), *np.float32([low, high]))
    g.check(tmp_path)


def test_tf_idf(tmp_path):
    g = Graph()
    pool = {
        "pool_int64s": [0, 2, 1, 1, 0, 2, 2, 1, 0, 1, 2, 2, 2, 2],
        "ngram_counts": [0, 2, 8],
        "ngram_indexes": [3, 0, 6, 1, 5, 2, 4],
    }
    inputs = [g.feed(g.random(*shape, dtype=np.uint8) % 3, np.int32) for shape in [(3, 12), (2,)]]
    for x, mode, (shortest, longest, skips) in product(
        inputs, ["TF", "IDF", "TFIDF"], [(1, 3, 0), (2, 2, 2), (1, 3, 50)]
    ):
        lengths = {"min_gram_length": shortest, "max_gram_length": longest, "max_skip_count": skips}
        g.add("TfIdfVectorizer", x, mode=mode, weights=g.random(7).tolist(), **lengths, **pool)
    g.check(tmp_path)


def test_det(tmp_path):
    """Against NumPy. Without pivoting the first two would divide by zero, or lose every digit."""
    g = Graph()
    matrices = [
        np.eye(5)[[3, 0, 4, 2, 1]],
        [[1e-20, 1, 1], [1, 1, 2], [1, 3, 1]],
        np.ones((3, 3)),
        np.zeros((2, 0, 0)),
    ]
    matrices += [g.random(2, 3, 6, 6), g.random(1, 1), g.random(0, 2, 2)]
    for matrix in matrices:
        g.add("Det", g.feed(matrix, np.float32))
    g.add("Det", g.input(30, 30, dtype=np.float64))
    g.check(tmp_path, [np.linalg.det(x) for x in g.feeds.values()])


@pytest.mark.parametrize(
    "dtype", [np.float16, BFLOAT16, np.float64], ids=lambda t: np.dtype(t).name
)
def test_other_floats_give_what_f32_does(dtype, tmp_path):
    """The operands are eighths, which every type holds."""
    graphs = {np.float32: Graph(23), dtype: Graph(23)}
    for kind, g in graphs.items():

        def small(*shape, g=g, kind=kind):
            return g.feed(g.random(*shape, dtype=np.int8) / 8, kind)

        g.add("GridSample", small(1, 2, 4, 4), small(1, 3, 3, 2))
        g.add("DFT", small(2, 12, 2))
        g.add("SoftmaxCrossEntropyLoss", small(3, 5), g.feed([4, 0, 1]), outputs=2)
        g.add("Attention", *(small(1, 2, 3, 4) for _ in range(3)), is_causal=1)
        g.add("LSTM", small(4, 2, 3), small(1, 8, 3), small(1, 8, 2), hidden_size=2, outputs=3)
    expected = onnx_runtime(graphs[np.float32].model(), graphs[np.float32].feeds)
    graphs[dtype].check(tmp_path, [y.astype(dtype) for y in expected])


@pytest.mark.parametrize(
    ("op", "shapes", "index"),
    [
        ("ReverseSequence", [(3, 1)], [4]),
        ("ReverseSequence", [(3, 1)], [-1]),
        ("NegativeLogLikelihoodLoss", [(1, 3)], [3]),
        ("RoiAlign", [(2, 1, 3, 3), (1, 4)], [2]),
        ("RoiAlign", [(2, 1, 3, 3), (1, 4)], [-1]),
    ],
)
def test_an_index_out_of_range_is_an_error(op, shapes, index, tmp_path):
    g = Graph()
    g.add(op, *(g.input(*shape) for shape in shapes), g.feed(index))
    with pytest.raises(KilnError, match="out of range"):
        g.run(tmp_path, "systolic")
