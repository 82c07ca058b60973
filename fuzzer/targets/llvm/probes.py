"""Small programs that tell what a build and an emulator can be trusted with. Each stores 1 if all is well."""

from typing import NamedTuple

from compiler.toolchain.archs import Arch
from compiler.toolchain.runtime import machine_code

EMPTY = "define void @entry() #0 {\n  ret void\n}\n"


def _program(type_: str, given: str, steps: str, declarations: str = "") -> str:
    """`steps` go from `%x`, whose value the optimizer cannot know, to `%right`."""
    return f"""@given = hidden global {type_} {given}
define void @entry0(ptr %verdict) #0 {{
  %x = load {type_}, ptr @given{steps}
  %byte = zext i1 %right to i8
  store i8 %byte, ptr %verdict
  ret void
}}
{declarations}
"""


def _round_trip(type_: str, exact: str) -> str:
    steps = f"""
  %small = fptrunc float %x to {type_}
  %doubled = fadd {type_} %small, %small
  %wide = fpext {type_} %doubled to float
  %wanted = fadd float %x, %x
  %right = fcmp oeq float %wide, %wanted"""
    return _program("float", exact, steps)


def _calling(*signatures: str) -> str:
    """Calls each function, with `%x` for every double and its bits for every i64."""
    steps = ["", "%n = bitcast double %x to i64", "%right = fcmp ord double %x, %x"]
    for number, signature in enumerate(signatures):
        type_, _, callee = signature.partition(" ")
        name, _, parameters = callee.partition("(")
        arguments = parameters.replace("double", "double %x").replace("i64", "i64 %n")
        steps += [
            f"%r{number} = call {type_} {name}({arguments}",
            f"store volatile {type_} %r{number}, ptr %verdict",
        ]
    return _program("double", "1.5", "\n  ".join(steps), "\n".join(f"declare {each}" for each in signatures))


class StyleProbe(NamedTuple):
    ir: str
    # Whether it must also give the right value. That is asked only where a wrong one would be no news:
    # the release calls our helpers by another convention, or the CPU flushes bfloat's subnormals.
    must_run: bool = False


# Styles that some releases cannot compile for some architectures.
STYLES = {
    "native_half": StyleProbe(_round_trip("half", "1.5"), must_run=True),
    "native_bfloat": StyleProbe(_round_trip("bfloat", "0x37D0000000000000"), must_run=True),  # 2 ** -130
    "float_minmax": StyleProbe(_calling("double @llvm.maximum.f64(double, double)")),
}


def emulator_test(arch: Arch) -> str:
    """Vector arithmetic, a call to the host's libm, and the architecture's test for a known fault."""
    steps = """
  %reversed = shufflevector <4 x i32> %x, <4 x i32> poison, <4 x i32> <i32 3, i32 2, i32 1, i32 0>
  %greater = icmp ugt <4 x i32> %x, %reversed
  %difference = sub <4 x i32> %x, %reversed
  %chosen = select <4 x i1> %greater, <4 x i32> %x, <4 x i32> %difference
  %first = extractelement <4 x i32> %chosen, i32 0
  %last = extractelement <4 x i32> %chosen, i32 3
  %base = sitofp i32 %first to double
  %exponent = sitofp i32 %last to double
  %power = call double @pow(double %base, double %exponent)
  %sound = fcmp oeq double %power, -32.0"""
    declarations = "declare double @pow(double, double)\n"
    if arch.self_test:
        declarations += machine_code("self_test", arch.self_test)
    steps += f"""
  %own = {"call i64 @self_test()" if arch.self_test else "add i64 0, 1"}
  %passed = icmp eq i64 %own, 1
  %right = and i1 %sound, %passed"""
    return _program("<4 x i32>", "<i32 -2, i32 7, i32 5, i32 3>", steps, declarations)
