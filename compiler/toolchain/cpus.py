"""The CPUs to compile for, and how this machine can run each one's code."""

import platform
import shutil
from dataclasses import dataclass
from enum import Enum
from functools import cache
from pathlib import Path

HOST_ARCH = platform.machine()
ARCHS = ("x86_64", "aarch64", "riscv64")
BASELINE = {"x86_64": "x86-64", "aarch64": "generic", "riscv64": "generic-rv64"}


@dataclass(frozen=True)
class Cpu:
    arch: str
    name: str
    needs: str = ""  # what /proc/cpuinfo must list for the code to run natively
    features: str = ""
    vector_bits: tuple[int, ...] = (0,)  # see LlvmOptions.vector_bits
    since: int = 15  # the first LLVM release that knows it


_V2 = "ssse3 sse4_1 sse4_2 popcnt cx16"
_V3 = f"{_V2} avx avx2 bmi1 bmi2 f16c fma abm movbe"
_V4 = f"{_V3} avx512f avx512bw avx512cd avx512dq avx512vl"
_ICELAKE = f"{_V4} avx512vbmi avx512_vbmi2 avx512_vnni avx512_bitalg avx512_vpopcntdq avx512ifma gfni"
_SVE = (256, 128, 512, 1024)
# Later entries of an architecture are preferred as the host's CPU. The rest of the order is free.
CPUS = (
    Cpu("x86_64", "x86-64"),
    Cpu("x86_64", "x86-64-v2", _V2),
    Cpu("x86_64", "sandybridge", f"{_V2} avx"),
    Cpu("x86_64", "x86-64-v3", _V3),
    Cpu("x86_64", "haswell", _V3),
    Cpu("x86_64", "skylake", f"{_V3} adx"),
    Cpu("x86_64", "alderlake", f"{_V3} adx gfni avx_vnni"),
    Cpu("x86_64", "znver3", f"{_V3} adx sse4a vaes"),
    Cpu("x86_64", "x86-64-v4", _V4, vector_bits=(0, 512)),
    Cpu("x86_64", "skylake-avx512", _V4, vector_bits=(0, 512)),
    Cpu("x86_64", "sapphirerapids", f"{_ICELAKE} avx512_fp16 avx512_bf16 avx_vnni", vector_bits=(0, 512)),
    Cpu("x86_64", "znver4", f"{_ICELAKE} avx512_bf16 sse4a", since=16),
    Cpu("aarch64", "generic"),
    Cpu("aarch64", "neoverse-n1", "asimddp asimdhp asimdrdm"),
    Cpu("aarch64", "apple-m1", "asimddp asimdhp asimdrdm asimdfhm sha3 fcma frint"),
    Cpu("aarch64", "a64fx", "sve", vector_bits=(512,)),
    Cpu("aarch64", "neoverse-v1", "sve i8mm bf16", vector_bits=_SVE),
    Cpu("aarch64", "neoverse-v2", "sve2 i8mm bf16", vector_bits=(128, 256, 512), since=16),
    Cpu("riscv64", "generic-rv64", "v", "+v", (256, 128, 512, 1024)),
    Cpu("riscv64", "generic-rv64", "v", "+v,+zba,+zbb,+zbs", (128, 256, 1024)),
)
# Part of every RISC-V build: RV64GC, and f16 converts, whose helpers' calling convention varies.
RISCV_BASE = "+m,+a,+f,+d,+c,+zfh"


class Execution(Enum):
    NATIVE = "native"
    EMULATED = "emulated"
    # Compiled for the CPU to catch crashes; then the optimized IR is compiled for the host and run.
    RETARGETED = "retargeted"


@cache
def _host_flags() -> frozenset[str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    listed = next((line for line in lines if line.startswith(("flags", "Features"))), "")
    return frozenset(_plain(flag) for flag in listed.partition(":")[2].split())


def _plain(feature: str) -> str:
    """LLVM's `sse4.1` is the kernel's `sse4_1`."""
    name = feature.replace("_", "").replace(".", "")
    return {"bmi": "bmi1", "lzcnt": "abm", "sse3": "pni"}.get(name, name)


def find_cpu(arch: str, name: str) -> Cpu | None:
    return next((cpu for cpu in CPUS if (cpu.arch, cpu.name) == (arch, name)), None)


@cache
def emulator(arch: str) -> str | None:
    return shutil.which(f"qemu-{arch}") or shutil.which(f"qemu-{arch}-static")


@cache
def linker() -> str | None:
    versioned = sorted(Path("/usr/bin").glob("ld.lld-*"))
    return shutil.which("ld.lld") or (str(versioned[-1]) if versioned else None)


@cache
def execution(arch: str, name: str, features: str = "") -> Execution:
    cpu = find_cpu(arch, name)
    added = [feature[1:] for feature in features.split(",") if feature.startswith("+")]
    needs = {_plain(flag) for flag in (*(cpu.needs.split() if cpu else ["unknown"]), *added)}
    # Scalable vectors are emulated even where the host has them, to choose their length.
    if arch == HOST_ARCH and needs <= _host_flags() and not needs & {"sve", "sve2", "v"}:
        return Execution.NATIVE
    if arch != "x86_64":
        return Execution.EMULATED
    # qemu has had AVX2 since 7.2, and has no AVX-512.
    in_qemu = needs <= {_plain(flag) for flag in f"{_V3} adx sse4a vaes".split()}
    if arch != HOST_ARCH or (in_qemu and emulator(arch) and linker()):
        return Execution.EMULATED
    return Execution.RETARGETED


@cache
def default_cpu(arch: str = HOST_ARCH, release: int = 99) -> Cpu:
    """The host's CPU, or for another architecture one with scalable vectors."""
    known = [cpu for cpu in CPUS if cpu.arch == arch and cpu.since <= release]
    native = [cpu for cpu in known if execution(arch, cpu.name, cpu.features) is Execution.NATIVE]
    usual = {"x86_64": "haswell", "aarch64": "neoverse-v1", "riscv64": "generic-rv64"}[arch]
    return native[-1] if native else next(cpu for cpu in known if cpu.name == usual)
