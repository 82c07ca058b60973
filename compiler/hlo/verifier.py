"""Checks that a module obeys the shape rules, and that it can be run within the limits."""

from compiler.errors import InvalidHloError, LimitError, UnsupportedError
from compiler.hlo import limits
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops import OPS, Family
from compiler.hlo.shape import Shape


def infer_shape(instruction: Instruction) -> Shape:
    op, operands = OPS[instruction.opcode], instruction.operands
    try:
        if op.arity is not None and len(operands) != op.arity:
            raise InvalidHloError(f"needs {op.arity} operands, got {len(operands)}")
        if operands and op.family is not Family.CONTROL and op.family is not Family.OPAQUE:
            for operand in operands:
                if not operand.shape.is_array:
                    raise InvalidHloError(f"operands must be arrays, got {operand.shape}")
            if operands[0].type.kind not in op.kinds:
                raise InvalidHloError(f"is not defined on {operands[0].type}")
        return op.rule(instruction)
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


def require_runnable(module: Module) -> None:
    """Name what keeps a valid module from being interpreted or compiled."""
    lacking: dict[str, None] = {}
    inlined: dict[Computation, int] = {}
    total = 0
    for computation in module.computations:
        inlined[computation] = len(computation.instructions)
        for i in computation.instructions:
            op = OPS[i.opcode]
            inlined[computation] += sum(inlined[callee] for callee in i.called())
            if op.family is Family.OPAQUE:
                target = dict(i.annotations).get("custom_call_target")
                lacking[f"{i.opcode} to {target}" if target else i.opcode] = None
            elif i.opcode == "constant" and i.attrs["literal"] is None:
                raise UnsupportedError(
                    f"the dump left out the values of constant {i.name} ({{...}}); "
                    "dump again with --xla_dump_large_constants, or make it a parameter"
                )
            elif op.family is not Family.CONTROL:
                total += sum(_checked_bytes(i, leaf) for leaf in i.shape.leaves())
    if lacking:
        raise UnsupportedError(f"unsupported op: {', '.join(lacking)}")
    if not all(shape.is_array for shape in module.argument_shapes + module.result_shapes):
        raise UnsupportedError("unsupported type: arguments and results must be arrays or tuples")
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
