"""Values worked out by hand, which the interpreter and the compiler must each give."""

import ml_dtypes
import numpy as np
import pytest

from compiler.hlo.literal import write_array
from compiler.hlo.types import TYPES
from compiler.interpreter import interpret
from compiler.toolchain.archs import HOST
from fuzzer.case.inputs import Inputs
from fuzzer.targets.registry import open_target
from fuzzer.targets.result import Verdict
from fuzzer.targets.trial import Trial
from tests.support import checked, hlo, one_input, reducer

NAN, INF = np.nan, np.inf
BINARY = [
    ("s8", "divide", [7, -7, 5, -128], [-2, 2, 0, -1], "{-3, -3, -1, -128}"),
    ("u8", "divide", [7, 5], [2, 0], "{3, 255}"),
    ("s8", "remainder", [7, -7, 5, -128], [-2, 2, 0, -1], "{1, -1, 5, 0}"),
    ("s8", "shift-left", [1, 1, 1], [7, 8, -1], "{-128, 0, 0}"),
    ("s8", "shift-right-logical", [-1, -1], [1, 8], "{127, 0}"),
    ("u8", "shift-right-arithmetic", [128, 128, 64], [1, 200, 8], "{192, 255, 0}"),
    ("s64", "shift-right-arithmetic", [-5, 5], [64, -1], "{-1, 0}"),
    ("s4", "add", [7, -8], [1, -1], "{-8, 7}"),
    ("s32", "power", [2, -1, 2, 0, 3], [-1, -3, 32, 0, 4], "{0, -1, 0, 1, 81}"),
    ("f32", "maximum", [-0.0, 0.0, NAN, 1], [0.0, -0.0, 1, NAN], "{0, 0, nan, nan}"),
    ("f32", "minimum", [-0.0, 0.0, 2], [0.0, -0.0, 1], "{-0.0, -0.0, 1}"),
    ("f64", "remainder", [-5.5, 1, 1], [2, 0, INF], "{-1.5, nan, 1}"),
    ("bf16", "add", [256, 256], [1, 3], "{256, 260}"),
    ("pred", "add", [1, 0], [1, 0], "{true, false}"),
]
OTHERS = [
    (
        "x = f8e8m0fnu[1,1,1] parameter(0); y = f32[1,2,1] convolution(x, x), window={size=1 pad=1_0}, dim_labels=b0f_0io->b0f",
        [[[[4]]]],
        "{{{0}, {16}}}",
    ),
    (
        "x = f32[5] parameter(0); y = s8[5] convert(x)",
        [[NAN, 300, -INF, -1.9, 127.5]],
        "{0, 127, -128, -1, 127}",
    ),
    (
        "x = f64[4] parameter(0); y = u32[4] convert(x)",
        [[-1, NAN, 4294967294.5, 1e10]],
        "{0, 0, 4294967294, 4294967295}",
    ),
    (
        "x = f64[3] parameter(0); y = u64[3] convert(x)",
        [[-1, 2.0**64, 2.0**63]],
        f"{{0, {2**64 - 1}, {2**63}}}",
    ),
    ("x = f64[1] parameter(0); y = bf16[1] convert(x)", [[1 + 2**-8 + 2**-40]], "{1.0078125}"),
    (
        "x = f32[4] parameter(0); y = f32[4] round-nearest-afz(x)",
        [[0.5, -2.5, 0.49999997, -0.2]],
        "{1, -3, 0, -0.0}",
    ),
    ("x = f32[3] parameter(0); y = f32[3] sign(x)", [[-0.0, NAN, -3]], "{-0.0, nan, -1}"),
    ("x = s16[3] parameter(0); y = s16[3] count-leading-zeros(x)", [[0, -1, 255]], "{16, 0, 8}"),
    ("x = u16[1] parameter(0); y = u4[1,4] bitcast-convert(x)", [[0x4321]], "{{1, 2, 3, 4}}"),
    ("x = s32[2,3]{0,1} parameter(0); y = s32[6] bitcast(x)", [[[1, 2, 3], [4, 5, 6]]], "{1, 4, 2, 5, 3, 6}"),
    (
        "x = s32[3] parameter(0); z = s32[] constant(9); y = s32[5] pad(x, z), padding=-1_1_1",
        [[1, 2, 3]],
        "{9, 2, 9, 3, 9}",
    ),
    (
        "x = s32[4] parameter(0); k = u8[] parameter(1); y = s32[2] dynamic-slice(x, k), dynamic_slice_sizes={2}",
        [[1, 2, 3, 4], 200],
        "{3, 4}",
    ),
    (
        "x = s32[3] parameter(0); z = s32[] constant(1); y = s32[] reduce(x, z), dimensions={0}, to_apply=f",
        [[1, 2, 3]],
        "-5",
    ),
    (
        "x = s32[0,2] iota(), iota_dimension=1; z = s32[] constant(4); y = s32[2] reduce(x, z), dimensions={0}, to_apply=f",
        [],
        "{4, 4}",
    ),
    (
        "x = s32[3] parameter(0); k = s32[3] parameter(1); y = s32[3] scatter(x, k, x), update_window_dims={}, "
        "inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=f",
        [[1, 2, 4], [2, 3, 2]],
        "{1, 2, -1}",
    ),
    (
        "x = f32[3] parameter(0); y = f32[3] reduce-precision(x), exponent_bits=5, mantissa_bits=1",
        [[1.25, 1e5, 1e-5]],
        "{1, inf, 0}",
    ),
    (
        "x = f32[2,2] parameter(0); y = f32[2,2] cholesky(x), lower=true",
        [[[4, 99], [2, 10]]],
        "{{2, 0}, {1, 3}}",
    ),
    (
        "x = f32[2,1] parameter(0); s = f32[1] constant({3}); t = (f32[2,1], f32[1], f32[1]) batch-norm-training(x, s, s), "
        "epsilon=0, feature_index=1; y = f32[2,1] get-tuple-element(t), index=0",
        [[[1], [5]]],
        "{{0}, {6}}",
    ),
]
CASES = OTHERS + [
    (
        f"x = {t}[{len(a)}] parameter(0); y = {t}[{len(a)}] parameter(1); z = {t}[{len(a)}] {op}(x, y)",
        [a, b],
        wanted,
    )
    for t, op, a, b, wanted in BINARY
]


