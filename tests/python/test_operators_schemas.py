"""The table of operators against the schemas of ONNX and of ONNX Runtime, and the forms that only
old opsets have. The table is read from docs/operators.md, which is generated from it."""

import re
from typing import NamedTuple

import numpy as np
import onnx
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from graphs import ROOT, Graph

OLDEST_OPSET = 6
REFUSED = """Bernoulli ImageDecoder Multinomial RandomNormal RandomNormalLike RandomUniform
    RandomUniformLike RegexFullMatch StringConcat StringNormalizer StringSplit"""
STRING_ATTRIBUTES = {"value_string", "value_strings"}


class Row(NamedTuple):
    inputs: range
    outputs: range
    attributes: set[str]


def read_range(text):
    numbers = [int(number) for number in re.findall(r"\d+", text)]
    return range(numbers[0], 2**31 if "more" in text else numbers[-1] + 1)


def read_rows(section):
    cells = re.findall(r"^\| `([\w.]+)` \|(.*?)\|(.*?)\|(.*?)\|", section, re.MULTILINE)
    return {
        name: Row(read_range(inputs), read_range(outputs), set(re.findall(r"\w+", attributes)))
        for name, inputs, outputs, attributes in cells
    }


_, STANDARD, RUNTIME, REFUSALS = (ROOT / "docs/operators.md").read_text().split("\n## ")


def shortfalls(row, schemas):
    """A node without outputs is never needed, so it is never checked."""
    found = []
    for schema in schemas:
        if schema.min_input not in row.inputs or schema.max_input not in row.inputs:
            found.append(f"inputs of version {schema.since_version}")
        if max(schema.min_output, 1) not in row.outputs or schema.max_output not in row.outputs:
            found.append(f"outputs of version {schema.since_version}")
    attributes = {name for schema in schemas for name in schema.attributes} - STRING_ATTRIBUTES
    return found + sorted(attributes ^ row.attributes)


def test_every_standard_operator_is_supported_or_refused_by_design():
    names = {
        schema.name for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain
    }
    assert set(read_rows(STANDARD)) == names - set(REFUSED.split())
    assert re.findall(r"^\| (\w+) \|", REFUSALS, re.MULTILINE)[1:] == REFUSED.split()


def test_rows_cover_every_version_of_their_schema():
    opsets = range(OLDEST_OPSET, onnx.defs.onnx_opset_version() + 1)
    found = {
        name: shortfalls(
            row, [onnx.defs.get_schema(name, n) for n in opsets if onnx.defs.has(name, n)]
        )
        for name, row in read_rows(STANDARD).items()
    }
    assert {name: faults for name, faults in found.items() if faults} == {}


def test_rows_cover_the_schemas_of_onnx_runtime():
    """Some of these allow fewer inputs than any valid node has."""
    schemas = {f"{s.domain}.{s.name}".lstrip("."): s for s in get_all_operator_schema()}
    rows = read_rows(RUNTIME)
    assert rows
    for name, row in rows.items():
        assert schemas[name].attributes.keys() <= row.attributes, name
        assert schemas[name].max_input in row.inputs, name
        assert schemas[name].max_output in row.outputs, name


def test_forms_of_opset_6(tmp_path):
    g = Graph(6)
    x = g.random(2, 3, 2, 4)
    g.add("Upsample", g.feed(x), height_scale=2.0, width_scale=3.0)
    line = np.array([0, 4], np.float32).reshape(1, 1, 1, 2)
    g.add("Upsample", g.feed(line), height_scale=1.0, width_scale=2.0, mode="bilinear")
    expected = [x.repeat(2, 2).repeat(3, 3), np.float32([[[[0, 2, 4, 4]]]])]
    for slopes in (g.random(3, 1, 1), g.random(4)):
        g.add("PRelu", g.feed(x), slopes.ravel())
        expected.append(np.where(x < 0, x * slopes, x))
    ones = np.ones(3, np.float32)
    g.add("BatchNormalization", g.feed(x), ones, ones, ones, ones, momentum=0.75, outputs=5)
    statistics = x.mean((0, 2, 3)), x.var((0, 2, 3))
    mean, variance = (values[:, None, None] for values in statistics)
    expected.append((x - mean) / np.sqrt(variance + 1e-5) + 1)
    g.check(tmp_path, [*expected, *(0.75 + values / 4 for values in statistics), *statistics])
