"""Finds LLVM builds on this machine."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from compiler.errors import UserError
from compiler.toolchain.archs import ARCHS

OLDEST = 15
_PLACES = ("/usr/lib/llvm-{}", "/usr/lib64/llvm{}", "/usr/lib/llvm{}", "/usr/lib/llvm/{}", "/opt/llvm-{}")


@dataclass(frozen=True)
class Install:
    """With no folder, the LLVM inside llvmlite."""

    folder: str = ""
    library: str = ""  # the libLLVM that the folder's tools run on, if they use one
    version: str = ""
    archs: tuple[str, ...] = tuple(ARCHS)

    @property
    def release(self) -> int:
        return int(self.version.partition(".")[0])


def _output(*command: str | Path) -> str:
    try:
        return subprocess.run(
            command, capture_output=True, text=True, timeout=60, stdin=subprocess.DEVNULL, check=False
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def _own_library(folder: Path) -> str:
    """The libLLVM that both tools load, wherever it lies. The folder's own may be stale, or missing."""
    listings = (_output("ldd", folder / "bin" / tool) for tool in ("opt", "llc"))
    found = (re.search(r"libLLVM[-.]\S* => (/.*) \(0x", listing) for listing in listings)
    loaded = {str(Path(match[1]).resolve()) if match else "" for match in found}
    return loaded.pop() if len(loaded) == 1 else ""


def inspect(folder: Path) -> Install:
    for tool in ("opt", "llc"):
        if not os.access(folder / "bin" / tool, os.X_OK):
            raise UserError(f"{folder} has no bin/{tool}; give an LLVM install or build folder")
    described = _output(folder / "bin" / "llc", "--version")
    version = re.search(r"LLVM version (\d+)(\S*)", described)
    if version is None:
        raise UserError(f"{folder}/bin/llc does not run, or does not give its version")
    if int(version[1]) < OLDEST:
        raise UserError(f"{folder} holds LLVM {version[1]}; the oldest supported is {OLDEST}")
    archs = tuple(arch for arch in ARCHS if re.search(rf"\b{arch.replace('_', '-')}\s+-", described))
    return Install(str(folder), _own_library(folder), version[1] + version[2], archs)


def release_folder(release: int) -> Path | None:
    on_path = shutil.which(f"opt-{release}")
    folders = [Path(place.format(release)) for place in _PLACES]
    folders += [Path(on_path).resolve().parent.parent] if on_path else []
    return next((folder for folder in folders if (folder / "bin" / "opt").exists()), None)


def installed_releases() -> list[int]:
    return [release for release in range(OLDEST, 40) if release_folder(release)]


def find_release(release: int) -> Install:
    if folder := release_folder(release):
        return inspect(folder)
    if unversioned := shutil.which("opt"):
        described = _output(unversioned, "--version")
        if f"LLVM version {release}." in described:
            return inspect(Path(unversioned).resolve().parent.parent)
    raise UserError(
        f"LLVM {release} is not installed; try `apt install llvm-{release}`, or give its folder as llvm:DIR"
        if release >= OLDEST
        else f"the oldest supported LLVM is {OLDEST}"
    )
