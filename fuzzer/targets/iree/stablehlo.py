"""Writes a module as StableHLO text, op for op.

jaxlib could convert it, but its conversion folds constants and has bugs of its own, and IREE would be
charged with those.
"""

from collections.abc import Sequence
from itertools import count, islice
from typing import NamedTuple

from compiler.errors import UnsupportedError
from compiler.hlo import builder as b
from compiler.hlo import releases
from compiler.hlo.definitions import definition_of
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops import OPS, Family
from compiler.hlo.ops.control import branches
from compiler.hlo.ops.linalg import accumulator_type
from compiler.hlo.rewrite import rewrite_module
from compiler.hlo.shape import Shape
from compiler.hlo.spmd.regions import without_shardings
from compiler.hlo.spmd.unrolling import on_one_device
from compiler.hlo.types import PRED, S32, Kind
from compiler.passes import op_expander
from fuzzer.targets.iree.attributes import attributes_of, op_name
from fuzzer.targets.iree.mlir.spelling import assignments, tensor_type

_WITHOUT_COUNTERPART = (Family.DYNAMIC, Family.COMPOSITE, Family.COLLECTIVE, Family.OPAQUE)


def _respelt(i: Instruction) -> Instruction | None:
    """What StableHLO lacks, or has only for fewer types, in terms of what it has."""
    if define := definition_of(i):
        return define(i)
    if i.opcode in ("bitcast", "scan") or (i.opcode == "topk" and not i.attrs["largest"]):
        return op_expander.EXPANSIONS[i.opcode](i)
    if i.opcode == "get-dimension-size" and not i.operands[0].shape.is_dynamic:
        return b.scalar(i.operands[0].dims[i.attrs["dimensions"][0]], S32)
    if i.opcode in ("abs", "sign") and i.type.kind is Kind.UNSIGNED:
        (x,) = i.operands
        return x if i.opcode == "abs" else b.convert(b.convert(x, PRED), i.type)
    if i.opcode in ("dot", "convolution") and i.operands[0].type is not i.operands[1].type:
        return i.with_operands(b.convert(x, accumulator_type(i)) for x in i.operands)
    if i.opcode == "constant" and i.shape.is_tuple:
        raise UnsupportedError("IREE is not given a constant that is a tuple")
    return None


def _in_stablehlo_ops(module: Module) -> Module:
    module = without_shardings(on_one_device(module))
    while (respelt := rewrite_module(module, _respelt)) is not module:  # a definition may use another
        module = respelt
    return releases.without(module, releases.newer_features(module))


class _Value(NamedTuple):
    name: str
    type: str


Values = Sequence[_Value]  # the arrays of one HLO value: tuples are flattened, as JAX's lowering does


def _names(values: Values) -> str:
    return ", ".join(value.name for value in values)


def _types(values: Values) -> str:
    return ", ".join(value.type for value in values)


def _declared(values: Values) -> str:
    return ", ".join(f"{value.name}: {value.type}" for value in values)


