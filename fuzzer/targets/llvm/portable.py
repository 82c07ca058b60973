"""Turns IR for one machine into IR that another can run, where that keeps its meaning."""

import re
from functools import partial

from compiler.toolchain.archs import Arch
from compiler.toolchain.options import LlvmOptions
from fuzzer.targets.llvm import operations

_OWN_INTRINSIC = re.compile(r"@llvm\.(?:x86|aarch64|riscv|wasm|ppc|s390|loongarch|mips)\.")
_SCALABLE = re.compile(r"<vscale x (\d+) x ")
_PART = re.compile(
    r"(call [^\n@]*@llvm\.(?:experimental\.)?vector\.(?:extract\.nxv|insert\.nxv\w+\.nxv)[^\n]*, i64 )(\d+)\)"
)


_POISONED_PHI = re.compile(r"= phi (?:[a-z]+ )*?(<\d+ x )?(i\d+|float|double)>? \[.*\b(?:poison|undef)\b.*")


def _as_junk(phi: re.Match[str]) -> str:
    vector, scalar = phi.groups()
    number = 65 + phi.start() % 61  # or two might cancel
    junk = f"{number}.0" if scalar in ("float", "double") else str(number if int(scalar[1:]) >= 8 else 1)
    return re.sub(r"(?<=\[ )(?:poison|undef)(?=,)", f"splat ({scalar} {junk})" if vector else junk, phi[0])


_PARTIAL_SUM = re.compile(
    r"%([\w.]+) = (?:tail )?call (<\d+ x (i\d+)>) @llvm\.(?:experimental\.)?vector\.partial\.reduce\.add"
    r"\.\w+\.(\w+)\((<\d+ x i\d+> (?:<[^>]*>|[^,]*)), (.*)\)(?: #\d+)?"
)


def _plain_sum(call: re.Match[str]) -> str:
    """LangRef leaves open which lanes of a partial reduction get what, so all can go to the first."""
    name, vector, scalar, suffix, so_far, terms = call.groups()
    return (
        f"%total.{name} = call {scalar} @llvm.vector.reduce.add.{suffix}({terms})\n"
        f"  %first.{name} = insertelement {vector} zeroinitializer, {scalar} %total.{name}, i32 0\n"
        f"  %{name} = add {so_far}, %first.{name}"
    )


def for_machine(ir: str, options: LlvmOptions, machine: Arch) -> str | None:
    """Scalable vectors get the length that they had when the case ran.

    Poison that enters a phi becomes junk, as it may. Left alone, it tends to come out at -O0 as the
    value that the register last held, which is often the right one and would hide the fault.
    """
    if options.machine.byte_order != machine.byte_order or _OWN_INTRINSIC.search(ir):
        return None
    scale = (options.vector_bits or 128) // (options.machine.vscale_bits or 128)
    ir = _PART.sub(lambda m: f"{m[1]}{int(m[2]) * scale})", ir)
    ir = _SCALABLE.sub(lambda m: f"<{int(m[1]) * scale} x ", ir)
    ir = _POISONED_PHI.sub(_as_junk, ir)
    ir = re.sub(r"\.nxv(\d+)", lambda m: f".v{int(m[1]) * scale}", ir)
    ir = _PARTIAL_SUM.sub(_plain_sum, ir)  # whose lowering is partly shared by all back ends
    ir = re.sub(
        r"= (?:tail )?call (?:[a-z]+(?:\([^)]*\))? )*(i\d+) @llvm\.vscale\.\w+\(\).*",
        rf"= add \1 0, {scale}",
        ir,
    )
    ir = re.sub(r'vscale_range\([^)]*\)|"(?:prefer-vector-width|target-cpu|target-features)"="[^"]*"', "", ir)
    ir = (
        "\n".join(dict.fromkeys(re.findall(r"(?m)^declare .*", ir)))
        + "\n"
        + re.sub(r"(?m)^declare .*", "", ir)
    )
    return re.sub(r"(?m)^(?:target (?:triple|datalayout)|source_filename) .*", "", ir)


def _guarded_shift(shift: re.Match[str]) -> str:
    name, instruction, bits, amount = shift.groups()
    return (
        f"%shifted.{name} = {instruction}\n  %fits.{name} = icmp ult i{bits} {amount}, {bits}\n"
        f"  %{name} = select i1 %fits.{name}, i{bits} %shifted.{name}, i{bits} 77"
    )


def _mask_by_bits(machine: Arch, cast: re.Match[str]) -> str:
    """LangRef, Vector Type: the first lane is the lowest bit, or on a big-endian machine the highest."""
    name, count, bits = cast[1], int(cast[2]), cast[3]
    lines, mask = [], "zeroinitializer"
    for lane in range(count):
        stem, place = f"%bit{lane}.{name}", lane if machine.byte_order == "little" else count - 1 - lane
        into = f"%{name}" if lane == count - 1 else stem
        lines += [
            f"{stem}.low = lshr i{count} {bits}, {place}",
            f"{stem}.set = trunc i{count} {stem}.low to i1",
            f"{into} = insertelement <{count} x i1> {mask}, i1 {stem}.set, i32 {lane}",
        ]
        mask = into
    return "\n  ".join(lines)


def in_scalars(ir: str, machine: Arch) -> str:
    """IR with vectors of fixed length, out of reach of the vector combines that a back end runs even at -O0.

    Poison constants and over-wide shifts become junk, or they might now give the right value by luck.
    """
    ir = operations.by_lanes(ir, *operations.vector_opcodes(ir))
    ir = re.sub(
        r"%([\w.]+) = bitcast i(\d\d+|[2-9]) (\S+) to <\d+ x i1>", partial(_mask_by_bits, machine), ir
    )
    ir = re.sub(r"(?m)%([\w.]+) = ((?:shl|[la]shr) i(8|16|32|64) [^ ,]+, ([^ ,\n]+))$", _guarded_shift, ir)
    ir = re.sub(r"(<\d+ x (i(?:8|16|32|64))>) poison", r"\1 splat (\2 77)", ir)
    return re.sub(r"\b(i\d+) poison", r"\1 1", ir)  # which a shuffle's mask can hold too
