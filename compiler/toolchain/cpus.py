"""How this machine can run each CPU's code."""

import re
import shutil
import subprocess
from enum import Enum
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from compiler.toolchain.archs import ARCHS, HOST, Cpu

NEWER_QEMU = "Debian 13's qemu-user 10.0.13 is static, so it runs anywhere: unpack it onto PATH"


class Execution(Enum):
    NATIVE = "native"
    EMULATED = "emulated"
    # Compiled for the CPU to catch crashes; then the optimized IR is compiled for the host and run.
    RETARGETED = "retargeted"


@cache
def _host_flags() -> frozenset[str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    listed = next((line for line in lines if line.startswith(("flags", "Features", "features"))), "")
    return frozenset(_plain(flag) for flag in listed.partition(":")[2].split())


def _plain(feature: str) -> str:
    """LLVM's `sse4.1` is the kernel's `sse4_1`."""
    name = feature.replace("_", "").replace(".", "")
    return {"bmi": "bmi1", "lzcnt": "abm", "sse3": "pni"}.get(name, name)


@cache
def emulator(arch: str) -> str | None:
    return shutil.which(f"qemu-{arch}") or shutil.which(f"qemu-{arch}-static")


def _version(program: str, before: str) -> tuple[int, ...]:
    """The numbers that follow `before` in what the program says of itself; empty if it does not run."""
    try:
        said = subprocess.run([program, "--version"], capture_output=True, text=True, timeout=60, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return ()
    found = re.search(rf"{before} (\d+(?:\.\d+)*)", said.stdout)
    return tuple(map(int, found[1].split("."))) if found else ()


@cache
def qemu_version(arch: str) -> tuple[int, ...]:
    return _version(path, "version") if (path := emulator(arch)) else ()


@cache
def _newest_linker() -> tuple[tuple[int, ...], str | None]:
    numbered = (shutil.which(f"ld.lld-{release}") for release in range(40, 13, -1))
    found = [shutil.which("ld.lld"), next(filter(None, numbered), None)]
    return max(((_version(path, "LLD"), path) for path in found if path), default=((), None))


def linker() -> str | None:
    return _newest_linker()[1]


def what_is_missing(name: str) -> str:
    """What must be installed for this architecture's code to run under emulation, if anything."""
    arch, wanted = ARCHS[name], []
    if _newest_linker()[0] < (arch.oldest_lld,):
        wanted.append(f"ld.lld {arch.oldest_lld} or later (`apt install lld-19`)")
    if arch.system_calls is None:
        wanted += [] if find_spec("wasmtime") else ["wasmtime (the `wasm` extra, or `pip install wasmtime`)"]
    elif (version := qemu_version(name)) < arch.oldest_qemu:
        advice = "`apt install qemu-user`" if arch.oldest_qemu < (8,) else NEWER_QEMU
        found = f", since {dotted(version)} cannot be trusted with it" if version else ""
        wanted.append(f"qemu-{name} {dotted(arch.oldest_qemu)} or later{found} ({advice})")
    return " and ".join(wanted)


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def can_emulate(arch: str) -> bool:
    return not what_is_missing(arch)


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
    """The host's CPU, or for another architecture a recent one with vectors."""
    known = [cpu for cpu in ARCHS[arch].cpus if cpu.since <= release]
    native = [cpu for cpu in known if execution(arch, cpu.name, cpu.features) is Execution.NATIVE]
    return native[-1] if native else next(cpu for cpu in known if cpu.name == ARCHS[arch].usual_cpu)
