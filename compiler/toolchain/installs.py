"""Finds LLVM builds on this machine."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from compiler.errors import UserError
from compiler.toolchain import libllvm
from compiler.toolchain.archs import ARCHS, BACK_ENDS

OLDEST, NEWEST = 15, 23
_LINKER_SCRIPT_BYTES = 4096
_PLACES = ("/usr/lib/llvm-{}", "/usr/lib64/llvm{}", "/usr/lib/llvm{}", "/usr/lib/llvm/{}", "/opt/llvm-{}")


@dataclass(frozen=True)
class Install:
    """With no folder, the LLVM inside llvmlite."""

    folder: str = ""
    library: str = ""  # the libLLVM that the folder's tools run on, or that it has in their place
    version: str = ""
    archs: tuple[str, ...] = tuple(ARCHS)
    has_tools: bool = False  # the folder has `opt` and `llc`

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


def _libraries(folder: Path) -> dict[int, Path]:
    """By release. Rust's `libLLVM-N-rust-*.so` is a linker script, and other such names may be links."""
    found = {}
    for path in sorted([*folder.glob("lib/libLLVM*"), *folder.glob("lib64/libLLVM*")]):
        release = re.fullmatch(r"libLLVM(?:-(\d+).*\.so.*|\.so\.(\d+).*)", path.name)
        if release and path.is_file() and path.stat().st_size > _LINKER_SCRIPT_BYTES:
            found[int(release[1] or release[2])] = path.resolve()
    return found


def stand_in(library: str | Path, tool: str) -> list[str]:
    """The command that does with a libLLVM what `opt` or `llc` would."""
    return [sys.executable, "-I", "-S", libllvm.__file__, str(library), ",".join(BACK_ENDS), tool]


def _described(folder: Path, library: str, llc: Sequence[str]) -> Install:
    described = _output(*llc, "--version")
    version = re.search(r"LLVM version (\d+)(\S*)", described)
    if version is None:
        raise UserError(f"{library or llc[0]} does not run, or does not give its version")
    if int(version[1]) < OLDEST:
        raise UserError(f"{folder} holds LLVM {version[1]}; the oldest supported is {OLDEST}")
    registered = re.findall(r"(?m)^\s+(\S+)\s+- ", described)
    archs = tuple(name for name, arch in ARCHS.items() if (arch.registered_as or name) in registered)
    return Install(str(folder), library, version[1] + version[2], archs)


def _of_library(folder: Path, library: Path) -> Install:
    return _described(folder, str(library), stand_in(library, "llc"))


def inspect(folder: Path) -> Install:
    """A folder with both tools; or else its newest libLLVM."""
    missing = [tool for tool in ("opt", "llc") if not os.access(folder / "bin" / tool, os.X_OK)]
    if not missing:
        return replace(
            _described(folder, _own_library(folder), [str(folder / "bin" / "llc")]), has_tools=True
        )
    if libraries := _libraries(folder):
        return _of_library(folder, libraries[max(libraries)])
    raise UserError(
        f"{folder} has no bin/{missing[0]} and no lib/libLLVM; give an LLVM install or build folder"
    )


def release_folder(release: int) -> Path | None:
    """Where that release's `bin/opt` is."""
    on_path = shutil.which(f"opt-{release}")
    folders = [Path(place.format(release)) for place in _PLACES]
    folders += [Path(on_path).resolve().parent.parent] if on_path else []
    return next((folder for folder in folders if (folder / "bin" / "opt").exists()), None)


def _conda_libraries() -> dict[int, Path]:
    return _libraries(Path(prefix)) if (prefix := os.environ.get("CONDA_PREFIX")) else {}


def installed_releases() -> list[int]:
    in_conda = _conda_libraries()
    return [release for release in range(OLDEST, 40) if release in in_conda or release_folder(release)]


def find_release(release: int) -> Install:
    if folder := release_folder(release):
        return inspect(folder)
    if unversioned := shutil.which("opt"):
        described = _output(unversioned, "--version")
        if f"LLVM version {release}." in described:
            return inspect(Path(unversioned).resolve().parent.parent)
    if library := _conda_libraries().get(release):
        return _of_library(Path(os.environ["CONDA_PREFIX"]), library)
    if release < OLDEST:
        raise UserError(f"the oldest supported LLVM is {OLDEST}")
    raise UserError(
        f"LLVM {release} is not installed; try `apt install llvm-{release}`, "
        f"or `conda install -c conda-forge libllvm{release}` in an active environment, "
        "or give its folder as llvm:DIR"
    )