class _Writer:
    def __init__(self, entry_name: str) -> None:
        self.functions: list[str] = []
        self._entry_name, self._numbers = entry_name, count()
        self._callees: dict[Computation, str] = {}
        self._lines: list[str] = []
        self._depth, self._is_scalar = 1, False

    def _new(self, shapes: Sequence[Shape], prefix: str = "") -> Values:
        return [_Value(f"%{prefix}{next(self._numbers)}", tensor_type(shape)) for shape in shapes]

    def _arguments(self, computation: Computation) -> Values:
        return self._new([leaf for p in computation.parameters for leaf in p.shape.leaves()], "arg")

    def _line(self, text: str) -> None:
        self._lines.append("  " * self._depth + text)

    def _return(self, op: str, results: Values) -> None:
        self._line(f"{op} {_names(results)} : {_types(results)}" if results else op)

    def function(self, computation: Computation, name: str, visibility: str = "") -> None:
        outer, self._lines, self._depth = (self._lines, self._depth), [], 1
        arguments = self._arguments(computation)
        results = self._body(computation, arguments)
        self._return("return", results)
        header = f"func.func {visibility}@{name}({_declared(arguments)}) -> ({_types(results)}) {{"
        self.functions.append("\n".join([header, *self._lines, "}\n"]))
        self._lines, self._depth = outer

    def _body(self, computation: Computation, arguments: Values) -> Values:
        rest = iter(arguments)
        values: dict[Instruction, Values] = {
            p: list(islice(rest, len(p.shape.leaves()))) for p in computation.parameters
        }
        for i in computation.live:
            if i not in values:
                values[i] = self._instruction(i, [values[operand] for operand in i.operands])
        return values[computation.root]

    def _instruction(self, i: Instruction, operands: Sequence[Values]) -> Values:
        flat = [value for operand in operands for value in operand]
        if i.opcode in ("tuple", "copy"):
            return flat
        if i.opcode == "get-tuple-element":
            start = sum(len(part.leaves()) for part in i.operands[0].shape.elements[: i.attrs["index"]])
            return flat[start : start + len(i.shape.leaves())]
        if i.opcode == "fusion" or (i.opcode == "call" and self._is_scalar):
            return self._body(i.called()[0], flat)
        if i.opcode == "call":
            return self._op("func.call", i, flat, f"callee = @{self._callee(i.called()[0])}")
        if i.opcode == "conditional":  # a branch has no arguments, and uses the values around it
            name = "stablehlo.if" if i.operands[0].type is PRED else "stablehlo.case"
            return self._op(name, i, operands[0], "", list(zip(branches(i), operands[1:], strict=True)))
        if OPS[i.opcode].family in _WITHOUT_COUNTERPART:
            raise UnsupportedError(f"unsupported op in StableHLO for IREE: {i.opcode}")
        callees = (i.attrs[name] for name in OPS[i.opcode].attrs)
        regions = [(callee, None) for callee in callees if isinstance(callee, Computation)]
        return self._op(op_name(i.opcode), i, flat, assignments(attributes_of(i)), regions)

    def _callee(self, computation: Computation) -> str:
        if computation not in self._callees:
            self._callees[computation] = f"{self._entry_name}_callee_{len(self._callees)}"
            self.function(computation, self._callees[computation], "private ")
        return self._callees[computation]

    def _op(
        self,
        name: str,
        i: Instruction,
        operands: Values,
        attributes: str,
        regions: Sequence[tuple[Computation, Values | None]] = (),
    ) -> Values:
        """In MLIR's generic form, which is the same for every op and every release."""
        results = self._new(i.shape.leaves())
        start = (f"{_names(results)} = " if results else "") + f'"{name}"({_names(operands)})'
        end = (f" {{{attributes}}}" if attributes else "") + f" : ({_types(operands)}) -> ({_types(results)})"
        was_scalar = self._is_scalar
        self._is_scalar |= OPS[i.opcode].family is Family.REDUCTION
        for k, (computation, captured) in enumerate(regions):
            self._line("}, {" if k else start + " ({")
            self._region(computation, captured)
        self._is_scalar = was_scalar
        self._line(("})" if regions else start) + end)
        return results

    def _region(self, computation: Computation, captured: Values | None) -> None:
        arguments = self._arguments(computation) if captured is None else captured
        if captured is None:
            self._line(f"^bb0({_declared(arguments)}):")
        self._depth += 1
        self._return("stablehlo.return", self._body(computation, arguments))
        self._depth -= 1


def to_stablehlo(module: Module, name: str = "main") -> str:
    """The function `name`, which takes and gives the module's arrays in order, and those that it calls.

    Raises UnsupportedError for what StableHLO cannot say.
    """
    writer = _Writer(name)
    writer.function(_in_stablehlo_ops(module).entry, name)
    return "".join(reversed(writer.functions))
