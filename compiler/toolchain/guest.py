"""The IR of the small program that runs compiled code under an emulator.

It needs no C library. It reads calls from standard input, a socket, and writes their frames back there,
since qemu itself may print on standard output. A library function is a message to the host, which
answers from its own libm.

From the host:  entry number, argument count, frame bytes, total bytes; the offsets; the frames.
To the host:    a library function's number and three doubles; or 0, three unused words, and the frames.
All are 64 bits wide, in the guest's byte order. WebAssembly needs no such program, since its host can
call functions and write memory directly.
"""

import ctypes
from collections.abc import Callable
from functools import cache

from compiler.toolchain.archs import Arch
from compiler.toolchain.runtime import DEFINED, runtime_ir

ENTRIES = 64
_UNARY = """exp exp2 exp10 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan asinh
    acosh atanh cbrt erf sqrt floor ceil trunc round roundeven rint nearbyint"""
LIBRARY = [
    (name + suffix, scalar, arity)
    for names, arity in ((_UNARY, 1), ("pow atan2 fmod", 2), ("fma", 3))
    for name in names.split()
    for suffix, scalar in (("", "double"), ("f", "float"))
]


@cache
def host_function(number: int) -> Callable[..., float]:
    """The host's own version of a function of LIBRARY, counting from 1. It ignores extra arguments."""
    name, scalar, arity = LIBRARY[number - 1]
    type_ = ctypes.c_float if scalar == "float" else ctypes.c_double
    function = ctypes.CFUNCTYPE(type_, *[type_] * arity)((name, ctypes.CDLL("libm.so.6")))
    return lambda *arguments: function(*arguments[:arity])


def _stub(number: int, name: str, scalar: str, arity: int) -> str:
    parameters = ", ".join(f"{scalar} %p{k}" for k in range(arity))
    up, down = ("bitcast", "bitcast") if scalar == "double" else ("fpext", "fptrunc")
    return f"""
define {scalar} @{name}({parameters}) #0 {{
  %x = {up} {scalar} %p0 to double
  %y = {up} {scalar} %p{min(1, arity - 1)} to double
  %z = {up} {scalar} %p{arity - 1} to double
  %answer = call double @ask(i64 {number}, double %x, double %y, double %z)
  %result = {down} double %answer to {scalar}
  ret {scalar} %result
}}"""


def _derived(suffix: str, scalar: str) -> str:
    """What LLVM turns a sine beside a cosine, and a power of two, into."""
    return f"""
define void @sincos{suffix}({scalar} %x, ptr %sine, ptr %cosine) #0 {{
  %s = call {scalar} @sin{suffix}({scalar} %x) nobuiltin
  %c = call {scalar} @cos{suffix}({scalar} %x) nobuiltin
  store {scalar} %s, ptr %sine
  store {scalar} %c, ptr %cosine
  ret void
}}
define {scalar} @ldexp{suffix}({scalar} %x, i32 %power) #0 {{
  %real = sitofp i32 %power to {scalar}
  %scale = call {scalar} @exp2{suffix}({scalar} %real) nobuiltin
  %result = fmul {scalar} %x, %scale
  ret {scalar} %result
}}"""


def guest_ir(arch: Arch, arity: int) -> str:
    """Each entry is called with `arity` pointers, and ignores those that it has no use for."""
    derived = [_derived("", "double"), _derived("f", "float")]
    if arch.system_calls is None:
        imported = [
            f"declare {scalar} @{name}({', '.join([scalar] * count)})"
            for name, scalar, count in LIBRARY
            if name not in DEFINED
        ]
        return "\n".join([runtime_ir(arch), *derived, *imported])
    _, read, write, brk, _ = arch.system_calls
    pointers = "".join(
        f"  %at{k} = getelementptr i64, ptr @offsets, i64 {k}\n"
        f"  %offset{k} = load i64, ptr %at{k}\n"
        f"  %p{k} = getelementptr i8, ptr %frame, i64 %offset{k}\n"
        for k in range(arity)
    )
    entries = [f"@entry{k}" for k in range(ENTRIES)]
    main = f"""
@entries = internal global [{ENTRIES} x ptr] [{", ".join(f"ptr {entry}" for entry in entries)}]
@offsets = internal global [{arity} x i64] zeroinitializer
@message = internal global [4 x i64] zeroinitializer

define internal void @transfer(i64 %call, i64 %file, ptr %data, i64 %size) #0 {{
start:
  %first = ptrtoint ptr %data to i64
  br label %step
step:
  %moved = phi i64 [0, %start], [%total, %check]
  %at = add i64 %first, %moved
  %left = sub i64 %size, %moved
  %count = call i64 @system(i64 %file, i64 %at, i64 %left, i64 %call)
  %ended = icmp sle i64 %count, 0
  br i1 %ended, label %exit, label %check
check:
  %total = add i64 %moved, %count
  %done = icmp eq i64 %total, %size
  br i1 %done, label %end, label %step
exit:
  call void @leave(i32 0)
  br label %end
end:
  ret void
}}
define internal double @ask(i64 %number, double %x, double %y, double %z) #0 {{
  store i64 %number, ptr @message
  store double %x, ptr getelementptr (i64, ptr @message, i64 1)
  store double %y, ptr getelementptr (i64, ptr @message, i64 2)
  store double %z, ptr getelementptr (i64, ptr @message, i64 3)
  call void @transfer(i64 {write}, i64 0, ptr @message, i64 32)
  call void @transfer(i64 {read}, i64 0, ptr @message, i64 8)
  %answer = load double, ptr @message
  ret double %answer
}}
define void @_start() #0 {arch.start_attributes} {{
start:
  %heap = call i64 @system(i64 0, i64 0, i64 0, i64 {brk})
  %raised = add i64 %heap, 65535
  %address = and i64 %raised, -65536
  br label %request
request:
  call void @transfer(i64 {read}, i64 0, ptr @message, i64 32)
  %number = load i64, ptr @message
  %count = load i64, ptr getelementptr (i64, ptr @message, i64 1)
  %stride = load i64, ptr getelementptr (i64, ptr @message, i64 2)
  %size = load i64, ptr getelementptr (i64, ptr @message, i64 3)
  %listed = mul i64 %count, 8
  call void @transfer(i64 {read}, i64 0, ptr @offsets, i64 %listed)
  %top = add i64 %address, %size
  %granted = call i64 @system(i64 %top, i64 0, i64 0, i64 {brk})
  %frames = inttoptr i64 %address to ptr
  call void @transfer(i64 {read}, i64 0, ptr %frames, i64 %size)
  %slot = getelementptr ptr, ptr @entries, i64 %number
  %entry = load ptr, ptr %slot
  br label %run
run:
  %used = phi i64 [0, %request], [%next, %run]
  %frame = getelementptr i8, ptr %frames, i64 %used
{pointers}  call void %entry({", ".join(f"ptr %p{k}" for k in range(arity))})
  %next = add i64 %used, %stride
  %done = icmp eq i64 %next, %size
  br i1 %done, label %reply, label %run
reply:
  store i64 0, ptr @message
  call void @transfer(i64 {write}, i64 0, ptr @message, i64 32)
  call void @transfer(i64 {write}, i64 0, ptr %frames, i64 %size)
  br label %request
}}
"""
    stubs = [
        _stub(number, *function) for number, function in enumerate(LIBRARY, 1) if function[0] not in DEFINED
    ]
    declarations = [f"declare extern_weak void {entry}()" for entry in entries]
    return "\n".join([main, runtime_ir(arch), *stubs, *derived, *declarations])
