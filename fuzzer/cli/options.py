"""Options that several commands share."""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any

from typer import Argument, Option

from compiler.errors import UserError
from compiler.toolchain.archs import ARCHS

DEFAULT_FILE = "hlofuzz.db"
DEFAULT_DB = f"sqlite:///{DEFAULT_FILE}"
_TARGETS = "Such as llvm, llvm:RELEASE, llvm:DIR, xla or xla:PYTHON; `fuzz targets` lists them"

File = Annotated[Path, Argument(help="HLO, StableHLO, a case, or a folder of XLA's dumps.")]
Files = Annotated[list[Path], Argument(help="HLO, StableHLO, cases, or folders of XLA's dumps.")]
TargetName = Annotated[
    str | None, Option("--target", help=f"{_TARGETS}. By default the case's own, or llvm.")
]
TargetNames = Annotated[list[str] | None, Option("--target", help=f"{_TARGETS}. May be repeated.")]
Baseline = Annotated[str | None, Option(help="Report only what this target gets right.")]
Opt = Annotated[str | None, Option("--opt", "-O", help="Pin the optimization level, 0 to 3.")]
Arch = Annotated[str | None, Option(help=f"One of {', '.join(ARCHS)}; or all that can run here.")]
Cpu = Annotated[str | None, Option(help="Pin the CPU, by LLVM's name for it.")]
Features = Annotated[str | None, Option(help="Pin CPU features, such as +avx2,-fma.")]
Flags = Annotated[list[str] | None, Option("--llvm-flag", help="Pin an LLVM flag. May be repeated.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Pin any other setting. May be repeated.")
]
InputsFile = Annotated[Path | None, Option("--inputs", help="An .npz file with arg0, arg1 and so on.")]
ModuleNumber = Annotated[
    int | None, Option("--module", help="Which module, if there are several: 1 is the first, -1 the last.")
]
Seed = Annotated[int | None, Option(min=0, help="Fixes everything that is random.")]
Jobs = Annotated[
    int | None, Option("--jobs", "-j", min=1, max=1024, help="Processes to use. By default, one per core.")
]
Force = Annotated[bool, Option("--force", help="Replace the files that are in the way.")]
Json = Annotated[bool, Option("--json", help="Write one JSON object a line, and nothing else.")]
Database = Annotated[str, Option("--db", envvar="FUZZ_DB", help="A SQLAlchemy URL.")]


Pins = Mapping[str, Any]  # a command's `pins` stands for the options of `pins_from`
NO_PINS: Pins = MappingProxyType({})


def pins_from(
    opt: Opt = None,
    arch: Arch = None,
    cpu: Cpu = None,
    features: Features = None,
    flags: Flags = None,
    assignments: Assignments = None,
) -> dict[str, Any]:
    from fuzzer.targets.registry import parse_assignment

    named = {"opt": opt and opt.lstrip("-O"), "arch": arch, "cpu": cpu, "features": features}
    texts = [*(assignments or ()), *(f"{name}={value}" for name, value in named.items() if value is not None)]
    pins = dict(map(parse_assignment, texts))
    if pins.get("cpu") in ("host", "native"):
        from compiler.toolchain.cpus import default_cpu

        pins["cpu"] = default_cpu().name
    dashed = [flag if flag.startswith("-") else f"-{flag}" for flag in flags or ()]
    return pins | ({"flags": tuple(dashed)} if dashed else {})


def with_pin_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer is to see it."""
    own, pinning = (inspect.signature(function).parameters for function in (command, pins_from))

    @wraps(command)
    def expanded(**given: Any) -> None:
        pins = pins_from(**{name: given.pop(name) for name in pinning})
        command(**given, pins=pins)

    listed = [each for name in own for each in (pinning.values() if name == "pins" else [own[name]])]
    vars(expanded).update(__signature__=inspect.Signature(listed))
    expanded.__annotations__ = {each.name: each.annotation for each in listed}
    return expanded if "pins" in own else command


def seconds_from(text: str) -> float:
    units = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
    if not re.fullmatch(r"(?:[0-9]+(?:\.[0-9]+)?[smhd])+|[0-9]+(?:\.[0-9]+)?", text):
        raise UserError(f"{text!r} is not a time; write it as 90s, 10m or 1h30m")
    return sum(float(number) * units[unit] for number, unit in re.findall(r"([0-9.]+)([smhd]?)", text))
