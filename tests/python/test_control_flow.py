"""If, Loop and Scan, and the sequences and optionals that pass through them."""

import numpy as np
import pytest

from command import FAMILIES, TARGET, refusal, report
from graphs import assert_close
from texts import MODEL, check, function, imported_ops, normal, parse, refused, run, save

X = normal(2, 3)


def test_a_branch_on_data_reads_outer_values_of_unsorted_nodes() -> None:
    text = """g (bool c, float[1] d, float[2,3] x) => (y, z) <float[3] w = {1, 2, 3}> {
        y, z = If(c) <
            then_branch = a () => (p, late) <float[3] v = {4, 5, 6}> { p = Mul(late, v) },
            else_branch = b () => (p, q) {
                q = Add(p, w)
                k = Cast<to = 9>(d)
                p = If(k) <then_branch = e () => (r) { r = Neg(late) },
                           else_branch = f () => (r) { r = Abs(x) }>
            }>
        late = Tanh(x)
    }"""
    save(text)
    late, w = np.tanh(X), np.float32([1, 2, 3])
    cases = [(True, 0, [late * (w + 3), late]), (False, 1, [-late, w - late])]
    for c, d, expected in [*cases, (False, 0, [abs(X), abs(X) + w])]:
        for family in FAMILIES:
            feeds = {"c": np.array(c), "d": np.float32([d]), "x": X}
            assert_close(run(feeds, family=family), expected)
    assert imported_ops().count("if") == 2


def test_a_constant_condition_imports_one_branch() -> None:
    save("""g (float[2,3] x) => (y) <int64 six = {6}> {
        noise = RandomNormalLike(x)
        n = Size(x)
        c = Equal(n, six)
        y = If(c) <then_branch = a () => (p) { p = Neg(x) },
                   else_branch = b () => (q) { p = MatMul(x, x) r = local.G(p) q = Add(r, noise) }>
    }""")
    assert_close(run({"x": X}), [-X])
    assert "if" not in imported_ops()


def test_a_branch_that_cannot_be_compiled_suggests_a_constant_condition() -> None:
    message = refused("""g (bool c, float[2,3] x) => (y) {
        y = If(c) <then_branch = a () => (p) { p = MatMul(x, x) }, else_branch = b () => (x) {}>
    }""")
    assert 'node "MatMul_0" (MatMul) in the then_branch of node "If_0" (If)' in message
    assert "to leave out its then_branch" in message and "add --const c=FILE" in message


def test_branches_may_differ_only_in_what_is_unused() -> None:
    text = """g (bool c, float[2,3] x) => (%s) {
        y, z = If(c) <then_branch = a () => (p, q) { p = Neg(x) q = Transpose(x) },
                      else_branch = b () => (p, q) { p = Abs(x) q = Identity(x) }>
    }"""
    message = refused(text % "y, z")
    assert 'node "If_0" (If): its branches give f32[3,2] and f32[2,3] for "z"' in message
    assert "--const c=FILE" in message
    save(text % "y")
    assert_close(run({"c": np.array(False), "x": X}), [abs(X)])


def test_a_shape_that_both_branches_give_stays_constant() -> None:
    text = """g (bool c, float[2,3] x) => (y) {
        s, t = If(c) <then_branch = a () => (p, q) { q = Neg(x) p = Shape(q) },
                      else_branch = b () => (p, q) { q = Abs(x) p = Shape(q) }>
        y = Reshape(t, s)
    }"""
    save(text)
    assert_close(run({"c": np.array(True), "x": X}), [-X])


LOOP = """g (int64 n, bool go, float[2,3] x) => (%s)
    <int64 five = {5}, int64 zero = {0}, int64 most = {9223372036854775807}, bool yes = {1},
     bool no = {0}, float bound = {40}> {
    w = Abs(x)
    y, rows = Loop(%s, %s, x) <body = b (int64 i, bool c, float[2,3] v) => (bool d, u, row) {
        k = Cast<to = 1>(i)
        t = Add(v, k)
        u = Add(t, w)
        row = ReduceSum<keepdims = 0>(u)
        d = %s
    }>
}"""
ALWAYS, WHILE = "Identity(c)", "Less(row, bound)"


