"""Checks that a module obeys the shape rules, and that it can be run within the limits."""

from collections.abc import Callable

from compiler.errors import InvalidHloError, LimitError, UnsupportedError
from compiler.hlo import limits
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops import OPS, Family
from compiler.hlo.ops.asynchronous import synchronous
from compiler.hlo.ops.calls import call_target, is_known_call
from compiler.hlo.ops.dynamic import takes_its_sizes, with_dynamic_axes
from compiler.hlo.ops.opaque import UNKNOWN
from compiler.hlo.ops.spmd import spans_devices
from compiler.hlo.shape import Shape

_TAKING_TUPLES = (Family.CONTROL, Family.COMPOSITE, Family.OPAQUE)
_MAY_LACK_MEANING = (Family.COMPOSITE, Family.COLLECTIVE, Family.OPAQUE)


def infer_shape(instruction: Instruction) -> Shape:
    op, operands = OPS[instruction.opcode], instruction.operands
    try:
        if op.arity is not None and len(operands) != op.arity:
            raise InvalidHloError(f"needs {op.arity} operands, got {len(operands)}")
        if operands and op.family not in _TAKING_TUPLES:
            for operand in operands:
                if not operand.shape.is_array:
                    raise InvalidHloError(f"operands must be arrays, got {operand.shape}")
            if operands[0].type.kind not in op.kinds:
                raise InvalidHloError(f"is not defined on {operands[0].type}")
        shape = op.rule(instruction)
        is_dynamic = any(operand.shape.dynamic for operand in operands)
        return (
            with_dynamic_axes(instruction, shape) if is_dynamic and op.family is not Family.OPAQUE else shape
        )
    except InvalidHloError as error:
        raise InvalidHloError(f"{op.name}: {error}") from None


def verify_instruction(instruction: Instruction) -> None:
    inferred = infer_shape(instruction)
    if inferred != instruction.shape:
        raise InvalidHloError(f"{instruction.opcode}: the result must be {inferred}, not {instruction.shape}")


def verify_parameters(computation: Computation) -> None:
    numbers = [parameter.attrs["number"] for parameter in computation.parameters]
    if numbers != list(range(len(numbers))):
        raise InvalidHloError(
            f"the parameters of {computation.name} must be numbered from 0 without gaps or "
            f"repeats, got {numbers[:20]}"
        )


def verify(module: Module, verified: set[Instruction] | None = None) -> None:
    """Instructions are immutable, so those in `verified` are skipped; the rest are added to it."""
    verified = set() if verified is None else verified
    for computation in module.computations:
        verify_parameters(computation)
        for instruction in computation.instructions:
            if instruction not in verified:
                verify_instruction(instruction)
                verified.add(instruction)


def _dynamic_problem(i: Instruction) -> str | None:
    """Run-time sizes are followed along the marks in the shapes, so those must all agree."""
    if i.opcode == "parameter":
        return None
    if not takes_its_sizes(i):
        return f"{i.opcode} along a dynamic dimension"
    pairs = [(i.shape, infer_shape(i))] if i.operands else [(i.shape, i.shape.with_dynamic(()))]
    if i.opcode == "while":
        pairs += [(i.shape, x.shape) for c in i.called() for x in (*c.parameters, *i.operands)]
    elif i.opcode == "conditional":
        for branch, operand in zip(i.called(), i.operands[1:], strict=True):
            pairs += [(operand.shape, branch.parameters[0].shape), (i.shape, branch.root.shape)]
    elif i.opcode in ("call", "fusion"):
        pairs += [(x.shape, p.shape) for x, p in zip(i.operands, i.called()[0].parameters, strict=True)]
    elif i.opcode == "scan" and any(x.shape.is_dynamic for x in (i, *i.operands, i.called()[0].root)):
        return "scan with a dynamic dimension"
    differing = [f"{i.opcode} that has {one} for {other}" for one, other in pairs if str(one) != str(other)]
    return differing[0] if differing else None


def require_sizes_passed_on(module: Module) -> None:
    """Names each op that is given a dynamic dimension, and has no meaning for it."""
    if not any(computation.is_dynamic for computation in module.computations):
        return
    if problems := dict.fromkeys(filter(None, map(_dynamic_problem, module.all_instructions()))):
        raise UnsupportedError(f"unsupported op: {', '.join(problems)}")


def without_meaning(i: Instruction) -> str | None:
    """What to call `i` in a message, if the interpreter has no rule for it."""
    if i.opcode == UNKNOWN:
        return str(i.attrs["problem"])
    if i.opcode == "custom-call":
        return None if is_known_call(i) else f'custom-call to "{call_target(i)}"'
    family = OPS[i.opcode].family
    if family is Family.COMPOSITE and i.opcode.endswith("-start"):
        family = OPS[synchronous(i).opcode].family
    return i.opcode if family in (Family.COLLECTIVE, Family.OPAQUE) else None


def require_runnable(module: Module, provided: Callable[[Instruction], bool] = lambda _: False) -> None:
    """Name what keeps a valid module from being interpreted.

    The caller gives a meaning to the `provided` instructions, through `Interpreter.external`.
    """
    lacking: dict[str, None] = {}
    inlined: dict[Computation, int] = {}
    total = 0
    for computation in module.computations:
        inlined[computation] = len(computation.instructions)
        for i in computation.instructions:
            family = OPS[i.opcode].family
            inlined[computation] += sum(inlined[callee] for callee in i.called())
            may_lack = family in _MAY_LACK_MEANING and not provided(i) and not spans_devices(i)
            if may_lack and (problem := without_meaning(i)):
                lacking[problem] = None
            elif i.opcode == "constant" and i.attrs["literal"] is None:
                raise UnsupportedError(
                    f"the dump left out the values of constant {i.name} ({{...}}); "
                    "dump again with --xla_dump_large_constants, or make it a parameter"
                )
            elif family is not Family.CONTROL:
                total += sum(_checked_bytes(i, leaf) for leaf in i.shape.leaves())
    if lacking:
        raise UnsupportedError(f"unsupported op: {', '.join(lacking)}")
    require_sizes_passed_on(module)
    if not all(shape.is_array for shape in module.argument_shapes + module.result_shapes):
        raise UnsupportedError("unsupported type: arguments and results must be arrays or tuples")
    if any(shape.dynamic for shape in module.argument_shapes):
        raise UnsupportedError(
            "an argument has a dynamic dimension; pass its size separately, and use set-dimension-size"
        )
    if total > limits.TOTAL_BYTES:
        raise LimitError(f"the arrays take {total:,} bytes; the limit is {limits.TOTAL_BYTES:,}")
    if inlined[module.entry] > limits.INLINED_INSTRUCTIONS:
        raise LimitError(
            f"with calls inlined, the program is past the limit of "
            f"{limits.INLINED_INSTRUCTIONS:,} instructions"
        )


def _checked_bytes(instruction: Instruction, shape: Shape) -> int:
    size = shape.bytes
    # An empty array counts as if its zeros were ones: numpy and our loops still walk the rest.
    if (size or shape.with_dims(max(d, 1) for d in shape.dims).bytes) > limits.ARRAY_BYTES:
        raise LimitError(
            f"{instruction.name} is {shape}, past the limit of {limits.ARRAY_BYTES:,} bytes an array"
        )
    return size
