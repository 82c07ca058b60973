"""`list`, `show`, `export` and `mute`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fuzzer.cli import display
from fuzzer.cli import options as o

if TYPE_CHECKING:
    from fuzzer.store.models import Finding

Id = Annotated[int, Argument(metavar="ID", help="A finding's number.")]
_COLUMNS = ("id", "verdict", "component", "pass", "instructions", "hits", "status", "target", "version")


def print_findings(findings: Sequence["Finding"]) -> None:
    from fuzzer.store.store import summary

    display.print_table(_COLUMNS, ([summary(finding)[name] for name in _COLUMNS] for finding in findings))


def list_(
    unrepeated: Annotated[
        bool, Option("--unrepeated", help="List the failures that never repeated.")
    ] = False,
    db: o.Database = o.DEFAULT_DB,
    json: o.Json = False,
) -> None:
    """List the stored findings."""
    from fuzzer.store.store import Store, summary

    # Before the first hunt there is no database, and that is no mistake.
    store = (
        Store("sqlite://")
        if db == o.DEFAULT_DB and not Path(o.DEFAULT_FILE).exists()
        else Store(db, create=False)
    )
    if unrepeated:
        for number, failure in store.unrepeated_failures():
            record = {
                "id": number,
                "verdict": failure.verdict,
                "target": failure.config.target,
                "case": failure.case.text,
            }
            display.print_json(record) if json else print(
                f"// failure {number}: {failure.verdict}\n{failure.case.text}"
            )
    elif json:
        for finding in store.findings():
            display.print_json(summary(finding))
    elif found := store.findings():
        print_findings(found)
    else:
        print("No findings yet. `fuzz run` hunts for some.")


def show(number: Id, db: o.Database = o.DEFAULT_DB, json: o.Json = False) -> None:
    """Show a finding's report."""
    from fuzzer.store.store import Store, diagnosis_of, summary
    from fuzzer.triage.report import report

    finding = Store(db, create=False).finding(number)
    diagnosis = diagnosis_of(finding)
    if json:
        display.print_json(
            {
                **summary(finding),
                "case": diagnosis.case.text,
                "symptom": diagnosis.symptom,
                "evidence": diagnosis.culprit.evidence,
            }
        )
    else:
        print(report(diagnosis))


def export(
    number: Id,
    folder: Annotated[Path, Argument(metavar="DIR", help="Where the files go.")],
    force: o.Force = False,
    db: o.Database = o.DEFAULT_DB,
    json: o.Json = False,
) -> None:
    """Write a finding's case, its report, and a reproducer that needs nothing of hlofuzz."""
    from fuzzer.store.store import Store, diagnosis_of
    from fuzzer.triage.export import export as write

    written = [
        str(path) for path in write(diagnosis_of(Store(db, create=False).finding(number)), folder, force)
    ]
    display.print_json({"id": number, "files": written}) if json else print(*written, sep="\n")


def mute(
    number: Id,
    undo: Annotated[bool, Option("--undo", help="Make it count again.")] = False,
    note: Annotated[str | None, Option(help="Why, for the finding's history.")] = None,
    db: o.Database = o.DEFAULT_DB,
) -> None:
    """Keep a known cause from failing `fuzz run` and `fuzz retest`, and from being reduced again."""
    from fuzzer.store.store import Store

    Store(db, create=False).mute(number, not undo, note)
