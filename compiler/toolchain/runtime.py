"""The IR of what compiled code calls in place of a C library and compiler-rt, when it is emulated.

These functions are exact, and need nothing from outside. The rest of libm is answered by the host's.
"""

from compiler.toolchain.archs import Arch

_MEMORY = """
define ptr @memset(ptr %to, i32 %value, {size} %size) #0 {{
start:
  %byte = trunc i32 %value to i8
  br label %test
test:
  %k = phi {size} [0, %start], [%next, %step]
  %done = icmp eq {size} %k, %size
  br i1 %done, label %end, label %step
step:
  %at = getelementptr i8, ptr %to, {size} %k
  store i8 %byte, ptr %at
  %next = add {size} %k, 1
  br label %test
end:
  ret ptr %to
}}
define ptr @memmove(ptr %to, ptr %from, {size} %size) #0 {{
start:
  %upward = icmp ult ptr %to, %from
  br label %test
test:
  %k = phi {size} [0, %start], [%next, %step]
  %done = icmp eq {size} %k, %size
  br i1 %done, label %end, label %step
step:
  %next = add {size} %k, 1
  %back = sub {size} %size, %next
  %place = select i1 %upward, {size} %k, {size} %back
  %source = getelementptr i8, ptr %from, {size} %place
  %target = getelementptr i8, ptr %to, {size} %place
  %byte = load i8, ptr %source
  store i8 %byte, ptr %target
  br label %test
end:
  ret ptr %to
}}
@memcpy = alias ptr (ptr, ptr, {size}), ptr @memmove
"""

# Below this size a float can have a fraction, and adding the size rounds it to a whole number.
_WHOLE = {"float": "8388608.0", "double": "4503599627370496.0"}
# The steps to the result's size, from that of `%x` rounded to nearest even, down and up.
_ROUNDING = {
    **dict.fromkeys(("roundeven", "rint", "nearbyint"), "%whole = fadd {T} %near, 0.0"),
    "trunc": "%whole = fadd {T} %down, 0.0",
    "floor": "%whole = select i1 %negative, {T} %up, {T} %down",
    "ceil": "%whole = select i1 %negative, {T} %down, {T} %up",
    "round": """%fraction = fsub {T} %size, %down
  %away = fcmp oge {T} %fraction, 0.5
  %whole = select i1 %away, {T} %up, {T} %down""",
}
_ROUND = """
define {T} @{name}({T} %x) #0 {{
  %size = call {T} @llvm.fabs.{F}({T} %x)
  %negative = fcmp olt {T} %x, 0.0
  %raised = fadd {T} %size, {limit}
  %near = fsub {T} %raised, {limit}
  %less = fsub {T} %near, 1.0
  %more = fadd {T} %near, 1.0
  %went.up = fcmp ogt {T} %near, %size
  %went.down = fcmp olt {T} %near, %size
  %down = select i1 %went.up, {T} %less, {T} %near
  %up = select i1 %went.down, {T} %more, {T} %near
  {steps}
  %signed = call {T} @llvm.copysign.{F}({T} %whole, {T} %x)
  %small = fcmp olt {T} %size, {limit}
  %result = select i1 %small, {T} %signed, {T} %x
  ret {T} %result
}}"""
# A NaN loses, and -0 is less than +0.
_EXTREME = """
define {T} @{name}({T} %x, {T} %y) #0 {{
  %first = fcmp {order} {T} %x, %y
  %missing = fcmp uno {T} %y, %y
  %tied = fcmp oeq {T} %x, %y
  %bits = bitcast {T} %x to {I}
  %sign = icmp {sign} {I} %bits, 0
  %by.sign = and i1 %tied, %sign
  %wins = or i1 %first, %missing
  %chosen = or i1 %wins, %by.sign
  %result = select i1 %chosen, {T} %x, {T} %y
  ret {T} %result
}}"""
_EXTREMES = {
    **dict.fromkeys(("fmin", "fminimum_num"), ("olt", "slt")),
    **dict.fromkeys(("fmax", "fmaximum_num"), ("ogt", "sge")),
}
# Only a back end without a widening 64-bit multiply calls this. It multiplies 32-bit halves.
_MULTIPLY = """
define i128 @__multi3(i128 %a, i128 %b) #0 {
  %a.words = bitcast i128 %a to <2 x i64>
  %b.words = bitcast i128 %b to <2 x i64>
  %x = extractelement <2 x i64> %a.words, i32 0
  %y = extractelement <2 x i64> %b.words, i32 0
  %x.top = extractelement <2 x i64> %a.words, i32 1
  %y.top = extractelement <2 x i64> %b.words, i32 1
  %x0 = and i64 %x, 4294967295
  %y0 = and i64 %y, 4294967295
  %x1 = lshr i64 %x, 32
  %y1 = lshr i64 %y, 32
  %p00 = mul i64 %x0, %y0
  %p10 = mul i64 %x1, %y0
  %p01 = mul i64 %x0, %y1
  %p11 = mul i64 %x1, %y1
  %carry0 = lshr i64 %p00, 32
  %first = add i64 %p10, %carry0
  %kept = and i64 %first, 4294967295
  %second = add i64 %p01, %kept
  %carry1 = lshr i64 %first, 32
  %carry2 = lshr i64 %second, 32
  %cross1 = mul i64 %x.top, %y
  %cross2 = mul i64 %x, %y.top
  %sum1 = add i64 %p11, %carry1
  %sum2 = add i64 %sum1, %carry2
  %sum3 = add i64 %sum2, %cross1
  %high = add i64 %sum3, %cross2
  %low = mul i64 %x, %y
  %part = insertelement <2 x i64> poison, i64 %low, i32 0
  %words = insertelement <2 x i64> %part, i64 %high, i32 1
  %product = bitcast <2 x i64> %words to i128
  ret i128 %product
}"""
_FLOATS = (("", "double", "f64", "i64"), ("f", "float", "f32", "i32"))
DEFINED = frozenset(name + suffix for name in (*_ROUNDING, *_EXTREMES) for suffix, *_ in _FLOATS)


