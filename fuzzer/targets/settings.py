"""One way to drive a target, and its flat form for files, the command line and the database."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from compiler.codegen.style import FAST_MATH_FLAGS, Style
from compiler.errors import UserError
from compiler.passes.pipeline import OPTIONAL_PASSES
from compiler.toolchain.cpus import ARCHS
from compiler.toolchain.options import NO_PASSES, LlvmOptions
from fuzzer.targets.llvm import flags as llvm_flags
from fuzzer.targets.xla.modes import MODES

Values = Mapping[str, Any]  # settings by name; those that the user gives are *pins*


@dataclass(frozen=True)
class XlaOptions:
    """The optimization level is `LlvmOptions.opt`, which XLA hands to its own LLVM."""

    hide_constants: bool = False  # from the folding that happens on the way into XLA
    max_isa: str = ""
    vector_width: int = 0
    excess_precision: bool = True
    library_fusions: bool = True  # hand dots and reductions to YNNPACK
    fusion_emitters: bool = True
    donate: bool = False  # a result may take the buffer of an argument of its shape
    xla_modes: tuple[str, ...] = ()
    xla_passes_off: tuple[str, ...] = ()


@dataclass(frozen=True)
class HloOptions:
    """Which of our optional HLO passes run."""

    passes_only: tuple[str, ...] = ()  # empty for all of them, or just NO_PASSES
    passes_off: tuple[str, ...] = ()

    @property
    def disabled(self) -> frozenset[str]:
        return (
            frozenset(OPTIONAL_PASSES).difference(self.passes_only or OPTIONAL_PASSES).union(self.passes_off)
        )


@dataclass(frozen=True)
class Settings:
    llvm: LlvmOptions = LlvmOptions()
    style: Style = Style()
    hlo: HloOptions = HloOptions()
    xla: XlaOptions = XlaOptions()

    def updated(self, values: Values) -> "Settings":
        groups: dict[str, dict[str, Any]] = {}
        for name, value in values.items():
            groups.setdefault(_GROUP[name], {})[name] = value
        return replace(self, **{g: replace(getattr(self, g), **new) for g, new in groups.items()})

    def pinned(self, pins: Values) -> "Settings":
        """Pinned flags join the others, and displace those of the same name."""
        named = {llvm_flags.name_of(flag) for flag in pins.get("flags", ())}
        kept = (flag for flag in self.llvm.flags if llvm_flags.name_of(flag) not in named)
        return self.updated({**pins, "flags": (*kept, *pins.get("flags", ()))})

    def __getitem__(self, name: str) -> Any:
        return getattr(getattr(self, _GROUP[name]), name)

    def unusual(self) -> dict[str, Any]:
        return {name: self[name] for name in _GROUP if self[name] != DEFAULTS[name]}

    def values(self, for_xla: bool = False) -> dict[str, Any]:
        """What a file records. The default CPU depends on the host, so it is always among them."""
        always = ("opt",) if for_xla else ("opt", "arch", "cpu")
        return {name: self[name] for name in always} | self.unusual()

    def simpler(self) -> Iterator["Settings"]:
        """These settings with one thing more ordinary. A pass that is off is the simpler."""
        for name, value in self.unusual().items():
            if name in ("flags", "xla_modes", "xla_passes_off"):
                yield from (self.updated({name: value[:k] + value[k + 1 :]}) for k in range(len(value)))
            elif name == "passes" and "," in value:
                steps = value.split(",")
                yield from (
                    self.updated({name: ",".join(steps[:k] + steps[k + 1 :])}) for k in range(len(steps))
                )
            if name not in ("arch", "cpu", "features", "vector_bits", "passes_off", "passes_only"):
                yield self.updated({name: DEFAULTS[name]})


_GROUP = {knob.name: group.name for group in fields(Settings) for knob in fields(group.default)}  # type: ignore[arg-type]
DEFAULTS: dict[str, Any] = {name: Settings()[name] for name in _GROUP}
LLVM_ONLY = frozenset(name for name, group in _GROUP.items() if group != "xla") - {"opt"}
XLA_ONLY = frozenset(name for name, group in _GROUP.items() if group == "xla")

_CHOICES: dict[str, Any] = {
    "opt": range(4),
    "arch": ARCHS,
    "vector_bits": (0, 128, 256, 512, 1024),
    "straight": range(4097),
    "vector_lanes": range(1, 65),
    "index_bits": (32, 64),
    "unrolled_kernels": range(1_000_001),
    "stack_bytes": range(32769),
    "fast_math": tuple(FAST_MATH_FLAGS),
    "passes_only": (NO_PASSES, *OPTIONAL_PASSES),
    "passes_off": OPTIONAL_PASSES,
    "max_isa": ("", "SSE4_2", "AVX", "AVX2", "AVX512"),
    "vector_width": (0, 128, 256, 512),
    "xla_modes": tuple(MODES),
}
_PATTERNS = {
    "cpu": r"[a-z0-9][a-z0-9._-]{0,40}",
    "features": r"(?:[+-][a-z0-9][a-z0-9._-]{0,30},?){0,64}",
    "xla_passes_off": r"[A-Za-z][\w .-]{0,80}",
    "flags": r"--?[A-Za-z][^\n]*",
    "passes": r"[^\n]*",
}


def validated(name: str, value: Any) -> Any:
    """A setting from outside, as the type that it has inside."""
    if name not in DEFAULTS:
        raise UserError(f"there is no setting {name!r}; the settings are {', '.join(DEFAULTS)}")
    default = DEFAULTS[name]
    value = tuple(value) if isinstance(value, list) else value
    if type(value) is not type(default):
        wanted = {bool: "true or false", int: "an integer", str: "text", tuple: "a list"}[type(default)]
        raise UserError(f"setting {name} must be {wanted}, not {value!r}")
    for item in value if isinstance(value, tuple) else [value]:
        if name in _CHOICES and item not in (choices := _CHOICES[name]):
            listed = (
                f"{choices[0]} to {choices[-1]}"
                if isinstance(choices, range)
                else ", ".join(map(str, choices))
            )
            raise UserError(f"setting {name} cannot be {item!r}; it takes {listed}")
        if name in _PATTERNS and not (isinstance(item, str) and re.fullmatch(_PATTERNS[name], item)):
            raise UserError(f"setting {name} cannot be {item!r}")
    return value


def parse_assignment(text: str) -> tuple[str, Any]:
    """`name=value` from the command line. A list's items are separated by commas."""
    name, _, word = text.partition("=")
    name = name.replace("-", "_")
    default = DEFAULTS.get(name)
    value: Any = word
    if isinstance(default, tuple):
        value = tuple(filter(None, word.split(",")))
    elif isinstance(default, bool):
        value = {"true": True, "false": False, "": True}.get(word.lower(), word)
    elif isinstance(default, int) and word.isascii() and word.isdigit():
        value = int(word)
    return name, validated(name, value)


def require_listed(values: Values, pins: Values) -> None:
    """A case is data: it may carry only flags and passes from our tables, or those the user repeats."""
    for flag in values.get("flags", ()):
        if not llvm_flags.is_listed(flag) and flag not in pins.get("flags", ()):
            raise UserError(
                f"the case asks for {flag!r}, which is not a listed flag; to allow it, give it with "
                "--llvm-flag"
            )
    passes = values.get("passes", "")
    if passes not in ("", NO_PASSES) and "passes" not in pins and not llvm_flags.is_listed_pipeline(passes):
        raise UserError(
            f"the case asks for the unlisted passes {passes!r}; to allow them, give them with --set "
            "passes=..."
        )


def describe(values: Values) -> str:
    def word(value: Any) -> str:
        return (
            ",".join(value)
            if isinstance(value, tuple | list)
            else str(value).lower()
            if isinstance(value, bool)
            else str(value)
        )

    return " ".join(f"{name}={word(value)}" for name, value in values.items())
