"""From what the user types after --target to a target."""

import importlib.metadata
import importlib.util
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from compiler.errors import UserError
from compiler.toolchain import cpus, installs
from fuzzer.targets.llvm import faults
from fuzzer.targets.llvm.hlo_faults import HLO_FAULTS
from fuzzer.targets.llvm.target import LlvmTarget
from fuzzer.targets.target import Target
from fuzzer.targets.xla.target import XlaTarget

PLANTED = (*faults.FAULTS, faults.ABORT, faults.HANG, *HLO_FAULTS)
_open: dict[str, Target] = {}


def create_target(spec: str) -> Target:
    kind, _, argument = spec.partition(":")
    if spec == "llvm":
        return LlvmTarget(spec)
    if kind == "llvm" and argument:
        if argument.isascii() and argument.isdigit():
            return LlvmTarget(spec, installs.find_release(int(argument)))
        folder = Path(argument).expanduser().resolve()
        return LlvmTarget(f"llvm:{folder}", installs.inspect(folder))
    if kind == "xla":
        # Not resolved: a virtual environment's python is a link to the one outside it.
        python = shutil.which(os.path.expanduser(argument)) if argument else None
        if argument and not python:
            raise UserError(f"{argument} is not a program; give the python of an environment that has jax")
        target = (
            XlaTarget(f"xla:{os.path.abspath(python)}", os.path.abspath(python))
            if python
            else XlaTarget("xla")
        )
        _ = target.version  # fails here, with advice, if jax is missing
        return target
    if kind == "planted":
        names = argument.split("+")
        if unknown := [name for name in names if name not in PLANTED]:
            raise UserError(f"there is no planted fault {unknown[0]!r}; there are {', '.join(PLANTED)}")
        return LlvmTarget(spec, faults=names)
    raise UserError(
        f"unknown target {spec!r}; use llvm, llvm:RELEASE, llvm:DIR, xla, xla:PYTHON or planted:NAME"
    )


def open_target(spec: str) -> Target:
    """This process's one instance, whose sandbox stays warm."""
    if spec not in _open:
        _open[spec] = create_target(spec)
    return _open[spec]


def close_targets() -> None:
    for target in _open.values():
        target.close()


def sandbox_cpu_seconds() -> float:
    return sum(target.cpu_seconds for target in _open.values())


def installed_specs() -> list[str]:
    releases = [f"llvm:{release}" for release in installs.installed_releases()]
    return ["llvm", *releases, *["xla"] * bool(importlib.util.find_spec("jaxlib"))]


class Listing(NamedTuple):
    name: str
    version: str  # empty if it is not usable
    note: str


def survey() -> Iterator[Listing]:
    for spec in dict.fromkeys([*installed_specs(), "llvm:19", "xla"]):
        try:
            target = open_target(spec)
            how = "jaxlib"
            if isinstance(target, LlvmTarget):
                how = (
                    "opt and llc"
                    if target.uses_tools
                    else "libLLVM"
                    if target.install.folder
                    else "bundled with llvmlite"
                )
            yield Listing(spec, target.version, how)
        except UserError as error:
            yield Listing(spec, "", str(error))
    for arch in cpus.ARCHS:
        if arch == cpus.HOST_ARCH:
            yield Listing(f"--arch {arch}", "native", f"as {cpus.default_cpu().name}")
        elif (emulator := cpus.emulator(arch)) and cpus.linker():
            yield Listing(f"--arch {arch}", "emulated", emulator)
        else:
            yield Listing(f"--arch {arch}", "", "needs qemu and lld; try `apt install qemu-user lld`")
    yield Listing("planted:NAME", "built in", ", ".join(PLANTED))