def loop_inputs(n: int = 3, go: bool = True) -> dict[str, np.ndarray]:
    return {"n": np.array(n), "go": np.array(go), "x": X}


@pytest.mark.parametrize("start", ['""', "yes"])
def test_a_counted_loop_stacks_its_rows(start: str) -> None:
    check(LOOP % ("y, rows", "five", start, ALWAYS), loop_inputs())
    assert imported_ops().count("loop") == 1


@pytest.mark.parametrize(
    ("trips", "start", "condition"),
    [
        ("n", '""', ALWAYS),
        ("n", "go", WHILE),
        ("five", "go", ALWAYS),
        ("most", "yes", WHILE),
        ('""', "go", WHILE),
    ],
)
def test_a_loop_that_data_ends(trips: str, start: str, condition: str) -> None:
    cases = [loop_inputs(2), loop_inputs(9), loop_inputs(-1), loop_inputs(go=False)]
    check(LOOP % ("y", trips, start, condition), *cases, families=["systolic"])
    check(LOOP % ("y", trips, start, condition), cases[1], families=FAMILIES[1:])
    assert imported_ops().count("loop") == 1


@pytest.mark.parametrize(("trips", "start"), [("zero", "go"), ("n", "no")])
def test_a_loop_without_turns(trips: str, start: str) -> None:
    save(LOOP % ("y, rows", trips, start, WHILE))
    assert_close(run(loop_inputs()), [X, np.zeros(0, np.float32)])


@pytest.mark.parametrize(
    ("trips", "start", "condition", "part"),
    [
        ("five", "yes", WHILE, "depends on the data; carry a tensor of the greatest size"),
        ("five", "go", ALWAYS, 'its scan output "rows" needs a fixed length'),
        ("five", "go", ALWAYS, "add --const go=FILE"),
        ("n", "yes", ALWAYS, "add --const n=FILE"),
        ("most", "yes", ALWAYS, "it never ends"),
        ('""', "go", ALWAYS, "it never ends"),
    ],
)
def test_a_stack_of_unknown_length_is_refused(
    trips: str, start: str, condition: str, part: str
) -> None:
    message = refused(LOOP % ("y, rows", trips, start, condition))
    assert 'node "Loop_1" (Loop)' in message and part in message


GROWING = """g (float[2,3] x) => (y) <int64 n = {%d}> {
    y = Loop(n, "", x) <body = b (int64 i, bool c, float[] v) => (c, u) {
        u = Concat<axis = 0>(v, x)
    }>
}"""
SLICING = """g (int64 m, float[2,3] x) => (y) <int64 n = {3}, int64[1] a = {1}, int64[1] z = {0}> {
    y = Loop(%s, "", x) <body = b (int64 i, bool c, float[2,3] v) => (c, u) {
        end = Add(i, a)
        part = Slice(v, z, end, a)
        mean = ReduceMean(part, a)
        u = Sub(v, mean)
    }>
}"""


def test_a_loop_is_unrolled_if_its_turns_differ_in_a_shape() -> None:
    save(GROWING % 3)
    assert_close(run({"x": X}), [np.tile(X, (4, 1))])
    expected = X
    for end in (1, 2, 3):
        expected = expected - expected[:, :end].mean(1, keepdims=True)
    save(SLICING % "n")
    assert_close(run({"m": np.array(0), "x": X}), [expected])
    assert "loop" not in imported_ops()


