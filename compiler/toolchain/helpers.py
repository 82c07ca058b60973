"""The f16 conversion routines that x86 code calls when the CPU has no instruction for them."""

from functools import cache

from compiler.codegen import small_floats
from compiler.codegen.function import Function, Unit
from compiler.codegen.style import Style
from compiler.codegen.values import Value
from compiler.hlo.types import F16


@cache
def helpers_ir() -> str:
    unit, definitions = Unit(), []
    for letter, wide in (("s", "float"), ("d", "double")):
        for name, source, target in (
            (f"extendhf{letter}f2", "half", wide),
            (f"trunc{letter}fhf2", wide, "half"),
        ):
            f, x = Function(unit, Style(), ()), Value(source, "%x")
            if source == "half":
                result = f.cast("fpext", small_floats.widen(f, f.cast("bitcast", x, "i16"), F16), wide)
            else:
                result = f.cast("bitcast", small_floats.narrow(f, x, F16), "half")
            definitions += [f"define {target} @__{name}({x}) #0 {{", *f.lines, f"  ret {result}", "}"]
    return unit.text("\n".join(definitions))
