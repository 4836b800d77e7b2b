"""What depends on the opset: the names of attributes, the forms before opset 7, and a Loop's own inputs."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

import operators_doc
import schema_table
import sessions
from agreement import assert_agree, oracle
from harness import model_file, texelrt

X = np.linspace(-2, 3, 24, dtype=np.float32).reshape(1, 2, 3, 4)


def parse(text: str, opset: int = 17) -> onnx.ModelProto:
    return onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["" : {opset}, "com.microsoft" : 1, "f" : 1]> {text}'
    )


def on_pictures(nodes: str, opset: int = 17, function: str = "") -> onnx.ModelProto:
    """`function` is the body of f.F, from `a` to `b`."""
    text = f"main (float[1,2,3,4] x) => (y) <float[4] v = {{1,2,3,4}}, bool go = {{1}}> {{ {nodes} }}"
    if function:
        text += f'<domain: "f", opset_import: ["" : {opset}]> F <p> (a) => (b) {{ {function} }}'
    return parse(text, opset)


def refusal(model: onnx.ModelProto, folder) -> str:
    """Empty if the model compiles."""
    result = texelrt("emit", model_file(model, folder), "--target", "minimal", "--stage", "graph")
    assert bool(result.returncode) == bool(result.stderr)
    return result.stderr


# The tables


def test_the_table_of_attributes_is_that_of_the_schemas():
    assert schema_table.TABLE.read_text() == schema_table.render(), "run scripts/schema_table.py"


def test_every_operator_of_another_domain_has_a_schema():
    """Without one, all its attributes would be refused."""
    known = {name for name, _ in schema_table.read_schemas()}
    for domain, header, macro in operators_doc.TABLES:
        if "." in domain:
            assert {f"{domain}.{name}" for name, _, _ in operators_doc.read_rows(header, macro)} <= known


def test_operators_start_where_onnx_or_onnx_runtime_has_them():
    ours = {}
    for title, header, macro in operators_doc.TABLES:
        for name, since, _ in operators_doc.read_rows(header, macro) if "." not in title else []:
            ours[name] = min(int(since), ours.get(name, int(since)))
    theirs = [(s.name, s.since_version) for s in onnx.defs.get_all_schemas_with_history() if not s.domain]
    theirs += [
        (kernel.op_name, kernel.version_range[0]) for kernel in get_all_opkernel_def() if not kernel.domain
    ]
    wanted = {name: since for name, since in sorted(theirs, reverse=True) if not name.startswith("String")}
    del wanted["ImageDecoder"], wanted["RegexFullMatch"]
    assert ours == wanted


# The names of attributes

BRANCHES = "then_branch = t () => (float[1,2,3,4] a) { a = Neg(x) }, else_branch = e () => (float[1,2,3,4] b)"


@pytest.mark.parametrize(
    ("nodes", "opset", "function", "words"),
    [
        (
            "y = Softmax<axes=1>(x)",
            17,
            "",
            "(Softmax): attribute 'axes' is unknown; in opset 17 the operator has axis",
        ),
        ("y = Softmax<axi=1>(x)", 17, "", "'axi'"),
        ("y = Relu<alpha=0.1>(x)", 17, "", "the operator has none"),
        ("y = ReduceMean<axes=[1]>(x)", 17, "", ""),
        ("y = ReduceMean<axes=[1]>(x)", 18, "", "has keepdims, noop_with_empty_axes"),
        ("y = MaxPool<kernel_shape=[2,2], ceil_mode=1>(x)", 9, "", "'ceil_mode'"),
        ("y = MaxPool<kernel_shape=[2,2], ceil_mode=1>(x)", 10, "", ""),
        ("y = Relu<consumed_inputs=[0]>(x)", 6, "", "'consumed_inputs'"),
        ("y = com.microsoft.QuickGelu<alfa=1.0>(x)", 17, "", "has alpha"),
        ("y = Relu<__note=1>(x)", 17, "", ""),
        ("y = Relu<_note=1>(x)", 17, "", "'_note'"),
        ("y = LayerNormalization<note=1>(x, v)", 17, "", ""),
        ("y = Affine<note=1>(x)", 9, "", ""),
        ("c = Constant<value_float=1.0, note=1>() y = Add(x, c)", 17, "", ""),
        ("y = Neg(x) unused = Relu<note=1>(x)", 17, "", "node 'Relu#1'"),
        (f"y = If<{BRANCHES} {{ b = Relu<note=1>(x) }}>(go)", 17, "", "(Relu): attribute 'note'"),
        ("y = f.F(x)", 17, "b = Relu<note=1>(a)", "(Relu): attribute 'note'"),
        ("y = f.F<p=1>(x)", 17, "b = Relu<note: int = @p>(a)", "(Relu): attribute 'note'"),
        ("y = f.F(x)", 17, "b = Relu<note: int = @p>(a)", ""),
        ("y = f.F<note=1>(x)", 17, "b = Relu(a)", ""),
        ("y = Neg(x)", 17, "b = Relu<note=1>(a)", ""),
    ],
)
def test_an_attribute_is_refused_where_onnx_runtime_refuses_it(nodes, opset, function, words, tmp_path):
    model = on_pictures(nodes, opset, function)
    message = refusal(model, tmp_path)
    if words:
        assert words in message
        with pytest.raises(Exception, match="Unrecognized attribute"):
            oracle(model, {"x": X})
    else:
        assert message == ""
        assert oracle(model, {"x": X})


# Old forms. Their values are compared in operator_cases.py.


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("y = Add(x, v)", "needs broadcast=1"),
        ("y = Add<broadcast=1>(v, x)", "does not broadcast"),
        ("y = Add<broadcast=1, axis=1>(x, v)", "does not broadcast"),
        ("y = Add<broadcast=1, axis=1>(x, x)", "from axis 1 on"),
        ("m = Flatten<axis=3>(x) y = Gemm<transA=1>(m, m, v)", "needs broadcast=1"),
        ("y = PRelu(x, v)", "does not broadcast"),
        ('y = Cast<to="STRING">(x)', "to='STRING' is not a supported"),
        ("y = Reshape(x)", "attribute shape is missing"),
        ("y = Upsample<width_scale=2.0>(x)", "height_scale is missing"),
        ("y = GlobalLpPool<p=0.0>(x)", "must be positive"),
        ("y = ImageScaler<bias=[1.0]>(x)", "1 values for 2 channels"),
        ("y = Crop<border=[0,2,0,2]>(x)", "does not lie within"),
        ("y = Crop<border=[1,0,0,0], scale=[1,4]>(x)", "does not lie within"),
        ("y = ScaledTanh<alpha=1.0>(x)", "beta is missing"),
        ("y = GivenTensorFill(x)", "(GivenTensorFill): the operator is not supported"),
    ],
)
def test_a_wrong_node_of_opset_1_is_refused(nodes, words, tmp_path):
    assert words in refusal(on_pictures(nodes, 1), tmp_path)


def test_a_dropout_of_opset_6_trains_unless_it_is_told_not_to():
    model = parse("main (float[4000] x) => (y) { y = Dropout<ratio=0.75>(x) }", 6)
    y = sessions.run(model, {"x": np.ones(4000, np.float32)})["y"]
    assert set(y) == {0, 4}
    assert 900 < np.count_nonzero(y) < 1100


def test_a_layer_norm_as_onnx_runtime_fuses_it_in_opset_14(tmp_path):
    nodes = """two = Constant<value_float=2.0>() tiny = Constant<value_float=0.001>()
        m = ReduceMean<axes=[-1]>(x) d = Sub(x, m) p = Pow(d, two) q = ReduceMean<axes=[-1]>(p)
        e = Add(q, tiny) s = Sqrt(e) n = Div(d, s) t = Mul(n, v) z = Add(t, v) y = Neg(z)"""
    model = on_pictures(nodes, 14)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    fused = onnx.load(tmp_path / "fused.onnx")
    assert [node.op_type for node in fused.graph.node] == ["LayerNormalization", "Neg"]
    assert_agree(sessions.run(fused, {"x": X}), oracle(model, {"x": X}), 2e-5)


# A Loop's counter and condition


@pytest.mark.parametrize(
    ("counter", "condition", "given", "returned"),
    [
        ("int64", "bool", "scalar", "c"),
        ("int64[1]", "bool[1]", "vector", "c"),
        ("int64[1]", "bool", '""', "c"),
        ("int64[1,1]", "bool[1]", '""', "c"),
        ("int64[N]", "bool[N]", '""', "c"),
        ("int64", "bool[]", "vector", "c"),
        ("int64", "bool[1]", "vector", "scalar"),
        ("int64", "bool", "scalar", "vector"),
    ],
)
def test_a_loop_gives_its_body_the_ranks_that_onnx_runtime_does(counter, condition, given, returned):
    model = parse(f"""main (int64 n, bool scalar, bool[1] vector) => (counters, ranks) {{
        counters, ranks = Loop<body = g ({counter} i, {condition} c) => (next, same, rank) {{
            next = Identity({returned}) same = Identity(i) shape = Shape(c) rank = Size(shape)
        }}>(n, {given}) }}""")
    feeds = {"n": np.array(3), "scalar": np.array(True), "vector": np.array([True])}
    assert_agree(sessions.run(model, feeds), oracle(model, feeds), 0)