def test_a_loop_that_cannot_be_unrolled_says_why() -> None:
    message = refused(GROWING % 5000)
    assert '"y" changes from f32[2,3] to f32[4,3]' in message and "more than 4096 turns" in message
    message = refused(SLICING % "m")
    assert 'node "Slice_1" (Slice) in the body of node "Loop_0" (Loop)' in message
    assert "add --const m=FILE" in message and "Gather takes positions" in message
    message = refused("""g (float[3] x) => (rows) <int64 n = {5000}, bool go = {1}> {
        rows = Loop(n, go) <body = b (int64 i, bool c) => (d, u) { d = Less(i, n) u = Neg(x) }>
    }""")
    assert "more than 4096 turns; end it by its trip count alone" in message


def test_a_carried_value_that_nothing_reads_is_dropped() -> None:
    save("""g (int64 n, float[2,3] x) => (y) {
        y, idle = Loop(n, "", x, x) <body = b (int64 i, bool c, v, last) => (c, u, found) {
            u = Add(v, x)
            found = Bernoulli(u)
        }>
    }""")
    assert_close(run({"n": np.array(3), "x": X}), [4 * X])


def test_a_loop_over_constants_can_give_a_shape() -> None:
    save("""g (float[2,3] x) => (y) <int64 n = {2}, int64 first = {4}, int64 one = {1}> {
        last, sizes = Loop(n, "", first) <body = b (int64 i, bool c, int64 v) => (c, u, u) {
            u = Sub(v, one)
        }>
        y = Reshape(x, sizes)
    }""")
    assert_close(run({"x": X}), [X.reshape(3, 2)])


def test_loops_nest_and_hold_branches() -> None:
    text = """g (float[3,3] x) => (float[3,3] y, float[3,2,3] z)
        <int64 m = {3}, int64 n = {2}, float zero = {0}> {
        y, z = Loop(m, "", x) <body = a (int64 i, bool c, float[3,3] v) => (bool e, u, rows) {
            e = Identity(c)
            u, rows = Loop(n, "", v) <body = b (int64 j, bool d, float[3,3] w) => (bool f, t, row) {
                f = Identity(d)
                row = Gather(w, i)
                sum = ReduceSum<keepdims = 0>(row)
                is_up = Greater(sum, zero)
                t = If(is_up) <then_branch = p () => (float[3,3] r) { r = MatMul(w, x) },
                               else_branch = q () => (float[3,3] r) { r = Sub(x, w) }>
            }>
        }>
    }"""
    check(text, {"x": normal(3, 3)})
    assert imported_ops().count("loop") == 2
    assert report("inspect", MODEL)["macs"] == 3 * 2 * 27
    kernels = report("profile", MODEL, *TARGET)["kernels"]
    path = "Loop_0/body/Loop_1/body/If_4/then_branch/MatMul_0"
    assert path in [node for kernel in kernels for node in kernel["nodes"]]


def test_a_function_holds_control_flow() -> None:
    text = f"""g (float[2,3] x) => (y) {{ y = local.F<turns = 3, factor = 0.5>(x) }}
    {function()} F <turns, factor> (x) => (y) {{
        n = Constant<value_int: int = @turns>()
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[2,3] v) => (bool d, float[2,3] u) {{
            d = Identity(c)
            k = Constant<value_float: float = @factor>()
            t = Mul(v, k)
            u = Add(t, x)
        }}>
    }}"""
    check(text, {"x": X})


def test_nested_unrolling_is_bounded() -> None:
    inner = """w = Loop(n, "", v) <body = c (int64 j, bool d, float[] p) => (d, q) {
        q = Concat<axis = 0>(p, x)
    }>"""
    text = GROWING.replace("u = Concat<axis = 0>(v, x)", f"{inner} u = Identity(w)") % 4000
    assert "more than 1000000 nodes" in refusal("inspect", save(text))


SCAN_BODY = """body = b (float[2] v, float[2] p, float[2] q)
    => (float[2] u, float[2] r, float[2] s) {
    t = Mul(v, p)
    u = Add(t, q)
    r = Neg(u)
    s = Sub(p, q)
}"""


