"""Functions in a model, and in the libraries that --op-library names."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper

from command import TARGET, refusal, report
from graphs import assert_close
from texts import MODEL, function, normal, parse, refused, run, save

X = normal(2, 3)
MAIN = "g (float[2,3] x) => (y) { y = local.F(x) }"


def test_calls_nest_and_pass_attributes_on() -> None:
    text = f"""g (float[2,3] x) => (a, b, c, d) <float low = {{0}}> {{
        a, b = local.Outer<slope = 0.5>(x, low)
        c, d = local.Outer(a)
    }}
    {function()} Outer <slope> (x, low) => (y, z) {{
        t = Clip(x, low)
        y = local.Inner<alpha: float = @slope>(x)
        z = Elu<alpha: float = @slope>(t)
    }}
    {function()} Inner <alpha: float = 0.25> (x) => (y) {{
        y = LeakyRelu<alpha: float = @alpha>(x)
    }}"""
    save(text)
    a = np.where(X < 0, X / 2, X)
    expected = [a, np.maximum(X, 0), np.where(a < 0, a / 4, a), np.where(a < 0, np.expm1(a), a)]
    assert_close(run({"x": X}), expected)
    uses = {use["name"]: use for use in report("inspect", MODEL)["operators"]}
    assert uses["LeakyRelu"]["count"] == 2 and uses["local.Inner"]["function"]
    kernels = report("profile", MODEL, *TARGET)["kernels"]
    assert "Outer_1/Inner_1/LeakyRelu_0" in [node for k in kernels for node in k["nodes"]]


def test_a_graph_as_an_attribute_reads_the_callers_values() -> None:
    save(f"""g (float[2,3] x) => (y) {{
        y = local.F<work = a () => (p) {{ p = Neg(t) }}>(x)
        t = Abs(x)
    }}
    {function()} F <work> (t) => (y) {{
        c = Constant<value = bool {{1}}>()
        y = If(c) <then_branch: graph = @work, else_branch: graph = @work>
    }}""")
    assert_close(run({"x": X}), [-abs(X)])


def test_overloads_and_a_functions_own_opset() -> None:
    model = parse(f"""g (float[2,3,4] x) => (a, b) {{ a = local.F(x) b = local.F(x) }}
    {function(11)} F (x) => (y) {{ y = Softmax(x) }}
    {function(13)} F (x) => (y) {{ y = Softmax(x) }}""")
    assert '"local.F" is defined twice' in refused(model)
    model.functions[1].overload = model.graph.node[1].overload = "new"
    save(model)
    x = normal(2, 3, 4)
    powers = np.exp(x)
    expected = [powers / powers.sum(axes, keepdims=True) for axes in [(1, 2), 2]]
    assert_close(run({"x": x}), expected)


@pytest.mark.parametrize(
    ("body", "part"),
    [
        ("(x) => (y) { y = local.F(x) }", 'the function "local.F" calls itself'),
        ("(x) => (y) { y = Add(x, z) }", '"local.F": node "Add_0" (Add): its input "z" is not'),
        ("() => (y) { y = Constant<value_int = 1>() }", "but the function has 0 and 1"),
        ("(x) => (y) { y = MatMul(x, x) }", 'node "MatMul_0" (MatMul) in the function of node'),
        ("(x, z) => (y) { y = Add(x, z) }", "input 1 is required"),
        ("(x, z) => (z) {}", 'its output "y" gets no value'),
        ("(x) => (y) { y = Bernoulli(x) }", 'Bernoulli (1 node): "F_0/Bernoulli_0"'),
    ],
)
def test_a_fault_in_a_function_names_it(body: str, part: str) -> None:
    message = refused(f"{MAIN} {function()} F {body}")
    assert "F_0" in message and part in message


def chain_of_functions(length: int, calls: int) -> str:
    def level(i: int) -> str:
        nodes = " ".join(f"v{c + 1} = local.F{i + 1}(v{c})" for c in range(calls))
        return f"{function()} F{i or ''} (v0) => (v{calls}) {{ {nodes} }}"

    last = f"{function()} F{length} (x) => (y) {{ y = Neg(x) }}"
    return " ".join([MAIN, *map(level, range(length)), last])


def test_expansion_is_bounded() -> None:
    save(chain_of_functions(98, 1))
    assert_close(run({"x": X}), [-X])
    assert "nested more than 100 deep" in refused(chain_of_functions(3000, 1))
    assert "more than 1000000 nodes" in refused(chain_of_functions(80, 2))


def test_libraries_define_operators() -> None:
    text = "g (float[2,3] x) => (y) { y = local.F<shift = float[3] {1, 2, 3}>(x) }"
    assert "--op-library FILE" in refused(text)
    bare = f"""{function()} F <shift> (x) => (y) {{
        s = Constant<value: tensor = @shift>()
        t = local.G(x)
        y = Add(t, s)
    }}"""
    Path("f.pb").write_bytes(onnx.parser.parse_function(bare).SerializeToString())
    library = parse(f"""empty () => () {{}}
        {function()} G (x) => (y) {{ w = Constant<value = float {{0}}>() y = Mul(x, w) }}
        {function()} F (x) => (y) {{ y = Abs(x) }}""")
    library.functions[0].node[0].attribute[0].t.CopyFrom(numpy_helper.from_array(X))
    Path("lib").mkdir()
    external = {"location": "w.bin", "size_threshold": 0, "convert_attribute": True}
    onnx.save(library, "lib/g.onnx", save_as_external_data=True, **external)
    assert Path("lib/w.bin").stat().st_size == X.nbytes
    flags = ["--op-library", "f.pb", "--op-library", "lib/g.onnx"]
    assert_close(run({"x": X}, *flags), [X * X + np.float32([1, 2, 3])])
    assert not report("inspect", MODEL, *flags)["unsupported"]
    for path in ("f.pb", "lib/w.bin"):
        assert "overwrite" in refusal("compile", MODEL, *TARGET, *flags, "-o", path, status=2)


def test_a_file_that_is_no_library() -> None:
    Path("page.onnx").write_text("\n<html>")
    message = refused(MAIN, "--op-library", "page.onnx")
    assert message.startswith("the operator library page.onnx: the file is an HTML page")
    assert "it holds no functions" in refused(MAIN, "--op-library", MODEL)
    assert "absent.onnx" in refused(MAIN, "--op-library", "absent.onnx")


@pytest.mark.parametrize(
    ("given", "declared", "part"),
    [
        ("alpha = 0.1", "<size, alfa: float = 0.5>", 'no attribute "alpha"; did you mean "alfa"?'),
        ("sise = 1", "<size, alfa: float = 0.5>", 'no attribute "sise"; did you mean "size"?'),
        ("alpha = 0.1", "", 'no attribute "alpha"; it takes none'),
        ("size = 1, size = 2", "<size>", 'the attribute "size" is given twice'),
    ],
)
def test_a_call_gives_only_declared_attributes(given: str, declared: str, part: str) -> None:
    message = refused(f"""g (float[2,3] x) => (y) {{ y = local.F<{given}>(x) }}
    {function()} F {declared} (x) => (y) {{ y = Neg(x) }}""")
    assert 'node "F_0" (F)' in message and part in message


@pytest.mark.parametrize("start", ["", "\n"])
def test_a_library_in_text_must_be_serialised(start: str) -> None:
    Path("library.txt").write_text(f"{start}{function()} F (x) => (y) {{ y = Neg(x) }}")
    message = refused(MAIN, "--op-library", "library.txt")
    assert "the file is text" in message and "SerializeToString" in message
