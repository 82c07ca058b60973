"""The IR of the small program that runs compiled code under an emulator.

It needs no C library. It reads calls from standard input and writes their frames back. A library
function is a message to the host, which answers from its own libm.

From the host:  entry number, argument count, frame bytes, total bytes; the offsets; the frames.
To the host:    a library function's number and two doubles; or 0, two zeros, and the frames.
"""

from compiler.toolchain.archs import Arch

ENTRIES = 64
_UNARY = """exp exp2 exp10 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan asinh
    acosh atanh cbrt erf sqrt floor ceil trunc round roundeven rint nearbyint"""
LIBRARY = [
    (name + suffix, scalar, arity)
    for names, arity in ((_UNARY, 1), ("pow atan2 fmod", 2), ("fma", 3))
    for name in names.split()
    for suffix, scalar in (("", "double"), ("f", "float"))
]
_MEMORY = """
define ptr @memset(ptr %to, i32 %value, i64 %size) #0 {
start:
  %byte = trunc i32 %value to i8
  br label %test
test:
  %k = phi i64 [0, %start], [%next, %step]
  %done = icmp eq i64 %k, %size
  br i1 %done, label %end, label %step
step:
  %at = getelementptr i8, ptr %to, i64 %k
  store i8 %byte, ptr %at
  %next = add i64 %k, 1
  br label %test
end:
  ret ptr %to
}
define ptr @memmove(ptr %to, ptr %from, i64 %size) #0 {
start:
  %upward = icmp ult ptr %to, %from
  br label %test
test:
  %k = phi i64 [0, %start], [%next, %step]
  %done = icmp eq i64 %k, %size
  br i1 %done, label %end, label %step
step:
  %next = add i64 %k, 1
  %back = sub i64 %size, %next
  %place = select i1 %upward, i64 %k, i64 %back
  %source = getelementptr i8, ptr %from, i64 %place
  %target = getelementptr i8, ptr %to, i64 %place
  %byte = load i8, ptr %source
  store i8 %byte, ptr %target
  br label %test
end:
  ret ptr %to
}
@memcpy = alias ptr (ptr, ptr, i64), ptr @memmove
"""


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


def runtime_ir(arch: Arch) -> str:
    """The least that code needs in order to run with no C library."""
    *_, exit_ = arch.system_numbers
    code = [f"i8 {byte}" for byte in bytes.fromhex(arch.system_call)]
    return f"""
@trap = internal constant [{len(code)} x i8] [{", ".join(code)}], section ".text.trap", align 4

define internal i64 @system(i64 %n, i64 %a, i64 %b, i64 %c, i64 %d, i64 %e) #0 {{
  %result = call i64 @trap(i64 %a, i64 %b, i64 %c, i64 %d, i64 %e, i64 0, i64 %n, i64 %n)
  ret i64 %result
}}
define internal void @leave(i64 %status) #0 {{
  %never = call i64 @system(i64 {exit_}, i64 %status, i64 0, i64 0, i64 0, i64 0)
  ret void
}}{_MEMORY}"""


def guest_ir(arch: Arch, arity: int) -> str:
    """Each entry is called with `arity` pointers, and ignores those that it has no use for."""
    read, write, map_, _ = arch.system_numbers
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
  %count = call i64 @system(i64 %call, i64 %file, i64 %at, i64 %left, i64 0, i64 0)
  %ended = icmp sle i64 %count, 0
  br i1 %ended, label %exit, label %check
check:
  %total = add i64 %moved, %count
  %done = icmp eq i64 %total, %size
  br i1 %done, label %end, label %step
exit:
  call void @leave(i64 0)
  br label %end
end:
  ret void
}}
define internal double @ask(i64 %number, double %x, double %y, double %z) #0 {{
  store i64 %number, ptr @message
  store double %x, ptr getelementptr (i64, ptr @message, i64 1)
  store double %y, ptr getelementptr (i64, ptr @message, i64 2)
  store double %z, ptr getelementptr (i64, ptr @message, i64 3)
  call void @transfer(i64 {write}, i64 1, ptr @message, i64 32)
  call void @transfer(i64 {read}, i64 0, ptr @message, i64 8)
  %answer = load double, ptr @message
  ret double %answer
}}
define void @_start() #0 {arch.start_attributes} {{
start:
  br label %request
request:
  call void @transfer(i64 {read}, i64 0, ptr @message, i64 32)
  %number = load i64, ptr @message
  %count = load i64, ptr getelementptr (i64, ptr @message, i64 1)
  %stride = load i64, ptr getelementptr (i64, ptr @message, i64 2)
  %size = load i64, ptr getelementptr (i64, ptr @message, i64 3)
  %listed = mul i64 %count, 8
  call void @transfer(i64 {read}, i64 0, ptr @offsets, i64 %listed)
  %address = call i64 @system(i64 {map_}, i64 0, i64 %size, i64 3, i64 34, i64 -1)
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
  call void @transfer(i64 {write}, i64 1, ptr @message, i64 32)
  call void @transfer(i64 {write}, i64 1, ptr %frames, i64 %size)
  br label %request
}}
"""
    stubs = [_stub(number, *function) for number, function in enumerate(LIBRARY, 1)]
    declarations = [f"declare extern_weak void {entry}()" for entry in entries]
    return "\n".join(
        [main, runtime_ir(arch), *stubs, _derived("", "double"), _derived("f", "float"), *declarations]
    )