@pytest.mark.parametrize("opset", [11, 21])
def test_scan_along_axes_in_both_directions(opset: int) -> None:
    text = f"""g (float[2] h, float[5,2] a, float[2,5] b) => (y, first, second) {{
        y, first, second = Scan(h, a, b) <num_scan_inputs = 2, scan_input_axes = [0, -1],
            scan_input_directions = [1, 0], scan_output_axes = [-1, 0],
            scan_output_directions = [0, 1], {SCAN_BODY}>
    }}"""
    check(text, {"h": normal(2), "a": normal(5, 2), "b": normal(2, 5)}, opset=opset)
    assert imported_ops().count("loop") == 1
    assert "differ in length: 5 and 4" in refused(text.replace("[2,5] b", "[2,4] b"))
    assert "axis 2 is out of range" in refused(text.replace("[0, -1]", "[0, 2]"))
    assert "only 0 and 1" in refused(text.replace("[1, 0]", "[2, 0]"))


@pytest.mark.parametrize("lengths", ['""', "n"])
def test_scan_with_a_batch_axis(lengths: str) -> None:
    text = f"""g (int64[3] n, float[3,2] h, float[3,4,2] a, float[3,4,2] b) => (y, first, second) {{
        y, first, second = Scan({lengths}, h, a, b) <num_scan_inputs = 2, directions = [0, 1],
            {SCAN_BODY}>
    }}"""
    feeds = {"n": np.array([4, 1, 3]), "h": normal(3, 2), "a": normal(3, 4, 2)}
    check(text, feeds | {"b": feeds["a"][::-1] + 1}, opset=8)


@pytest.mark.parametrize(
    ("node", "part"),
    [
        ("y = If(x) <then_branch = a () => (x) {}, else_branch = a () => (x) {}>", "single bool"),
        ("y = If(c) <then_branch = a () => (x, x) {}, else_branch = a () => (x) {}>", "2 outputs"),
        ("y = If(c) <then_branch = 1, else_branch = a () => (x) {}>", "of type GRAPH"),
        ("y = If(c) <then_branch = a () => (x) {}>", "else_branch is missing"),
        ("y = If(c) <then_branch = a () => (y) {}, else_branch = a () => (x) {}>", "a cycle"),
        ("y = If(c) <then_branch = a () => (p) {p = Neg(q)}>", '(Neg): its input "q" is not'),
        ('y = Loop("", c, x) <body = a (i, d) => (d, x) {}>', "but must have 3 and 2"),
        ('y = Loop("", c, x, x) <body = a (i, d, p, q) => (d, p, q) {}>', "carries 2 values"),
        ("y = Scan(x) <num_scan_inputs = 2, body = a (p) => (p) {}>", "fewer inputs"),
        ("y = Scan(c) <num_scan_inputs = 1, body = a (p) => (p) {}>", "out of range"),
    ],
)
def test_malformed_control_flow_names_the_node(node: str, part: str) -> None:
    message = refused(f"g (bool c, float[2,3] x) => (y) {{ {node} }}")
    assert f'node "{node.split()[2].split("(")[0]}_0"' in message and part in message


# Sequences and optionals.


def test_sequences_are_built_taken_apart_and_given_out() -> None:
    text = """g (float[2,3] x, int64 at) => (s, n, picked, joined, stacked, mapped)
        <int64 two = {2}, int64 back = {-2}, int64[2] sizes = {1, 2}> {
        columns = SplitToSequence<axis = -1, keepdims = 0>(x)
        picked = SequenceAt(columns, at)
        stacked = ConcatFromSequence<axis = 0, new_axis = 1>(columns)
        a = SplitToSequence<axis = 1>(x, two)
        b = SplitToSequence<axis = 1>(x, sizes)
        last = SequenceAt(b, back)
        c = SequenceInsert(a, last)
        d = SequenceInsert(a, x)
        e = SequenceInsert(d, last, back)
        f = SequenceErase(e, two)
        s = Identity(f)
        n = SequenceLength(e)
        joined = ConcatFromSequence<axis = 1>(c)
        mapped = SequenceMap(c, last) <body = m (float[] p, float[] q) => (float[] r) {
            r = Mul(p, q)
        }>
    }"""
    check(text, {"x": X, "at": 2}, {"x": X, "at": -3})
    names = [port["name"] for port in report("inspect", MODEL)["outputs"]]
    assert names[:4] == ["s[0]", "s[1]", "s[2]", "n"]
    np.savez("far.npz", x=X, at=3)
    assert "SequenceAt_1" in refusal("run", MODEL, *TARGET, "-i", "far.npz")


