"""Between our settings and the options that a JAX user writes: ways around a bug, and back again."""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from compiler.errors import UserError
from fuzzer.targets.blame import Blame
from fuzzer.targets.settings import Values
from fuzzer.targets.xla.modes import YNN_FUSIONS
from fuzzer.targets.xla.request import flag
from fuzzer.targets.xla.runner import XlaRunner
from fuzzer.targets.xla.settings import XlaSettings

_TRIP_COUNTS = "while-loop-trip-count-annotator"
# By the culprits that are no HLO pass.
_SWITCHES: Mapping[str, Values] = {
    "ynn-fusion": {"library_fusions": False},
    "fusion-emitter": {"fusion_emitters": False},
    "llvm": {"opt": 0},
}
# The options that a setting stands for, with how the user's text for each is read.
_SETTINGS = {
    "xla_backend_optimization_level": "opt",
    "xla_cpu_prefer_vector_width": "vector_width",
    "xla_allow_excess_precision": "excess_precision",
    "xla_cpu_use_fusion_emitters": "fusion_emitters",
    "xla_disable_hlo_passes": "xla_passes_off",
    "xla_cpu_max_isa": "max_isa",
}
_CHANGES_NO_CPU_CODE = re.compile(r"xla_(?:dump|gpu|tpu)_|xla_force_host_platform_device_count")


def _without(settings: XlaSettings, *passes: str) -> XlaSettings:
    return settings.updated({"xla_passes_off": tuple(dict.fromkeys((*settings.xla_passes_off, *passes)))})


def candidates(settings: XlaSettings, culprit: Blame) -> Iterator[XlaSettings]:
    """The culprit's own switch comes first, and then the others, from the cheapest to live with."""
    if culprit.name in _SWITCHES:
        yield settings.updated(_SWITCHES[culprit.name])
    elif re.fullmatch(XlaSettings.PATTERNS["xla_passes_off"], culprit.name):
        yield _without(settings, culprit.name)
        yield _without(settings, culprit.name, _TRIP_COUNTS)  # they share an analysis of loops
    yield from map(settings.updated, _SWITCHES.values())
    yield from (_without(settings, name) for name in ("constant_folding", "algsimp", "fusion"))


def spelling(runner: XlaRunner, old: XlaSettings, new: XlaSettings) -> str:
    """Empty if this release has no option for the change."""
    before, after = runner.options(old)[1], runner.options(new)[1]
    changed = {name: value for name, value in after.items() if before.get(name) != value}
    if not changed:
        return ""
    flags = " ".join(flag(name, value) for name, value in changed.items())
    return f"XLA_FLAGS={shlex.quote(flags)}\nor: jax.jit(f, compiler_options={changed!r})"


def pins_from(options: Mapping[str, Any]) -> tuple[Values, list[str]]:
    """The settings that the user's options amount to, and those options that no setting can honour."""
    pins: dict[str, Any] = {}
    left_out = []
    for name, value in options.items():
        try:
            if name == YNN_FUSIONS and value == "":
                pins["library_fusions"] = False
            elif name in _SETTINGS:
                pins[_SETTINGS[name]] = XlaSettings.parsed(_SETTINGS[name], str(value))
            elif not _CHANGES_NO_CPU_CODE.match(name):
                left_out.append(name)
        except UserError:
            left_out.append(name)
    return pins, left_out
