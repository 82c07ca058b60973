"""`add`, `list`, `show`, `export` and `mute`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from compiler.errors import UserError
from fuzzer.cli import display
from fuzzer.cli import options as o
from fuzzer.cli.cases import each_file
from fuzzer.cli.reduction import exit_unless_failing

if TYPE_CHECKING:
    from fuzzer.store.models import Finding

Id = Annotated[int, Argument(metavar="ID", help="A finding's number.")]
_COLUMNS = ("id", "verdict", "component", "pass", "instructions", "hits", "status", "target", "version")


def print_findings(findings: Sequence["Finding"]) -> None:
    """Those that match no known bug come first."""
    from fuzzer.store.store import summary

    rows = (
        [*(summary(finding)[name] for name in _COLUMNS), finding.known or "-"]
        for finding in sorted(findings, key=lambda finding: finding.known is not None)
    )
    display.print_table((*_COLUMNS, "known"), rows)


def add(
    files: o.Files,
    target: o.TargetName = None,
    inputs: o.InputsFile = None,
    module: o.ModuleNumber = None,
    seed: o.Seed = None,
    pins: o.Pins = o.NO_PINS,
    db: o.Database = o.DEFAULT_DB,
    json: o.Json = False,
) -> None:
    """Check and reduce your own cases, and file those that fail as findings."""
    from fuzzer.case.case import load_case
    from fuzzer.store.filing import file_diagnosis
    from fuzzer.store.store import Store
    from fuzzer.targets.registry import open_target, spec_for
    from fuzzer.targets.stablehlo.converter import converter_for
    from fuzzer.triage.failure import TargetConfig
    from fuzzer.triage.own_cases import review_case

    if target:
        open_target(target).resolve(pins)
    store = Store(db)

    def handle(path: Path) -> int:
        case = load_case(path, inputs, module, converter_for(target)).reseeded(seed)
        config = TargetConfig(open_target(spec_for(case, target)).spec, pins)
        with display.progress_line() as show:
            done = review_case(config, case, lambda text: show(f"{path}: {text}"))
        verdict, detail = done.worst.verdict, done.worst.describe()
        record: dict[str, object] = {"file": str(path), "verdict": verdict, "finding": None, "new": False}
        if done.diagnosis is None:
            text = "\n".join(filter(None, [f"{path}: {verdict}, so nothing was filed", detail]))
            record["detail"] = detail
        else:
            number, is_new = file_diagnosis(store, config, done.diagnosis)
            finding = store.finding(number)
            known = f" (known as {finding.known})" if finding.known else ""
            text = f"{path}: {'new' if is_new else 'joins'} finding {number}{known}: {finding.title}"
            record |= {"finding": number, "new": is_new, "known": finding.known}
        display.print_json(record) if json else print(text, flush=True)
        return verdict.exit_status

    each_file(files, module, handle, json, {"finding": None, "new": False})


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
    from fuzzer.store.store import Store, summary

    dossier = Store(db, create=False).dossier(number)
    finding, diagnosis = dossier.finding, dossier.diagnosis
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
        print(dossier.report)


def export(
    source: Annotated[
        str,
        Argument(metavar="ID|FILE", help="A finding's number; or a case, with no database."),
    ],
    folder: Annotated[Path, Argument(metavar="DIR", help="Where the files go.")],
    target: Annotated[
        list[str] | None,
        Option(help="A release to try too. May be repeated; FILE is reduced on the first."),
    ] = None,
    force: o.Force = False,
    inputs: o.InputsFile = None,
    module: o.ModuleNumber = None,
    seed: o.Seed = None,
    pins: o.Pins = o.NO_PINS,
    db: o.Database = o.DEFAULT_DB,
    json: o.Json = False,
) -> None:
    """Write a case, its report, and a tested reproducer that needs nothing of hlofuzz."""
    from fuzzer.case.case import load_case
    from fuzzer.targets.registry import open_target, spec_for
    from fuzzer.targets.stablehlo.converter import converter_for
    from fuzzer.triage import export as exporting
    from fuzzer.triage.failure import TargetConfig
    from fuzzer.triage.own_cases import diagnose_case

    specs = [open_target(spec).spec for spec in target or ()]
    number = int(source) if re.fullmatch("[0-9]{1,30}", source) else None
    with display.progress_line() as show:
        if number is None:
            first = specs[0] if specs else None
            case = load_case(Path(source), inputs, module, converter_for(first)).reseeded(seed)
            with exit_unless_failing(Path(source)):
                own = spec_for(case, first)
                diagnosis = diagnose_case(TargetConfig(own, pins), case, show)
        elif pins or (inputs, module, seed) != (None, None, None):
            raise UserError("a finding has its own inputs and settings; those options are for a FILE")
        else:
            from fuzzer.store.store import Store, diagnosis_of

            finding = Store(db, create=False).finding(number)
            own, diagnosis = finding.spec, diagnosis_of(finding)
        show("writing the reproducer, and testing it")
        handover = exporting.export(diagnosis, folder, force, [own, *specs])
    written = [str(folder / name) for name in handover.files]
    if json:
        releases = [vars(release) for release in handover.releases]
        display.print_json(
            {"id": number, "files": written, "known": diagnosis.cause.known or None, "releases": releases}
        )
    else:
        print(*written, sep="\n")
    if handover.has_failed_its_test:
        display.complain(exporting.MISSES_THE_BUG)
        raise Exit(2)


def mute(
    number: Id,
    undo: Annotated[bool, Option("--undo", help="Make it count again.")] = False,
    note: Annotated[str | None, Option(help="Why, for the finding's history.")] = None,
    db: o.Database = o.DEFAULT_DB,
) -> None:
    """Keep a known cause from failing `fuzz run` and `fuzz retest`, and from being reduced again."""
    from fuzzer.store.store import Store

    Store(db, create=False).mute(number, not undo, note)