def test_sequences_pass_through_branches_and_loops() -> None:
    text = """g (bool c, float[2,3] x) => (y, z) <int64 n = {3}, int64 zero = {0}> {
        w = Neg(x)
        none = SequenceEmpty()
        pair = If(c) <then_branch = a () => (seq(float[]) p) { p = SequenceConstruct(x, w) },
                      else_branch = b () => (seq(float[]) p) { p = SequenceConstruct(w, w) }>
        y = Loop(n, "", pair) <body = d (int64 i, bool g, seq(float[]) s)
            => (bool h, seq(float[]) t) {
            h = Identity(g)
            first = SequenceAt(s, zero)
            rest = SequenceErase(s, zero)
            sum = Add(first, x)
            t = SequenceInsert(rest, sum)
        }>
        z = Loop(n, "", none) <body = e (int64 i, bool g, seq(float[]) s)
            => (bool h, seq(float[]) t) {
            h = Identity(g)
            k = Cast<to = 1>(i)
            scaled = Mul(x, k)
            t = SequenceInsert(s, scaled)
        }>
    }"""
    check(text, {"c": True, "x": X}, {"c": False, "x": X})
    assert imported_ops().count("loop") == 1


def test_optionals() -> None:
    text = """g (float[2,3] x) => (has, lacks, y) {
        some = Optional(x)
        none = Optional()
        has = OptionalHasElement(some)
        lacks = OptionalHasElement(none)
        y = If(lacks) <then_branch = a () => (p) { p = OptionalGetElement(none) },
                       else_branch = b () => (p) { p = OptionalGetElement(some) }>
    }"""
    save(text)
    assert_close(run({"x": X}), [True, False, X])
    assert "the optional is empty" in refused(text.replace("If(lacks)", "If(has)"))


def test_a_sequence_as_an_input_has_the_elements_that_are_bound() -> None:
    text = "g (seq(float[]) s) => (y) { y = ConcatFromSequence<axis = 0>(s) }"
    model = parse(text)
    assert "add --shape 's[0]'=" in refused(model)
    assert_close(run({"s[0]": X, "s[1]": X[:1]}), [np.concatenate([X, X[:1]])])


@pytest.mark.parametrize(
    ("node", "part"),
    [
        ("y = Neg(s)", 'its input "s" is a sequence of 2 (f32[2,3], f32[3,2]), but must be a'),
        ("y = SequenceLength(x)", "must be a sequence"),
        ("y = SequenceAt(s, two)", "position 2 is out of range for a sequence of 2"),
        ("y = SequenceAt(s, at)", "not of one shape"),
        ("y = SequenceAt(s, s)", "must be a tensor"),
        ("y = SequenceErase(s, at)", "--const at=FILE"),
        ("y = SequenceInsert(s, at)", "not both f32 and i64"),
        ("y = SequenceInsert(s, s)", "holds tensors"),
        ("y = ConcatFromSequence<axis = 0, new_axis = 1>(s)", "cannot be stacked"),
        ("y = SplitToSequence(x, sizes)", "do not add up to 2"),
    ],
)
def test_a_misused_sequence_names_the_node(node: str, part: str) -> None:
    message = refused(f"""g (float[2,3] x, int64 at) => (y)
        <int64 two = {{2}}, int64[2] sizes = {{2, 1}}> {{
        t = Transpose(x)
        s = SequenceConstruct(x, t)
        {node}
    }}""")
    assert '_2" (' in message and part in message
