"""The op table: each op's attributes and shape rule, declared once, in one file per family."""

from compiler.hlo.ops import control, elementwise, indexing, linalg, movement, opaque, reductions
from compiler.hlo.ops.table import OPS, Attr, Family, Op

__all__ = [
    "OPS",
    "Attr",
    "Family",
    "Op",
    "control",
    "elementwise",
    "indexing",
    "linalg",
    "movement",
    "opaque",
    "reductions",
]
