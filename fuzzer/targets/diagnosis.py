"""All that is stored and shown of a failure, and what reports and reproducers are written with."""

import re
from dataclasses import dataclass
from typing import Any

from fuzzer.case.case import CaseFile
from fuzzer.targets.blame import Blame
from fuzzer.targets.cause import Cause
from fuzzer.targets.grid import Grid
from fuzzer.targets.result import Repeats, Verdict
from fuzzer.targets.settings import Values

PLANTED = "planted:"  # starts the name of each target that has a deliberate fault


@dataclass(frozen=True)
class Diagnosis:
    """It holds no live object, so it can be sent to another machine and stored."""

    verdict: Verdict
    target: str
    version: str
    settings: Values
    case: CaseFile
    instructions: int
    culprit: Blame
    cause: Cause
    symptom: str  # the mismatch, or how it crashed
    repeats: Repeats
    tests: int = 0  # how many candidates the reducer tried
    grid: Grid | None = None
    source: tuple[str, ...] = ()  # the lines of the user's code that the case's ops come from
    workaround: str = ""  # how to avoid the bug, as tried on the user's whole program
    source_program: str = ""  # a few lines in the language of the compiler's users, seen to fail alike


def fenced(text: str, language: str = "") -> str:
    """A block of Markdown that `text` cannot end."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}{language}\n{text.strip(chr(10))}\n{fence}"


def render(package: str, name: str, d: Diagnosis, **values: Any) -> str:
    """Fills in `templates/NAME.j2` of a target's package."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader(package), trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined
    )
    return templates.get_template(f"{name}.j2").render(values, version=re.sub(r"[^\w.+-]", "", d.version))
