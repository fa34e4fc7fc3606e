"""Models that cannot be compiled whole: refusals, inspect, cuts and --skip-unsupported."""

import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper

from command import DEMO, DEMO_OPTIONS, KILN, TARGET, refusal, report, succeed
from graphs import assert_close
from texts import MODEL, check, function, normal, parse, refused, run, save

X, W = normal(4, 4), normal(4, 4)[::-1]

# A body, a step that Kiln lacks, and a head.
DETECTOR = """g (float[batch,4] x, float[4,4] w) => (float[?,4] y, float[batch,4] side)
    <float[rows,4] kept> {
    features = MatMul(x, w)
    scores = Relu(features)
    side = Neg(x)
    kept = local.Pick(scores)
    head = MatMul(kept, w)
    y = Tanh(head)
}"""
BATCH = ["--dim", "batch=4"]


def test_every_obstacle_is_named_at_once_with_its_reason() -> None:
    text = """g (float[4] x, int64[1] s, int64[1] e, string[2] t) => (a, d, f, h) {
        noise = RandomUniformLike(x)
        a = ImageDecoder(noise)
        d = Slice(x, s, e)
        f = StringConcat(t, t)
        c = Cast<to = 9>(noise)
        h = If(c) <then_branch = p () => (r) { r = Multinomial(x) }, else_branch = q () => (x) {}>
        unused = Bernoulli(x)
    }"""
    message = refused(text)
    for part in [
        'RandomUniformLike (1 node): "RandomUniformLike_0"\n    its result is random',
        'ImageDecoder (1 node): "ImageDecoder_1"\n    nothing bounds the shape of its result',
        'StringConcat (1 node): "StringConcat_3"\n    it works on strings',
        '"If_5/then_branch/Multinomial_0"',
        'input "t": the type string is not supported',
        'node "Slice_2" (Slice): its input "s" must be known at compile time',
    ]:
        assert part in message
    assert "Bernoulli" not in message
    found = report("inspect", MODEL)
    assert found["needed_constants"] == ["s", "e"] and len(found["unsupported"]) == 6


def test_a_shape_that_is_computed_from_data_asks_for_no_constant() -> None:
    message = refused("""g (float[1,1] x) => (y) {
        t = MatMul(x, x) n = Cast<to = 7>(t) y = Reshape(x, n)
    }""")
    assert "is computed as the model runs" in message and "--const" not in message


def test_shapes_that_depend_only_on_constants_are_folded() -> None:
    text = """g (float[4,4] x) => (a, b, c)
        <float[2,3] m = {0, 1.5, 0, -1, 0, 2}, bool[3] k = {1, 0, 1}> {
        a = NonZero(m)
        b = Compress<axis = -1>(x, k)
        c = Compress(x, k)
    }"""
    check(text, {"x": X})


def test_inspect_says_what_to_do_next() -> None:
    save(DETECTOR)
    text = succeed("inspect", MODEL)
    assert "needs       --dim batch=N" in text and "add --outputs side,scores\n" in text
    assert "unsupported Pick_3 (local.Pick): Kiln has no such operator" in text
    assert report("inspect", MODEL)["macs"] is None
    bound = report("inspect", MODEL, *BATCH)
    assert (bound["macs"], bound["unbound_dims"]) == (64, [])
    cut = report("inspect", MODEL, *BATCH, "--outputs", ",".join(bound["suggested_outputs"]))
    assert not cut["unsupported"]
    assert cut["outputs"][1] == {"name": "scores", "type": "f32", "shape": [4, 4]}


def test_inspect_counts_the_multiply_adds_that_a_profile_does() -> None:
    macs = report("profile", DEMO, *DEMO_OPTIONS)["macs"]
    assert report("inspect", DEMO, "--dim", "batch=8")["macs"] == macs


def test_inspect_reports_an_invalid_node_after_the_rest() -> None:
    save("g (float[2,3] x) => (y) { y = Softmax<axis = 5>(x) }")
    assert 'node "Softmax_0" (Softmax): axis 5 is out of range' in refusal("inspect", MODEL)


def test_outputs_cut_away_what_follows() -> None:
    save(DETECTOR)
    outputs = run({"x": X, "w": W}, "--outputs", "scores, features\r\n", "--outputs", "x")
    assert_close(outputs, [np.maximum(X @ W, 0), X @ W, X])
    assert_close(run({"x": X}, "--outputs", "side"), [-X])
    assert report("verify", MODEL, *TARGET, *BATCH, "--outputs", "scores")["matches"]


