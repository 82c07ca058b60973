"""The catalogue of known bugs. docs/triage.md describes its files, which are in known/."""

import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from fuzzer.case.case import Case, load_case
from fuzzer.targets.cause import Cause
from fuzzer.targets.result import Verdict
from fuzzer.targets.settings import with_tuples

FOLDER = Path(__file__).with_name("known")
SIGNATURES = FOLDER / "signatures.json"  # cataloguing.py writes it


@dataclass(frozen=True)
class KnownBug:
    """One case of a bug: known/COMPONENT/NAME.hlo, described by NAME.toml beside it."""

    name: str
    component: str
    title: str
    verdict: Verdict
    pass_name: str
    fails_on: tuple[str, ...]  # versions, the oldest first
    passes_on: tuple[str, ...] = ()
    note: str = ""
    upstream: str = ""  # the link to a report of this bug
    related: str = ""  # or to one that is only close
    open_in_spec: str = ""  # what the case rests on that the spec leaves to the implementation
    same_as: str = ""  # the name of the bug, if this is a further case of it
    faulty_code: str = ""  # a pattern for assembly that this bug always gets wrong, and nothing else writes

    @property
    def path(self) -> Path:
        return FOLDER / self.component / f"{self.name}.hlo"

    def case(self) -> Case:
        return load_case(self.path)


def _read(path: Path) -> KnownBug:
    fields = dict(with_tuples(tomllib.loads(path.read_text(encoding="utf-8"))))
    fields["verdict"], fields["pass_name"] = Verdict(fields["verdict"]), fields.pop("pass")
    return KnownBug(path.stem, path.parent.name, **fields)


@cache
def catalogue() -> Mapping[str, KnownBug]:
    """By name."""
    return {path.stem: _read(path) for path in sorted(FOLDER.glob("*/*.toml"))}


def case_path(name: str) -> Path:
    return catalogue()[name].path


def cases_of(name: str) -> list[KnownBug]:
    """A bug's own case, and then its further ones."""
    found = (case for case in catalogue().values() if name in (case.name, case.same_as))
    return sorted(found, key=lambda case: case.name != name)


@cache
def signatures() -> Mapping[str, Cause]:
    """Of each case once it is reduced, by the case's name."""
    stored = json.loads(SIGNATURES.read_text(encoding="utf-8"))
    return {name: Cause.from_json(stored[name]) for name in catalogue() if name in stored}
