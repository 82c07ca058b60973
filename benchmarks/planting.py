"""Puts faults into the zoo's models, and judges them as other tools would."""

import random
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import zoo
from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.parser import parse
from compiler.hlo.rewrite import inline, rewrite_module
from compiler.hlo.types import C128, F32, F64
from compiler.interpreter import interpret
from compiler.interpreter.conversion import convert
from fuzzer.case.case import Case, load_case
from fuzzer.case.inputs import Inputs
from fuzzer.check.check import one_input
from fuzzer.check.model.pieces import flattened
from fuzzer.check.model.rounding import rounds
from fuzzer.targets.xla.target import XlaTarget
from fuzzer.triage.catalogue import case_path

# Those that jaxlib 0.10.2 gets wrong under its default settings, with arguments that JAX can pass.
REAL_BUGS = """
    crop_into_window max_of_clamp nan_abs_ge_zero nested_dynamic_slice
    unsigned_const_index while_trip_count_empty
    ynn_dot_splat_reduce_garbage ynn_dot_square_reduce fold_int_conv_saturates
    xla_abs_of_int_min xla_convert_through_unsigned xla_gather_of_gather
    xla_loop_step xla_narrow_scatter_index xla_narrow_update_index
    xla_pad_into_dilation xla_reversed_window xla_ynn_convert_rounds
    xla_ynn_window_padding xla_ynn_max_nan xla_fold_bitcast_layout
    xla_variadic_scatter xla_wrapping_counter
    xla_ynn_converts_dropped
""".split()


def lowered(function, arguments) -> Case:
    text = jax.jit(function, keep_unused=True).lower(*arguments).as_text("hlo")
    return Case(parse(text), Inputs.single([np.asarray(x) for x in jax.tree.leaves(arguments)]))


def case_of(model: zoo.Model) -> Case:
    return lowered(*zoo.build(model))


def _in_order(computation: Computation):
    for i in computation.live:
        yield from _in_order(i.attrs["body"]) if i.opcode == "while" else [i]


def middle_op(module: Module, seed: str) -> Instruction:
    """Any op that rounds, from the middle half of those that depend on the model's arguments."""
    entry = flattened(module).entry
    varying = set()
    for i in _in_order(entry):
        if i.opcode == "parameter" or varying.intersection(i.operands):
            varying.add(i)
    ops = [i for i in _in_order(entry) if i in varying and i.shape.is_array and rounds(i)]
    ops = [i for i in ops if i.opcode != "convert"]
    return random.Random(seed).choice(ops[len(ops) // 4 : 3 * len(ops) // 4])


class OneOpOff(XlaTarget):
    """XLA, but for one op whose results are too large by a factor, wherever that op is compiled."""

    fault: tuple[Instruction, float] | None = None

    def run(self, trials, fresh=False, patience=1):
        trials = [replace(trial, module=rewrite_module(trial.module, self._scaled)) for trial in trials]
        return super().run(trials, fresh, patience)

    def _scaled(self, i: Instruction) -> Instruction | None:
        op, factor = self.fault
        if (i.name, i.opcode) != (op.name, op.opcode):
            return None
        return b.make("multiply", replace(i, name=""), b.full(factor, i.shape.with_type(i.type)))


def with_real_bug(model: zoo.Model, name: str, strength: float) -> Case:
    """The model, with an activation that grows by up to `strength` where the bug's case goes wrong.

    The case's arguments depend on that activation, so that the case is compiled in mid-model, and
    within any loop there. The last argument is `strength`: at 0, the bug can have no effect.
    """
    bug = load_case(case_path(name))
    arguments = one_input(bug).row(0)
    expected = [convert(x, F32) for x in interpret(bug.module, arguments)]

    hidden_bug = jax.ffi.ffi_call("hidden_bug", [jax.ShapeDtypeStruct(x.shape, "f4") for x in expected])

    def middle(h, arguments, expected, strength):
        is_tame = jax.lax.stop_gradient(h).ravel()[0] < 1e30
        results = hidden_bug(*(jnp.where(is_tame, x, jnp.zeros_like(x)) for x in arguments))
        wrong = False
        for x, y in zip(results, expected, strict=True):
            close = jnp.abs(x - y) <= 1e-4 * jnp.abs(jnp.nan_to_num(y)).max()
            wrong |= ~(close | (jnp.isnan(x) & jnp.isnan(y))).all()
        uneven = jnp.arange(h.shape[-1]) % 2  # a norm would undo an even factor
        return h * (1 + strength * wrong * uneven).astype(h.dtype)

    case = lowered(*zoo.build(model, middle, (arguments, expected, np.float32(strength))))

    def grafted(i: Instruction) -> Instruction | None:
        if ("custom_call_target", '"hidden_bug"') not in i.annotations:
            return None
        return b.pack([b.convert(x, F32) for x in b.elements(inline(bug.module.entry, i.operands))])

    return replace(case, module=rewrite_module(case.module, grafted))


def in_f64(module: Module) -> Module:
    def widened(shape):
        if shape.is_tuple:
            return replace(shape, elements=tuple(map(widened, shape.elements)))
        return replace(shape, type=C128 if shape.type.is_complex else F64) if shape.type.is_inexact else shape

    def rule(i: Instruction) -> Instruction:
        if i.opcode == "bitcast-convert" and i.type.is_float:
            return b.convert(replace(i, name=""), F64)
        if i.opcode == "constant" and i.type.is_inexact:
            return b.constant(convert(i.attrs["literal"], widened(i.shape).type))
        annotations = tuple((name, text.replace("lapack_s", "lapack_d")) for name, text in i.annotations)
        return replace(i, shape=widened(i.shape), annotations=annotations)

    return rewrite_module(module, rule)


def fixed_tolerance_fails(reference, actual) -> bool:
    """As XLA's run_hlo_module: an element is wrong if it is off by 1e-3 both absolutely and relatively."""
    apart = [
        (np.abs(x.astype("f8") - y.astype("f8")), x.astype("f8"))
        for x, y in zip(reference, actual, strict=True)
    ]
    return any((~(d <= 1e-3) & ~(d <= 1e-3 * np.abs(x))).any() for d, x in apart)


def pytorch_rule_fails(case: Case, reference, actual) -> bool:
    """As torch._dynamo.utils.same, with the op-by-op reference for eager mode.

    A result passes if it is within 1e-4 of eager's, or if its RMS error against an f64 run is at most
    twice eager's, or three times in bf16 or with under 1,000 elements, plus 1e-5.
    """
    arguments = [convert(x, F64) if jnp.issubdtype(x.dtype, jnp.floating) else x for x in case.inputs.row(0)]
    for eager, got, exact in zip(reference, actual, interpret(in_f64(case.module), arguments), strict=True):
        multiplier = 3 if got.dtype == jnp.bfloat16 or got.size < 1000 else 2
        eager, got = eager.astype("f8"), got.astype("f8")
        errors = [np.sqrt(np.mean((x - exact) ** 2)) for x in (got, eager)]
        if not (np.allclose(eager, got, 1e-4, 1e-4) or errors[0] <= multiplier * errors[1] + 1e-5):
            return True
    return False
