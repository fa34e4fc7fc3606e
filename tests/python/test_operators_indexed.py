"""Scatters, top k and running sums against NumPy, at sizes that take each of their methods."""

import numpy as np
import pytest

from command import FAMILIES, report
from graphs import Graph, KilnError
from texts import MODEL, normal, run, save

FOLDS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def scattered(x, indices, updates, axis, reduction):
    result = x.copy()
    for at in np.ndindex(indices.shape):
        place = (*at[:axis], indices[at], *at[axis + 1 :])
        old, new = result[place], updates[at]
        result[place] = FOLDS[reduction](old, new) if reduction in FOLDS else new
    return result


@pytest.mark.parametrize("is_known", [False, True])
@pytest.mark.parametrize(
    ("shape", "corner", "axis"),
    [((5, 4), (1, 4), 0), ((3, 6, 4), (2, 9, 3), 1), ((2, 3000), (2, 2500), 1), ((4,), (0,), 0)],
)
def test_scatter_elements_with_repeated_and_negative_indices(
    tmp_path, shape, corner, axis, is_known
):
    g = Graph()
    x, updates = g.random(*shape), g.random(*corner)
    indices = np.random.default_rng(1).integers(-shape[axis], shape[axis], corner)
    operands = g.feed(x), indices if is_known else g.feed(indices), g.feed(updates)
    reductions = ["none", "add", "max"] if x.size > 1000 else ["none", *FOLDS]
    for reduction in reductions:
        g.add("ScatterElements", *operands, axis=axis, reduction=reduction)
    g.check(tmp_path, [scattered(x, indices, updates, axis, r) for r in reductions])


def test_scatter_nd_of_rows_elements_and_bools(tmp_path):
    g = Graph()
    x, pairs = g.input(4, 5, 6), g.feed([[[0, -1], [3, 2]], [[1, 1], [2, 0]]])
    g.add("ScatterND", x, pairs, g.input(2, 2, 6))
    g.add("ScatterND", x, [[1, 2, 3], [1, 2, 3]], g.input(2), reduction="add")
    g.add("ScatterND", g.input(4, 3, dtype=bool), g.feed([[3], [0]]), g.input(2, 3, dtype=bool))
    g.check(tmp_path)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("tuples", [[[0, 3]], [[-3, 0]], [[0, 0], [2, 0]]])
def test_a_scatter_out_of_range_is_an_error(tmp_path, family, tuples):
    g = Graph()
    g.add("ScatterND", g.input(2, 3), g.feed(tuples), g.input(len(tuples)))
    with pytest.raises(KilnError, match="out of range"):
        g.run(tmp_path, family)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("op", "shapes", "index", "attributes"),
    [
        ("TensorScatter", [(1, 4, 1), (1, 2, 1)], [-1], {}),
        ("MaxUnpool", [(1, 1, 1)], [[[-1]]], {"kernel_shape": [2]}),
        ("RotaryEmbedding", [(1, 1, 1, 2), (5, 1), (5, 1)], [[-1]], {}),
        ("NegativeLogLikelihoodLoss", [(1, 3)], [-1], {}),
        ("ReverseSequence", [(3, 1)], [-1], {}),
    ],
)
def test_an_index_that_may_not_count_from_the_end(tmp_path, family, op, shapes, index, attributes):
    g = Graph(24)
    g.add(op, *(g.input(*shape) for shape in shapes), g.feed(index), **attributes)
    with pytest.raises(KilnError, match="a negative index or length is out of range"):
        g.run(tmp_path, family)


def test_a_scatter_at_the_greatest_rank(tmp_path):
    g, ones = Graph(), (1,) * 14
    indices = np.reshape([2, 0, 2, 1], (*ones, 2, 2))
    g.add("ScatterElements", g.input(*ones, 3, 2), g.feed(indices), g.input(*ones, 2, 2), axis=-2)
    g.check(tmp_path)


def test_indices_that_are_repeated_for_each_column_are_sorted_once():
    def traffic(shape):
        save(f"""g (float[900,32] x, int64[{shape}] i, float[5000,32] u) => (float[900,32] y) {{
            shape = Shape(u)
            all = Expand(i, shape)
            y = ScatterElements<reduction = "add">(x, all, u)
        }}""")
        return report("profile", MODEL, "-t", "systolic")["dram_bytes"]

    assert traffic("5000,32") > 10 * traffic("5000,1")
    x, updates = normal(900, 32), normal(5000, 32)
    indices = np.random.default_rng(0).integers(0, 900, (5000, 1))
    (y,) = run({"x": x, "i": indices, "u": updates})
    np.add.at(x, indices[:, 0], updates)
    np.testing.assert_allclose(y, x, atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "axis", "k", "dtype"),
    [
        ((3, 40, 2), 1, 40, np.float16),
        ((7,), 0, 0, np.float32),
        ((2, 5000), 1, 1, np.int64),
        ((300, 2), 0, 1, np.float32),
        ((3000, 3), 0, 21, np.uint8),
        ((2100,), 0, 2100, np.float32),
    ],
)
def test_top_k_breaks_ties_by_position(tmp_path, shape, axis, k, dtype):
    g = Graph()
    x = g.random(*shape, dtype=np.int8).astype(dtype)
    if x.dtype.kind == "f":
        x.flat[[1, 3, 4]] = np.inf, -np.inf, -0.0
    expected = []
    for largest in (0, 1):
        g.add("TopK", g.feed(x), [k], axis=axis, largest=largest, outputs=2)
        keys = x.astype(np.float64) * (-1 if largest else 1)
        order = np.argsort(keys, axis, kind="stable").take(range(k), axis)
        expected += [np.take_along_axis(x, order, axis), order]
    g.check(tmp_path, expected)


def test_top_k_takes_a_nan_for_the_greatest(tmp_path):
    g = Graph()
    g.add("TopK", g.feed([1, np.nan, 3], np.float32), [2], outputs=2)
    g.check(tmp_path, [np.float32([np.nan, 3]), np.int64([1, 2])])


def test_an_unfused_sort_fits_a_small_mesh():
    save("""g (float[2048] x) => (float[2048] y, int64[2048] i) <int64[1] k = {2048}> {
        y, i = TopK(x, k)
    }""")
    x, small = normal(2048), ["--set", "mesh.rows=3", "--set", "mesh.cols=3"]
    _, order = run({"x": x}, "-O0", *small, family="wafer")
    assert order.tolist() == np.argsort(-x, kind="stable").tolist()


@pytest.mark.parametrize("operator", ["TopK(x, k)", "ScatterElements<axis=1>(x, i, x)"])
def test_many_short_rows_fit_a_small_mesh_unfused(operator):
    """All their pairs would take several times its memory."""
    sorts = operator.startswith("TopK")
    save(f"""g (float[32,64] x, int64[32,64] i) => (float[32,64] y) <int64[1] k = {{64}}> {{
        {"y, order" if sorts else "y"} = {operator}
    }}""")
    x, small = normal(32, 64), ["--set", "mesh.rows=3", "--set", "mesh.cols=3"]
    reversed_places = np.tile(np.arange(64)[::-1], (32, 1))
    (y,) = run({"x": x, "i": reversed_places}, "-O0", *small, family="wafer")
    assert y.tolist() == (np.sort(x) if sorts else x)[:, ::-1].tolist()
