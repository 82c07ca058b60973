"""Ops and custom calls that are defined in terms of simpler ops.

The interpreter evaluates a definition, the oracle bounds it, and our compiler compiles it. So a new op
of this kind needs only its declaration and one function here.
"""

from collections.abc import Callable

from compiler.hlo import builder as b
from compiler.hlo.definitions import arrays, calls, ordering, products, random_bits
from compiler.hlo.ir import Computation, Instruction
from compiler.hlo.ops.calls import is_known_call, routine

Definition = Callable[[Instruction], Instruction]

DEFINITIONS: dict[str, Definition] = {
    **ordering.DEFINITIONS,
    **arrays.DEFINITIONS,
    **products.DEFINITIONS,
    "rng-bit-generator": random_bits.rng_bit_generator,
}


def definition_of(i: Instruction) -> Definition | None:
    if i.opcode == "custom-call":
        return calls.DEFINITIONS.get(routine(i)) if is_known_call(i) else None
    return DEFINITIONS.get(i.opcode)


def as_computation(i: Instruction, define: Definition) -> Computation:
    """A computation that takes the operands of `i`."""
    shapes = [operand.shape for operand in i.operands]
    return b.computation(i.opcode, shapes, lambda *parameters: define(i.with_operands(parameters)))