def machine_code(name: str, code: str) -> str:
    """A function, from its bytes in hexadecimal."""
    listed = [f"i8 {byte}" for byte in bytes.fromhex(code)]
    contents = f"[{len(listed)} x i8] [{', '.join(listed)}]"
    return f'@{name} = internal constant {contents}, section ".text.raw", align 4'


def _system(arch: Arch) -> str:
    """`@leave` ends the program with a status; under Linux, `@system` makes any system call."""
    if arch.system_calls is None:
        return _MULTIPLY
    return f"""
{machine_code("system", arch.system_calls.code)}

define internal void @leave(i32 %status) #0 {{
  %wide = zext i32 %status to i64
  %never = call i64 @system(i64 %wide, i64 0, i64 0, i64 {arch.system_calls.exit})
  ret void
}}"""


def runtime_ir(arch: Arch) -> str:
    parts = [_system(arch), _MEMORY.format(size=f"i{arch.pointer_bits}")]
    for suffix, scalar, mangled, bits in _FLOATS:
        types = {"T": scalar, "F": mangled, "I": bits, "limit": _WHOLE[scalar]}
        for name, steps in _ROUNDING.items():
            parts.append(_ROUND.format(name=name + suffix, steps=steps.format(**types), **types))
        for name, (order, sign) in _EXTREMES.items():
            parts.append(_EXTREME.format(name=name + suffix, order=order, sign=sign, **types))
        parts.append(f"declare {scalar} @llvm.copysign.{mangled}({scalar}, {scalar})")
        parts.append(f"declare {scalar} @llvm.fabs.{mangled}({scalar})")
    return "\n".join(parts)