def inputs_of(*options: str) -> list[tuple[str, str, list[int]]]:
    entry = report("compile", MODEL, *TARGET, *options)["entries"][0]
    return [(port["name"], port["type"], port["shape"]) for port in entry["inputs"]]


def test_inputs_take_their_shapes_from_whatever_knows_them() -> None:
    save(DETECTOR.replace("<float[rows,4] kept>", "<float[rows,4] kept, int8[7] features>"))
    before = ["--inputs", "features", "--outputs", "scores"]
    assert inputs_of(*before, *BATCH) == [("features", "f32", [4, 4])]
    assert inputs_of(*before, "--shape", "features=9") == [("features", "f32", [9])]
    after = ["--inputs", "kept", "--outputs", "y"]
    assert inputs_of(*after, "--dim", "rows=2") == [("kept", "f32", [2, 4]), ("w", "f32", [4, 4])]
    assert "add --dim rows=N" in refusal("compile", MODEL, *TARGET, *after)
    assert_close(run({"kept": X[:3], "w": W}, *after), [np.tanh(X[:3] @ W)])
    last = ["--inputs", "head", "--outputs", "y"]
    assert "add --shape head=" in refusal("compile", MODEL, *TARGET, *last)
    assert inputs_of(*last, "--shape", "head=2x5") == [("head", "f32", [2, 5])]
    assert inputs_of(*last, "--shape", "head=f16:2") == [("head", "f16", [2])]
    assert inputs_of(*last, "--shape", "head=f64[]") == [("head", "f64", [])]


def test_a_cut_input_replaces_one_output_of_a_node_or_a_weight() -> None:
    save("""g (float[4,4] x) => (y) <float w = {2}> {
        a, b = Split<num_outputs = 2>(x)
        y = Sum(a, b, w)
    }""")
    feeds = {"b": W[:2], "w": np.float32(5), "x": X}
    assert_close(run(feeds, "--inputs", "b,w"), [X[:2] + W[:2] + 5])


@pytest.mark.parametrize("name", ["a,b", "a\\,b\\", "it's $x", "new\nline", " ", "größe=1"])
def test_the_suggested_cut_can_be_pasted_into_a_shell(name: str) -> None:
    model = parse("g (float[4] x) => (y) { t = Neg(x) y = local.G(t) }")
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = name
    flag = refused(model).split("what comes before, add ")[1]
    command = f"'{KILN}' compile {MODEL} -t systolic -o a.kiln {flag}"
    subprocess.run(["bash", "-c", command], check=True, capture_output=True)
    assert report("inspect", "a.kiln")["entries"][0]["outputs"][0]["name"] == name


def test_a_cut_at_a_name_that_is_no_value() -> None:
    model = parse(DETECTOR)
    model.graph.node[1].name = "activation"
    assert 'no value "score"; did you mean "scores"?' in refused(model, "--outputs", "score")
    assert 'is a node, not a value; it gives "scores"' in refused(model, "--inputs", "activation")
    assert "empty name" in refusal("compile", MODEL, *TARGET, "--outputs", "y,,side", status=2)


def test_a_layout_for_one_cpu_is_refused_with_the_fix() -> None:
    message = refused("g (float[1,8,2,2] x) => (y) { y = com.microsoft.nchwc.ReorderInput(x) }")
    assert "com.microsoft.nchwc.ReorderInput" in message and "ORT_ENABLE_EXTENDED" in message


def skipping(*options: str) -> tuple[int, list[str]]:
    profile = report("profile", MODEL, *TARGET, "--skip-unsupported", *options)
    return profile["macs"], [node["node"] for node in profile["skipped"]]


def test_skipping_times_the_rest() -> None:
    save(DETECTOR)
    assert skipping(*BATCH) == (64, ["Pick_3", "MatMul_4", "Tanh_5"])
    assert skipping(*BATCH, "--dim", "rows=2") == (64 + 32, ["Pick_3"])
    assert skipping(*BATCH, "--shape", "kept=1x4") == (64 + 16, ["Pick_3"])
    np.savez("given.npz", x=X, w=W, kept=X[:1])
    assert skipping("-i", "given.npz") == (64 + 16, ["Pick_3"])
    text = succeed("profile", MODEL, *TARGET, *BATCH, "--skip-unsupported")
    assert 'left out    Tanh_5 (Tanh): it depends on node "Pick_3" (Pick)' in text
    assert "--dim batch=N" in refusal("profile", MODEL, *TARGET, "--skip-unsupported")


