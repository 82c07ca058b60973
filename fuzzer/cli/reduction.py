"""`reduce`, `blame` and `replay`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from compiler.errors import UserError
from fuzzer.cli import display
from fuzzer.cli import options as o

if TYPE_CHECKING:
    from fuzzer.case.case import Case
    from fuzzer.check.check import Result
    from fuzzer.targets.settings import Values
    from fuzzer.targets.target import Target


def _failure(
    path: Path, case: "Case", target: "Target", pins: "Values", baseline: "Target | None" = None
) -> "Result":
    """Exits, saying what was tried, if the case does not fail."""
    from fuzzer.check.search import search
    from fuzzer.targets.registry import installed_specs

    summary = search(target, case, pins, baseline)
    worst = summary.worst
    if worst.verdict.is_failure:
        return worst
    if worst.verdict.exit_status == 2:
        raise UserError(f"{path}: {worst.verdict}: {worst.detail}")
    inputs = max(result.trial.inputs.count for result in summary.results)
    display.note(
        f"{path} does not fail on {target.name} {target.version}: {worst.verdict} in "
        f"{len(summary.results)} checks, on up to {inputs} inputs each."
    )
    others = [f"--target {spec}" for spec in installed_specs() if spec != target.spec]
    display.note(
        f"Other things to try here: {', '.join([*others, '--arch aarch64', '--arch riscv64'])}. `fuzz "
        "targets` lists more."
    )
    raise Exit(1)


def reduce(
    file: o.File,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Where the result goes. By default STEM.reduced.hlo beside FILE."),
    ] = None,
    test: Annotated[
        str | None, Option(help="Your own check: a command that exits 0 while the case is still interesting.")
    ] = None,
    target: o.TargetName = None,
    baseline: o.Baseline = None,
    jobs: o.Jobs = None,
    inputs: o.InputsFile = None,
    module: o.ModuleNumber = None,
    seed: o.Seed = None,
    pins: o.Pins = o.NO_PINS,
    json: o.Json = False,
) -> None:
    """Shrink a failing case. FILE is never overwritten."""
    from threading import Event

    from fuzzer.campaign.workers import usable_cores
    from fuzzer.case.case import load_case
    from fuzzer.targets.registry import open_target
    from fuzzer.targets.stablehlo.converter import converter_for
    from fuzzer.triage.session import Session

    case = load_case(file, inputs, module, converter_for(target)).reseeded(seed)
    output, stop = output or file.with_name(f"{file.stem}.reduced.hlo"), Event()
    with display.progress_line() as show:
        session = Session(case, file, output, inputs, jobs or min(usable_cores(), 8), show, stop.is_set)
        if test is None:
            chosen, reference = (
                open_target(target or case.target or "llvm"),
                open_target(baseline) if baseline else None,
            )
            failure = _failure(file, case, chosen, pins, reference)
        with display.on_interrupt(stop.set):
            done = (
                session.by_command(test)
                if test is not None
                else session.on_target(chosen, failure, pins, reference)
            )
    if done is None:
        display.note(
            f"{file} is not interesting: the test command does not exit 0 on it, as hlofuzz prints it."
        )
        raise Exit(1)
    before, diagnosis = case.module.instruction_count, done.diagnosis
    if json:
        record = {
            "output": str(output),
            "instructions_before": before,
            "instructions": done.instructions,
            "tests": done.tests,
        }
        blamed = (
            {
                "verdict": diagnosis.verdict,
                "component": diagnosis.culprit.component,
                "pass": diagnosis.culprit.name,
            }
            if diagnosis
            else {}
        )
        display.print_json({**record, **blamed, "interrupted": stop.is_set()})
    else:
        print(
            done.text, *([diagnosis.symptom, "", *diagnosis.culprit.evidence] if diagnosis else []), sep="\n"
        )
        print(
            f"{'Stopped at' if stop.is_set() else 'Reduced to'} {done.instructions} instructions from "
            f"{before}, in {done.tests} tests: {output}"
        )


def blame(
    file: o.File,
    target: Annotated[
        list[str] | None, Option(help="With several, also says on which the case fails.")
    ] = None,
    inputs: o.InputsFile = None,
    module: o.ModuleNumber = None,
    seed: o.Seed = None,
    pins: o.Pins = o.NO_PINS,
    json: o.Json = False,
) -> None:
    """Name the pass at fault."""
    from fuzzer.case.case import load_case
    from fuzzer.check.search import search
    from fuzzer.targets.llvm.blame import blame as find_culprit
    from fuzzer.targets.registry import open_target
    from fuzzer.targets.settings import describe
    from fuzzer.targets.stablehlo.converter import converter_for

    case = load_case(file, inputs, module, converter_for(target[0] if target else None)).reseeded(seed)
    targets = [open_target(spec) for spec in target or [case.target or "llvm"]]
    results = [(each, search(each, case, pins).worst) for each in targets] if len(targets) > 1 else []
    failing = [pair for pair in results if pair[1].verdict.is_failure]
    chosen, result = failing[0] if failing else (targets[0], _failure(file, case, targets[0], pins))
    culprit, settings = find_culprit(chosen, result), chosen.record(result.trial.settings)
    evidence = [*culprit.evidence, *filter(None, [chosen.how_it_ran(result.trial.settings)])]
    versions = [
        {"target": each.name, "version": each.version, "verdict": r.verdict}
        for each, r in results or [(chosen, result)]
    ]
    if json:
        record = {
            "file": str(file),
            "verdict": result.verdict,
            "component": culprit.component,
            "pass": culprit.name,
        }
        display.print_json({**record, "evidence": evidence, "settings": settings, "versions": versions})
    else:
        print(
            f"{file}: {result.verdict} in {culprit.component}, pass {culprit.name}",
            f"settings: {describe(settings)}",
            *evidence,
            sep="\n",
        )
        display.print_table(("target", "version", "verdict"), (list(row.values()) for row in versions))


def replay(
    file: Annotated[
        Path, Argument(help="A case or HLO file; a folder of XLA's dumps; or a folder of traces.")
    ],
    trace_dir: Annotated[Path | None, Option(help="Write the protobuf traces here.")] = None,
    target: o.TargetName = None,
    inputs: o.InputsFile = None,
    module: o.ModuleNumber = None,
    seed: o.Seed = None,
    pins: o.Pins = o.NO_PINS,
    json: o.Json = False,
) -> None:
    """Interpret the module after every HLO pass, and show the first that changes a value."""
    from fuzzer.triage import recording, traces

    recorded = recording.load(file, target, pins, inputs, module, seed)
    change = recorded.first_change()
    if trace_dir:
        traces.write_traces(trace_dir, recorded.stages, recorded.inputs.row(change.row if change else 0))
    states = recorded.states(change)
    if json:
        found = (
            {"pass": change.stage.name, "instruction": change.instruction, "detail": change.describe()}
            if change
            else {"pass": None}
        )
        display.print_json(
            {
                "file": str(file),
                "verdict": "wrong-result" if change else "agree",
                **found,
                "passes": [name for name, _ in states],
            }
        )
    else:
        display.print_table(
            ("step", "pass", "result"), ((f"{k:04}", *state) for k, state in enumerate(states))
        )
        print(change.describe() if change else "No pass changes the result.")
    raise Exit(int(change is not None))
