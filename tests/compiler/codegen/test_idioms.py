"""Each idiom writes what it is for, keeps its promises, and computes what the plain way does."""

import re

import pytest

from compiler.codegen import idioms
from fuzzer.generate.inputs import choose_inputs
from fuzzer.oracle.freedoms import STRICT
from fuzzer.oracle.judge import expect
from fuzzer.targets.registry import open_target
from fuzzer.targets.result import Verdict, judge
from fuzzer.targets.trial import Trial
from tests.support import hlo, reducer

DIRECTIONS = ("LT", "GT", "LE", "GE", "EQ", "NE")
INTEGER_OPS = "add subtract multiply minimum maximum xor shift-left shift-right-logical"
FLOAT_OPS = "add multiply divide minimum maximum"


def program(type_, binary, unary, others=(), before=""):
    """Every op gives a result. Five elements are one vector of four and a scalar."""
    shape = f"{type_}[5]"
    results = [
        *((shape, f"{op}(x, y)") for op in binary.split()),
        *((shape, f"{op}(x)") for op in unary.split()),
        *(("pred[5]", f"compare(x, y), direction={direction}") for direction in DIRECTIONS),
        ("pred[5]", "compare(x, x), direction=NE"),
        (shape, "select(p, x, y)"),
        *others,
    ]
    lines = [f"x = {shape} parameter(0)", f"y = {shape} parameter(1)", "p = pred[5] parameter(2)"]
    lines += [f"z = {type_}[] parameter(3)", *(f"r{k} = {s} {op}" for k, (s, op) in enumerate(results))]
    names = ", ".join(f"r{k}" for k in range(len(results)))
    return hlo(";".join([*lines, f"t = ({', '.join(s for s, _ in results)}) tuple({names})"]), before)


def integers(*types):
    return [program(t, INTEGER_OPS, "count-leading-zeros" + " abs sign" * (t[0] == "s")) for t in types]


def floats(*types):
    more = [("pred[5]", "is-finite(x)"), ("s8[5]", "convert(x)")]
    return [program(t, FLOAT_OPS, "negate abs sign floor", [*more, (f"{t}[5]", "convert(p)")]) for t in types]


def sums(type_, *opcodes):
    reduced = [(f"{type_}[]", f"reduce(x, z), dimensions={{0}}, to_apply=by_{op}") for op in opcodes]
    return program(type_, "", "", reduced, "\n".join(reducer(op, type_, f"by_{op}") for op in opcodes))


CASES = {
    "overflow": (r"ssub\.with\.overflow\.v4", integers("s8", "u64")),
    "three-way": (r"llvm\.scmp\.v4", integers("s4", "u32")),
    "saturating": (r"uadd\.sat\.v4", integers("u8", "s64")),
    "funnel": (r"llvm\.fshr\.v4", integers("s16")),
    "bit-order": (r"llvm\.bitreverse\.v4", integers("u16")),
    "packed": (r"<4 x i16> \S+ to i64", integers("u16")),
    "odd-widths": (r"<4 x i96>", integers("s64", "u8")),
    "double-widths": (r"<4 x i128>", integers("u64", "s8")),
    "mask-bits": (r"<4 x i1> \S+ to i4", [program("pred", "and or xor", "not")]),
    "float-classes": (r"is\.fpclass\.v4", floats("f32")),
    "float-bits": (r"xor <4 x i64>", floats("f64")),
    "maxnum": (r"llvm\.minnum\.v4", floats("f32")),
    "maximumnum": (r"llvm\.maximumnum\.v4", floats("f64")),
    "masked": (r"masked\.load\.v4", [*floats("f32"), *integers("u8")]),
    "reductions": (
        r"vector\.reduce\.smax\.v4",
        [sums("s8", "maximum", "multiply"), sums("pred", "add", "xor", "minimum"), sums("f32", "add")],
    ),
    "small-float-math": (r"fdiv <4 x half>", floats("f16", "bf16")),
}


@pytest.mark.parametrize("name", idioms.NAMES)
def test_an_idiom_is_written_and_is_exact(name):
    target, (wanted, modules) = open_target("llvm"), CASES[name]
    style = {"idioms": (name,), "vector_lanes": 4, "native_half": True, "native_bfloat": True}
    settings = target.resolve({**style, "passes_only": ("none",)})
    for module in modules:
        expectation = expect(module, choose_inputs(module), STRICT)
        trial = Trial(module, settings, expectation.inputs)
        result = judge(trial, expectation, target.runner.run_checked(trial))
        assert result.verdict is Verdict.AGREE, result.describe()
        assert module is not modules[0] or re.search(wanted, target.runner.harness(trial).ir)
