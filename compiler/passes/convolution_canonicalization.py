"""Transposes each convolution to b01f_01io->b01f, whatever its number of spatial axes."""

from compiler.hlo import builder as b
from compiler.hlo.attributes import DimLabels
from compiler.hlo.ir import Instruction, Module
from compiler.hlo.rewrite import rewrite_module
from compiler.hlo.shape import Dims, inverse, pick


def _order(present: Dims, wanted: Dims) -> Dims:
    """The transposition that moves each role from its `present` axis to its `wanted` one."""
    return pick(present, inverse(wanted))


def _canonicalize(i: Instruction) -> Instruction | None:
    if i.opcode != "convolution":
        return None
    labels, last = i.attrs["dim_labels"], i.shape.rank - 1
    image = (0, last, *range(1, last))
    wanted = DimLabels(image, (last, last - 1, *range(last - 1)), image)
    if labels == wanted:
        return None
    operands = (b.transpose(x, _order(labels[k], wanted[k])) for k, x in enumerate(i.operands))
    return b.transpose(b.remake(i, *operands, dim_labels=wanted), _order(image, labels.output))


def run(module: Module) -> Module:
    return rewrite_module(module, _canonicalize)
