"""From what the user types after --target to a target."""

import re
from collections.abc import Iterator
from typing import Any

from compiler.errors import InvalidHloError, UserError
from fuzzer.case.case import Case
from fuzzer.targets.iree.target import IreeTarget
from fuzzer.targets.llvm.target import LlvmTarget, PlantedTarget
from fuzzer.targets.settings import Values
from fuzzer.targets.target import Listing, Target
from fuzzer.targets.trial import S
from fuzzer.targets.xla.dumps import dumped_stages
from fuzzer.targets.xla.freedoms import XLA
from fuzzer.targets.xla.target import XlaTarget

# By what a spec has before its colon. A new target needs one line here.
KINDS: dict[str, type[Target]] = {
    "llvm": LlvmTarget,
    "xla": XlaTarget,
    "iree": IreeTarget,
    "planted": PlantedTarget,
}
DEFAULT_TARGET = "llvm"

# For `replay` on a folder, which does not say which target wrote it.
read_dumps, FOLDER_FREEDOMS = dumped_stages, XLA

_open: dict[str, Target] = {}


def kind_of(spec: str | None) -> type[Target]:
    if kind := KINDS.get((spec or DEFAULT_TARGET).partition(":")[0]):
        return kind
    forms = [form for name, kind in KINDS.items() for form in kind.usage or [name]]
    raise UserError(f"unknown target {spec!r}; use {', '.join(forms)}")


def is_portable(spec: str) -> bool:
    """Whether it names a target by kind and release, and so runs no program of its writer's choosing."""
    name, _, argument = spec.partition(":")
    return name in KINDS and bool(re.fullmatch(KINDS[name].case_argument, argument))


def spec_for(case: Case, given: str | None = None) -> str:
    """The command line's target, else the case's, else the default."""
    if case.target and not is_portable(case.target):
        raise InvalidHloError(
            f"a case names its target by kind and release, not as {case.target[:80]!r}; "
            "give a path with --target"
        )
    return given or case.target or DEFAULT_TARGET


def create_target(spec: str) -> Target:
    return kind_of(spec)(spec.partition(":")[2])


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
    return [spec for kind in KINDS.values() for spec in kind.installed()]


def parse_assignment(text: str) -> tuple[str, Any]:
    """`name=value` from the command line, as the first target that has such a setting reads it."""
    name, _, word = text.partition("=")
    name, types = name.replace("-", "_"), [kind.settings_type for kind in KINDS.values()]
    for settings_type in types:
        if name in settings_type.defaults():
            return name, settings_type.parsed(name, word)
    known = dict.fromkeys(name for settings_type in types for name in settings_type.defaults())
    raise UserError(f"there is no setting {name!r}; the settings are {', '.join(known)}")


def survey() -> Iterator[Listing]:
    """A compiler that is missing is listed with its error, which says what to install."""
    for spec in dict.fromkeys([*installed_specs(), *(kind.component for kind in KINDS.values())]):
        try:
            yield Listing(spec, open_target(spec).version, open_target(spec).origin)
        except UserError as error:
            yield Listing(spec, "", str(error))
    for kind in KINDS.values():
        yield from kind.listings()


def own_settings(target: Target[S], case: Case, pins: Values) -> S | None:
    """The case's settings under the pins, if it has any for this kind of target."""
    kind = kind_of(spec_for(case))
    recorded = kind.settings_type.of(case.settings or {})
    if case.settings is None or kind.component != target.component:
        return None
    recorded.require_safe(pins)
    is_same_release = case.version in ("", target.version)
    return target.resolve(pins, case.settings if is_same_release else target.adapt(case.settings).record())


def settings_of(target: Target[S], case: Case, pins: Values) -> S:
    return own_settings(target, case, pins) or target.resolve(pins)