@pytest.mark.parametrize(("body", "values", "wanted"), CASES)
def test_known_values(body, values, wanted):
    module, target = hlo(body, reducer("subtract", "s32")), open_target("llvm")
    inputs = one_input(module, *values)
    assert write_array(interpret(module, inputs.row(0))[0]) == wanted
    for pins in (
        {"opt": 0, "passes_only": ("none",)},
        {"expand_intrinsics": True},
        {"clamped_converts": True},
    ):
        (outcome,) = target.run([Trial(module, target.resolve(pins), inputs)])
        assert write_array(outcome.results[0][0, ...]) == wanted


@pytest.mark.parametrize("name", [t.name for t in TYPES.values() if t.is_narrow_float])
@pytest.mark.parametrize("wide", ["f32", "f64"])
def test_small_float_conversions_at_every_value_and_boundary(name, wide):
    type_ = TYPES[name]
    every = np.arange(1 << type_.bits).astype(f"u{type_.dtype.itemsize}").view(type_.dtype)
    with np.errstate(all="ignore"):
        values = np.unique(every.astype(TYPES[wide].dtype))
        ties = np.append(
            values[:-1] / 2 + values[1:] / 2,
            ml_dtypes.finfo(type_.dtype).max.astype(values.dtype) * np.arange(1, 2, 2**-12, values.dtype),
        )
        points = np.concatenate([values, ties, np.nextafter(ties, INF), np.nextafter(ties, -INF)])
    module = hlo(
        f"a = {name}[{len(every)}] parameter(0); b = {wide}[{len(points)}] parameter(1); up = {wide}[{len(every)}] convert(a);"
        f"down = {name}[{len(points)}] convert(b); t = ({wide}[{len(every)}], {name}[{len(points)}]) tuple(up, down)"
    )
    for native_half in {False, name == "f16"}:
        result = checked(
            "llvm", module, Inputs.single([every, points]), native_half=native_half, cpu=HOST.cpus[0].name
        )
        assert result.verdict is Verdict.AGREE and not result.counts.undetermined, result.describe()


def test_logistic_keeps_its_precision_near_zero():
    module = hlo("x = f64[] parameter(0); y = f64[] logistic(x)")
    assert interpret(module, [np.array(-713.0)])[0] == pytest.approx(np.exp(-713.0), rel=1e-9, abs=0)
    assert checked("llvm", module, one_input(module, -713)).verdict is Verdict.AGREE


def test_a_long_chain():
    steps = "".join(f"v{k + 1} = s32[4] add(v{k}, v0);" for k in range(10_000))
    module = hlo(f"v0 = s32[4] parameter(0); {steps}")
    inputs = one_input(module, [1, 2, 3, 4])
    assert interpret(module, inputs.row(0))[0].tolist() == [10_001, 20_002, 30_003, 40_004]
    assert checked("llvm", module, inputs).verdict is Verdict.AGREE


def test_a_long_sort_is_stable():
    before = "lt { a = s8[] parameter(0) b = s8[] parameter(1) c = s32[] parameter(2) d = s32[] parameter(3) r = pred[] compare(a, b), direction=LT }"
    module = hlo(
        "x = s8[2,300] parameter(0); i = s32[2,300] iota(), iota_dimension=1; s = (s8[2,300], s32[2,300]) sort(x, i), dimensions={1}, to_apply=lt",
        before,
    )
    x = np.random.RandomState(0).randint(-20, 20, (2, 300)).astype(np.int8)
    assert (interpret(module, [x])[1] == np.argsort(x, kind="stable")).all()
    result = checked("llvm", module, Inputs.single([x]))
    assert result.verdict is Verdict.AGREE and result.counts.exact == 1200