def test_a_long_list_of_nodes_left_out_is_shortened() -> None:
    chain = " ".join(f"v{i + 1} = Neg(v{i})" for i in range(25))
    save(f"g (float[4] x) => (v25) {{ t = Neg(x) v0 = local.G(t) {chain} }}")
    words = ["profile", MODEL, *TARGET, "--skip-unsupported"]
    assert "15 more nodes that depend on those" in succeed(*words)
    assert succeed(*words, "--all").count("left out") == len(skipping()[1]) == 26


def test_skipping_reaches_into_functions() -> None:
    model = parse(f"""g (float[4,4] x) => (y) {{ t = local.F(x) y = MatMul(t, x) }}
    {function()} F (x) => (y) {{ t = MatMul(x, x) y = Bernoulli(t) }}""")
    model.graph.value_info.append(
        helper.make_tensor_value_info("t", onnx.TensorProto.FLOAT, [2, 4])
    )
    save(model)
    assert skipping() == (64 + 32, ["F_0/Bernoulli_1"])


def test_skipping_does_not_hide_an_invalid_or_empty_model() -> None:
    words = ["profile", MODEL, *TARGET, "--skip-unsupported"]
    save("g (float[2,3] x) => (y, z) { y = Neg(x) z = MatMul(x, x) }")
    assert 'node "MatMul_1" (MatMul)' in refusal(*words)
    save("g (float[2,3] x) => (y) { y = local.G(x) }")
    assert "nothing is left" in refusal(*words)


@pytest.mark.parametrize(
    "noise", ["RandomNormalLike(x)", "Bernoulli(x)", "RandomUniform<shape = [4, 4]>()"]
)
def test_skipping_knows_the_shape_of_noise(noise: str) -> None:
    save(f"g (float[4,4] x) => (y) {{ r = {noise} y = MatMul(r, x) }}")
    macs, skipped = skipping()
    assert macs == 64 and len(skipped) == 1


def test_skipping_times_no_copy_and_says_which_shape_it_lacks() -> None:
    words = ["profile", MODEL, *TARGET, "--skip-unsupported"]
    save("g (float[4,4] x) => (float[4,4] y) { r = local.G(x) y = MatMul(r, x) }")
    message = refusal(*words)
    assert "nothing is left" in message and "--shape r=SHAPE" in message
    save("g (float[4,4] x) => (y) { t = Neg(x) r = local.G(t) y = MatMul(r, x) }")
    assert "--shape r=SHAPE" in succeed(*words)
    save("g (float[4,4] x) => (y, float[4,4] r) { r = local.G(x) y = MatMul(r, x) }")
    assert [kernel["nodes"] for kernel in report(*words)["kernels"]] == [["MatMul_1"]]


def test_skipping_lists_what_is_unsupported_within_a_loop() -> None:
    save("""g (int64 n, float[4] x) => (y, z) {
        r = local.G(x)
        y = Loop(n, "", r) <body = b (int64 i, bool c, v) => (c, u) { u = local.H(v) }>
        z = Neg(x)
    }""")
    assert skipping()[1] == ["G_0", "Loop_1", "Loop_1/body/H_0"]


def test_inspect_says_what_it_could_not_check() -> None:
    save("""g (float[n] x, int64[2] sizes) => (y) <int64[1] k = {4}> {
        t, i = TopK(x, k)
        y = Reshape(t, sizes)
    }""")
    assert 'unchecked   what follows node "TopK_0" (TopK)' in succeed("inspect", MODEL)
    found = report("inspect", MODEL, "--dim", "n=4")
    assert found["unchecked_after"] is None and found["needed_constants"] == ["sizes"]
    save("g (float[n] x) => (int64[7] y) { y = Relu(x) }")
    assert "f32[7]  (as declared)" in succeed("inspect", MODEL)
    assert "declared" not in succeed("inspect", MODEL, "--dim", "n=4")
