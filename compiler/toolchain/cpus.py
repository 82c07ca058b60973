"""How this machine can run each CPU's code."""

import shutil
from enum import Enum
from functools import cache
from pathlib import Path

from compiler.toolchain.archs import ARCHS, HOST, Cpu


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


@cache
def emulator(arch: str) -> str | None:
    return shutil.which(f"qemu-{arch}") or shutil.which(f"qemu-{arch}-static")


@cache
def linker() -> str | None:
    versioned = sorted(Path("/usr/bin").glob("ld.lld-*"))
    return shutil.which("ld.lld") or (str(versioned[-1]) if versioned else None)


def can_emulate(arch: str) -> bool:
    return bool(emulator(arch) and linker())


@cache
def execution(arch: str, name: str, features: str = "") -> Execution:
    cpu = ARCHS[arch].cpu(name)
    added = [feature[1:] for feature in features.split(",") if feature.startswith("+")]
    needs = {_plain(flag) for flag in (*(cpu.needs.split() if cpu else ["unknown"]), *added)}
    # Scalable vectors are emulated even where the host has them, to choose their length.
    if arch == HOST.name and needs <= _host_flags() and not needs & {"sve", "sve2", "v"}:
        return Execution.NATIVE
    if arch != HOST.name or not HOST.emulated_flags:
        return Execution.EMULATED
    in_qemu = needs <= {_plain(flag) for flag in HOST.emulated_flags.split()}
    return Execution.EMULATED if in_qemu and can_emulate(arch) else Execution.RETARGETED


@cache
def default_cpu(arch: str = HOST.name, release: int = 99) -> Cpu:
    """The host's CPU, or for another architecture one with scalable vectors."""
    known = [cpu for cpu in ARCHS[arch].cpus if cpu.since <= release]
    native = [cpu for cpu in known if execution(arch, cpu.name, cpu.features) is Execution.NATIVE]
    return native[-1] if native else next(cpu for cpu in known if cpu.name == ARCHS[arch].usual_cpu)
