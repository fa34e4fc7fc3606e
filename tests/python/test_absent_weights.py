"""Structure that the importer must follow without seeing the weights."""

import onnx

from command import TARGET, report
from texts import MODEL, parse, save


def test_branches_may_give_small_weights_that_are_absent() -> None:
    model = parse("""g (bool c, float[3,2] x) => (y) {
        w = If(c) <then_branch = a () => (p) { p = Identity(u) },
                   else_branch = b () => (q) { q = Identity(v) }>
        y = MatMul(x, w)
    }""")
    for name in "uv":
        weight = model.graph.initializer.add(name=name, dims=[2, 5])
        weight.data_type, weight.data_location = onnx.TensorProto.FLOAT, onnx.TensorProto.EXTERNAL
        weight.external_data.add(key="location", value=f"{name}.bin")
    save(model)
    assert report("profile", MODEL, *TARGET, "--no-weights")["macs"] == 3 * 2 * 5
