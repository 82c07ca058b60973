"""The routines that code calls to convert 16-bit floats, when the CPU has no instruction for that."""

from functools import cache

from compiler.codegen import small_floats
from compiler.codegen.function import Function, Unit
from compiler.codegen.style import Style
from compiler.codegen.values import Value
from compiler.hlo.types import BF16, F16


@cache
def helpers_ir(carrier: str = "half") -> str:
    """They take and give a 16-bit float as `carrier`, except the older pair, which use integers."""
    routines = [("gnu_h2f_ieee", F16, "i16", "float"), ("gnu_f2h_ieee", F16, "float", "i16")]
    for type_, small in ((F16, "hf"), (BF16, "bf")):
        for letters, wide in (("sf", "float"), ("df", "double")):
            routines.append((f"extend{small}{letters}2", type_, carrier, wide))
            routines.append((f"trunc{letters}{small}2", type_, wide, carrier))
    unit, definitions = Unit(), []
    for name, type_, source, target in routines:
        f, x = Function(unit, Style(), ()), Value(source, "%x")
        if x.bits == 16:
            result = f.cast("fpext", small_floats.widen(f, f.cast("bitcast", x, "i16"), type_), target)
        else:
            result = f.cast("bitcast", small_floats.narrow(f, x, type_), target)
        definitions += [f"define {target} @__{name}({x}) #0 {{", *f.lines, f"  ret {result}", "}"]
    return unit.text("\n".join(definitions))
