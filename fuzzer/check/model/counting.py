"""Finds out cheaply that a loop over large arrays runs past the step limit."""

from compiler.hlo import builder as b
from compiler.hlo.cost import operations_of
from compiler.hlo.ir import Computation, Instruction, post_order
from compiler.interpreter import Interpreter
from compiler.interpreter.context import Value
from compiler.passes.while_loops import is_unpacked, restate, state_index

_CHEAPER = 1000  # the counter alone is run if it is this many times less work than the whole body


def _work(computation: Computation) -> int:
    return sum(operations_of(i) for each in (computation, *computation.callees) for i in each.live)


def _deciding(loop: Instruction) -> list[int]:
    """The elements of the state on which the number of iterations depends."""
    ends, found = loop.attrs["body"].root.operands, set[int]()
    roots = [loop.attrs["condition"].root]
    while new := {k for i in post_order(roots) if (k := state_index(i)) is not None} - found:
        found |= new
        roots = [ends[k] for k in new]
    return sorted(found)


def require_end(loop: Instruction, state: Value, steps: int) -> None:
    """Raises LimitError if the loop's counter alone, from this state, takes more than `steps` steps."""
    if not is_unpacked(loop):
        return
    kept = _deciding(loop)
    counter = b.computation("counter", [loop.shape], lambda start: restate(loop.with_operands([start]), kept))
    if _CHEAPER * _work(counter) < _work(loop.attrs["body"]):
        Interpreter(steps).call(counter, [state])
