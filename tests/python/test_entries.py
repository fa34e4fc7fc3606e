"""A decoder's two entries, where they have to be compiled a second time."""

import onnx
from onnx import helper

from command import report
from decoders import write_decoder


def test_a_second_attempt_lists_the_skipped_nodes_once() -> None:
    sizes = ["--width=768", "--heads=12", "--kv-heads=12", "--feed-forward=2048", "--layers=2"]
    model = onnx.load(write_decoder("wide.onnx", "llama-tiny", *sizes), load_external_data=False)
    model.graph.node.append(helper.make_node("Pick", ["logits"], ["picked"], "odd", domain="local"))
    model.graph.output.append(helper.make_empty_tensor_value_info("picked"))
    model.opset_import.append(helper.make_opsetid("local", 1))
    onnx.save(model, "odd.onnx")
    # There is room for the terms of one entry, but not for those of both.
    options = ["-t", "h100", "--set", "dram.size=170MiB", "--no-weights", "--dim", "past=0..511"]
    profile = report("profile", "odd.onnx", *options, "--skip-unsupported")
    assert [node["node"] for node in profile["skipped"]] == ["odd"]
