"""Brings what is made from the catalogue up to date: python -m fuzzer.triage.cataloguing docs/bugs.md

It signs each case that has no signature yet, on a release here that has the bug, and rewrites the
tables of the page.
"""

import argparse
import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from compiler.errors import UserError
from fuzzer.check.check import recheck
from fuzzer.targets.cause import Cause
from fuzzer.targets.registry import KINDS, close_targets, installed_specs, kind_of, open_target
from fuzzer.targets.result import Verdict
from fuzzer.triage.catalogue import SIGNATURES, KnownBug, catalogue, signatures
from fuzzer.triage.diagnose import Effort, diagnose
from fuzzer.triage.failure import TargetConfig
from fuzzer.triage.tasks import REDUCTION_SECONDS

TABLES_START = "<!-- The rest is written by python -m fuzzer.triage.cataloguing. -->"
_COLUMNS = ("case", "pass", "fails on", "passes on", "flags that the case needs", "what happens", "upstream")


def signature_of(bug: KnownBug, specs: Sequence[str]) -> Cause | None:
    """None if it fails on none of them. The release that it was found in is tried first."""
    case = bug.case()
    targets = [open_target(spec) for spec in specs if kind_of(spec) is KINDS[bug.component]]
    for target in sorted(targets, key=lambda target: target.version != case.version):
        with suppress(UserError):  # this machine cannot run the case
            if target.version in bug.fails_on and (failure := recheck(target, case)).verdict.is_failure:
                reduced = diagnose(TargetConfig(target.spec), failure, None, Effort(REDUCTION_SECONDS))
                return replace(reduced.cause, known="")
    return None


def write_signatures(causes: Mapping[str, Cause]) -> None:
    lines = (f"{json.dumps(name)}: {json.dumps(causes[name].to_json())}" for name in sorted(causes))
    SIGNATURES.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def _link(url: str) -> str:
    issue = re.fullmatch(r"https://github.com/[^/]+/([^/]+)/\w+/(\d+)", url)
    return f"[{issue[1].removesuffix('-project')} {issue[2]}]({url})" if issue else url


def _row(bug: KnownBug) -> list[str]:
    kind = KINDS[bug.component]
    flags = kind.special_flags(kind.settings_type.of(bug.case().settings or {}))
    remarks = [
        bug.title,
        bug.note,
        bug.same_as and f"A further case of `{bug.same_as}`.",
        bug.open_in_spec and f"**Open in the spec:** {bug.open_in_spec}",
    ]
    return [
        f"`{bug.name}`",
        bug.pass_name,
        ", ".join(bug.fails_on),
        ", ".join(bug.passes_on),
        " ".join(f"`{flag}`" for flag in flags),
        " ".join(filter(None, remarks)),
        _link(bug.upstream) or (bug.related and f"close: {_link(bug.related)}"),
    ]


def _tables() -> Iterator[str]:
    for component in (name for name in KINDS if any(bug.component == name for bug in catalogue().values())):
        for is_wrong, kind in ((True, "wrong results"), (False, "crashes and hangs")):
            own = (bug for bug in catalogue().values() if bug.component == component)
            bugs = [bug for bug in own if (bug.verdict is Verdict.WRONG) == is_wrong]
            listed = map(_row, sorted(bugs, key=lambda bug: (bug.pass_name, bug.name)))
            rows = ([cell.replace("|", r"\|") for cell in row] for row in listed)
            if bugs:
                yield f"## {KINDS[component].project}: {kind}"
                yield "\n".join(
                    f"| {' | '.join(row)} |" for row in (_COLUMNS, ["---"] * len(_COLUMNS), *rows)
                )


def with_tables(page: str) -> str:
    """Its introduction is kept."""
    return "\n\n".join([page.partition(TABLES_START)[0].rstrip(), TABLES_START, *_tables()]) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    parser.add_argument("--target", action="append", default=[], help="a release besides those installed")
    parser.add_argument("--again", action="store_true", help="sign every case that can run here again")
    arguments = parser.parse_args()
    causes, specs = dict(signatures()), [*arguments.target, *installed_specs()]
    for bug in (bug for bug in catalogue().values() if arguments.again or bug.name not in causes):
        if cause := signature_of(bug, specs):
            causes[bug.name] = cause
            write_signatures(causes)
        print(f"{bug.name}: {cause.site if cause else 'it fails on no release here'}", flush=True)
    write_signatures(causes)
    close_targets()
    arguments.page.write_text(with_tables(arguments.page.read_text(encoding="utf-8")), encoding="utf-8")
    sys.exit(causes.keys() != catalogue().keys())


if __name__ == "__main__":
    main()
