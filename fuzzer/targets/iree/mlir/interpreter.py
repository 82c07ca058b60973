"""Runs a module as IREE has it between the import and the end of dispatch creation.

It shares nothing with IREE's code generation, so it shows whether the IR was wrong before that began.
"""

from collections import ChainMap
from collections.abc import Sequence
from typing import Any

import numpy as np

from compiler.errors import UnsupportedError
from compiler.hlo.shape import Shape
from compiler.hlo.types import Array, type_of
from compiler.interpreter.conversion import from_bits, to_bits
from fuzzer.targets.iree.mlir import scalars, structured, tensors
from fuzzer.targets.iree.mlir.reader import Op, Region

_STEPS = 500_000  # ops, each of which works on whole arrays
Values = ChainMap[str, Any]
_LOOP_INDICES = "loop indices"  # in a scope, beside the values, whose names start with %


class _Interpreter:
    def __init__(self, module: Op) -> None:
        self._ops, self._steps = module.regions[0].ops, 0
        self._functions = {
            op.text("sym_name").strip('"'): op for op in self._ops if op.name.endswith(".func")
        }
        self._globals: dict[str, Array] = {}
        self._initial_values = {
            op.text("sym_name").strip('"'): op for op in self._ops if op.name == "util.global"
        }

    def run(self, name: str, arguments: Sequence[Array]) -> list[Array]:
        for op in self._ops:
            if op.name == "util.initializer":
                self._region(op.regions[0], (), ChainMap())
        return self._region(self._functions[name].regions[0], arguments, ChainMap())

    def _region(self, region: Region, arguments: Sequence[Array], outer: Values) -> list[Array]:
        """Gives the operands of its last op."""
        scope = outer.new_child(dict(zip(region.arguments, arguments, strict=True)))
        self._steps += len(region.ops)
        if self._steps > _STEPS:
            raise UnsupportedError("it takes too many steps to interpret")
        for op in region.ops[:-1]:
            results = self._evaluate(op, [scope[name] for name in op.operands], scope)
            scope.update(zip(op.results, results, strict=False))
        return [scope[name] for last in region.ops[-1:] for name in last.operands]

    def _evaluate(self, op: Op, operands: list[Array], scope: Values) -> Sequence[Array]:
        def body(arguments: Sequence[Array], indices: Sequence[Any]) -> list[Array]:
            return self._region(op.regions[0], arguments, scope.new_child({_LOOP_INDICES: indices}))

        if op.name in scalars.RULES:
            return [scalars.evaluate(op, operands)]
        if op.name in tensors.RULES:
            return [np.asarray(tensors.RULES[op.name](op, *operands))]
        if op.name in structured.RULES:
            return structured.RULES[op.name](op, body, *operands)
        match op.name:
            case "linalg.index":
                return [scalars.wrapped(scope[_LOOP_INDICES][op.number("dim")], 64)]
            case "hal.tensor.import" | "util.optimization_barrier" | "util.assume.int":
                return operands
            case "func.call" | "util.call":
                return self._region(self._functions[op.text("callee")[1:]].regions[0], operands, ChainMap())
            case "util.global.store":
                self._globals[op.text("global")[1:]] = operands[0]
                return []
            case "util.global.load":
                return [self._global(op)]
            case "scf.if":
                return self._if(op, operands[0], scope)
            case "scf.for":
                return self._for(op, operands, scope)
            case "scf.while":
                return self._while(op, operands, scope)
            case "flow.dispatch.region":
                return self._region(op.regions[0], (), scope)
            case "flow.dispatch.workgroups":
                return self._dispatch(op, operands)
        raise UnsupportedError(f"{op.name} is not interpreted")

    def _global(self, load: Op) -> Array:
        if (name := load.text("global")[1:]) in self._globals:
            return self._globals[name]
        return scalars.literal(self._initial_values[name].text("initial_value", ".*"), load.result_types[0])

    def _if(self, op: Op, test: Array, scope: Values) -> list[Array]:
        """Within a region that runs on many elements at once, each may take its own branch."""
        if test.all() or not test.any():
            return self._region(op.regions[0 if test.all() else 1], (), scope)
        yes, no = (self._region(region, (), scope) for region in op.regions)
        return [np.where(test != 0, x, y) for x, y in zip(yes, no, strict=True)]

    def _for(self, op: Op, operands: list[Array], scope: Values) -> list[Array]:
        bits, state = op.operand_types[0].bits, operands[3:]
        is_unsigned = "unsignedCmp" in op.attributes
        for k in range(*(int(x if is_unsigned else scalars.signed(x, bits)) for x in operands[:3])):
            state = self._region(op.regions[0], [scalars.wrapped(k, bits), *state], scope)
        return state

    def _while(self, op: Op, state: list[Array], scope: Values) -> list[Array]:
        while True:
            goes_on, *state = self._region(op.regions[0], state, scope)
            if not goes_on:
                return state
            state = self._region(op.regions[1], state, scope)

    def _dispatch(self, op: Op, operands: list[Array]) -> list[Array]:
        """The region takes the arguments, and then a binding for each result that is not tied to one."""
        workload, count = op.numbers("operandSegmentSizes")[:2]
        bindings = [x.copy() for x in operands[workload : workload + count]]
        results = []
        for tied, type_ in zip(op.numbers("tied_operands"), op.result_types, strict=True):
            bindings += [tensors.uninitialized(type_)] if tied < 0 else []
            results.append(bindings[tied])
        self._region(op.regions[0], bindings, ChainMap())
        return results


def interpret(module: Op, name: str, arguments: Sequence[Array], shapes: Sequence[Shape]) -> list[Array]:
    """The results of a function, which has these shapes in HLO.

    Raises UnsupportedError for what it cannot run, and OutOfBoundsError for what nothing may run.
    """
    held = [x if type_of(x).is_inexact else scalars.wrapped(to_bits(x), 64) for x in arguments]
    with np.errstate(all="ignore"):
        results = _Interpreter(module).run(name, held)
    pairs = zip(results, shapes, strict=True)
    return [
        (x if shape.type.is_inexact else from_bits(x, shape.type)).reshape(shape.dims) for x, shape in pairs
    ]
