"""The op table: each op's attributes and shape rule, declared once, in one file per family."""

from compiler.hlo.ops import (  # noqa: F401  (importing a family declares its ops)
    asynchronous,
    collectives,
    composite,
    control,
    dynamic,
    elementwise,
    indexing,
    linalg,
    movement,
    opaque,
    reductions,
)
from compiler.hlo.ops.table import OPS, Attr, Family, Op

__all__ = ["OPS", "Attr", "Family", "Op"]
