"""`reduce`, `blame` and `replay`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from fuzzer.cli import display
from fuzzer.cli import options as o


@contextmanager
def exit_unless_failing(path: Path) -> Iterator[None]:
    from fuzzer.check.search import NotFailingError

    try:
        yield
    except NotFailingError as error:
        display.note(f"{path}: {error}")
        raise Exit(1) from None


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
    from fuzzer.check.search import find_failure
    from fuzzer.targets.registry import open_target, spec_for
    from fuzzer.targets.stablehlo.converter import converter_for
    from fuzzer.triage import advice
    from fuzzer.triage.failure import TargetConfig
    from fuzzer.triage.file_reduction import FileReduction

    case = load_case(file, inputs, module, converter_for(target), as_written=test is not None).reseeded(seed)
    output, stop = output or file.with_name(f"{file.stem}.reduced.hlo"), Event()
    with display.progress_line() as show, exit_unless_failing(file):
        reduction = FileReduction(
            case, file, output, inputs, jobs or min(usable_cores(), 8), show, stop.is_set
        )
        if test is None:
            config = TargetConfig(spec_for(case, target), pins, baseline)
            failure = find_failure(
                open_target(config.target), case, pins, open_target(baseline) if baseline else None, show
            )
        with display.on_interrupt(stop.set):
            done = reduction.on_target(config, failure) if test is None else reduction.by_command(test)
    before, diagnosis = case.module.instruction_count, done.diagnosis
    if json:
        record = {"output": str(output), "instructions_before": before, "instructions": done.instructions}
        if diagnosis:
            record |= {"verdict": diagnosis.verdict, **advice.record(diagnosis)}
        elif done.suspicion:
            record |= {"verdict": "suspect", "detail": done.suspicion}
        display.print_json({**record, "tests": done.tests, "interrupted": stop.is_set()})
    else:
        print(done.text)
        if diagnosis:
            print(diagnosis.symptom, "", *diagnosis.culprit.evidence, *advice.describe(diagnosis), sep="\n")
        elif done.suspicion:
            print(f"suspect: {done.suspicion}")
        print(
            f"{'Stopped at' if stop.is_set() else 'Reduced to'} {done.instructions} instructions from "
            f"{before}, in {done.tests} tests: {output}"
        )
    if done.suspicion:
        raise Exit(2)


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
    from fuzzer.targets.settings import describe
    from fuzzer.targets.stablehlo.converter import converter_for
    from fuzzer.triage import advice
    from fuzzer.triage.review import blame_case

    case = load_case(file, inputs, module, converter_for(target[0] if target else None)).reseeded(seed)
    with display.progress_line() as show, exit_unless_failing(file):
        d, versions = blame_case(case, target or (), pins, show)
    (component, name), evidence, columns = (
        d.culprit.culprit,
        d.culprit.evidence,
        ("target", "version", "verdict"),
    )
    if json:
        rows = [dict(zip(columns, row, strict=True)) for row in versions]
        record = {"file": str(file), "verdict": d.verdict, **advice.record(d)}
        display.print_json({**record, "evidence": evidence, "settings": d.settings, "versions": rows})
    else:
        print(f"{file}: {d.verdict} in {component}, pass {name}\nsettings: {describe(d.settings)}")
        print(*evidence, *advice.describe(d), sep="\n")
        display.print_table(columns, versions)


def replay(
    file: Annotated[
        Path, Argument(help="A case or HLO file; a folder of XLA's dumps; or a folder of traces.")
    ],
    trace_dir: Annotated[Path | None, Option(help="Write the protobuf traces here.")] = None,
    force: o.Force = False,
    target: o.TargetName = None,
    inputs: o.InputsFile = None,
    module: o.ModuleNumber = None,
    seed: o.Seed = None,
    pins: o.Pins = o.NO_PINS,
    json: o.Json = False,
) -> None:
    """Interpret the module after every HLO pass, and show the first that changes a value."""
    from fuzzer.triage import replaying, traces

    with display.progress_line() as show:
        recorded = replaying.load(file, target, pins, inputs, module, seed, show)
        change = recorded.replayed.change
    if trace_dir:
        traces.write_traces(
            trace_dir, recorded.stages, recorded.inputs.row(change.row if change else 0), force
        )
    states = recorded.states()
    if json:
        found = {"pass": change.stage.name, "instruction": change.instruction} if change else {"pass": None}
        record = {"file": str(file), "verdict": recorded.verdict, "detail": recorded.describe()}
        display.print_json({**record, **found, "passes": [name for name, _ in states]})
    else:
        display.print_table(
            ("step", "pass", "result"), ((f"{k:04}", *state) for k, state in enumerate(states))
        )
        print(recorded.describe())
    raise Exit(recorded.verdict.exit_status)
