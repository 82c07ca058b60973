"""`eval` and `check`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from compiler.errors import InvalidHloError, UnsupportedError, UserError
from fuzzer.cli import display
from fuzzer.cli import options as o

if TYPE_CHECKING:
    from fuzzer.check.sweep import Summary
    from fuzzer.targets.result import Result
    from fuzzer.targets.target import Target
    from fuzzer.triage.review import Review

_NO_COUNTS = dict.fromkeys(("exact", "bounded", "undetermined"), 0)
_SHOWN = 60  # instructions of a suspect case


def each_file(
    files: list[Path],
    module: int | None,
    handle: Callable[[Path], int],
    json: bool,
    unanswered: Mapping[str, object] = _NO_COUNTS,
) -> None:
    """A bad file does not stop the rest, and the highest status wins.

    A folder of dumps stands for all its programs, unless `module` picks one. `unanswered` holds the JSON
    keys that a file which could not be read gets.
    """
    from fuzzer.case import dumps

    status, pending = 0, files[::-1]
    while pending:
        path = pending.pop()
        try:
            if path.is_dir() and module is None:
                pending += reversed(dumps.program_files(path))
            else:
                status = max(status, handle(path))
        except BrokenPipeError:
            raise
        except Exception as error:
            status, message = 2, display.explain(error)
            verdict = "invalid" if isinstance(error, UserError) else "inconclusive"
            verdict = "unsupported" if isinstance(error, UnsupportedError | MemoryError) else verdict
            display.complain(message if message.startswith(str(path)) else f"{path}: {message}")
            if json:
                display.print_json({"file": str(path), "verdict": verdict, "detail": message, **unanswered})
    raise Exit(status)


def eval_(
    files: o.Files,
    out: Annotated[Path | None, Option(help="Write DIR/STEM.npz in place of printing.")] = None,
    force: o.Force = False,
    target: Annotated[str, Option(help="reference, or any target.")] = "reference",
    inputs: o.InputsFile = None,
    module: o.ModuleNumber = None,
    seed: o.Seed = None,
    pins: o.Pins = o.NO_PINS,
    json: o.Json = False,
) -> None:
    """Run each program once, and print or save its results."""
    from compiler.hlo import literal
    from fuzzer.case import arrays
    from fuzzer.case.case import load_case
    from fuzzer.check.evaluate import evaluate, save_results
    from fuzzer.targets.registry import open_target
    from fuzzer.targets.stablehlo.converter import converter_for

    chosen = None if target == "reference" else open_target(target)
    written: set[Path] = set()

    def handle(path: Path) -> int:
        arguments, outcome = evaluate(
            load_case(path, inputs, module, converter_for(chosen.spec if chosen else None)),
            chosen,
            pins,
            seed,
        )
        if outcome.detail:
            display.complain(f"{path}: {outcome.ending.value}: {outcome.detail}")
            return 1
        named = {f"out{k}": x for k, x in enumerate(outcome.results)}
        if out:
            saved = out / f"{path.stem}.npz"
            if saved in written:
                raise InvalidHloError(f"{saved} has just been written for another file of the same name")
            written.add(saved)
            save_results(saved, arguments, outcome.results, inputs, force)
            display.print_json({"file": str(path), "output": str(saved)}) if json else None
        elif json:
            display.print_json({"file": str(path), **{name: arrays.to_text(x) for name, x in named.items()}})
        else:
            print(*[f"{path}:"] * (files != [path]), *map(literal.display, named.values()), sep="\n")
        return 0

    each_file(files, module, handle, json)


def _smallest(suspect: "Result") -> str:
    from compiler.hlo.printer import print_module

    module = suspect.trial.module
    return (
        print_module(module)
        if module.instruction_count <= _SHOWN
        else f"({module.instruction_count} instructions)"
    )


def _print_summary(path: Path, target: "Target", summary: "Summary", done: "Review") -> None:
    from fuzzer.targets.result import Verdict
    from fuzzer.targets.settings import describe
    from fuzzer.triage import advice
    from fuzzer.triage.report import resolution_text

    worst, counts = done.worst, summary.counts
    alike = [result for result in summary.results if result.verdict is summary.worst.verdict]
    elements = f"{counts.exact} exact, {counts.bounded} bounded, {counts.undetermined} undetermined"
    print(
        f"{path}: {worst.verdict} under {len(alike)} of {len(summary.results)} settings on "
        f"{target.name} {target.version} ({elements})"
    )
    if worst.verdict.is_failure:
        for result in alike:
            print(f"  {describe(result.trial.settings.record())}")
    if description := worst.describe():
        print(f"\n{description}")
    if worst.verdict.is_failure:
        print("{}/{} runs failed.".format(*worst.repeats))
    if done.resolution is not None:
        print(resolution_text(done.resolution))
    if d := done.diagnosis:
        print(f"\nAt fault: {d.culprit.component}, pass {d.culprit.name}", *advice.describe(d), sep="\n")
    if worst.verdict is Verdict.SUSPECT:
        print(f"The smallest case so far, which `fuzz reduce` saves:\n\n{_smallest(worst)}")
    if how := target.how_it_ran(worst.trial.settings):
        print(how)


def check(
    files: o.Files,
    target: o.TargetName = None,
    baseline: o.Baseline = None,
    sweep: Annotated[
        bool, Option("--sweep", help="Use the whole matrix even if the case has its own settings.")
    ] = False,
    inputs: o.InputsFile = None,
    module: o.ModuleNumber = None,
    seed: o.Seed = None,
    pins: o.Pins = o.NO_PINS,
    json: o.Json = False,
) -> None:
    """Compare a target with the reference, over the settings matrix."""
    from fuzzer.case.case import load_case
    from fuzzer.check.sweep import check_file
    from fuzzer.targets.registry import open_target, spec_for
    from fuzzer.targets.stablehlo.converter import converter_for
    from fuzzer.triage import advice
    from fuzzer.triage.review import review

    reference = open_target(baseline) if baseline else None
    if target:
        open_target(target).resolve(pins)

    def handle(path: Path) -> int:
        case = load_case(path, inputs, module, converter_for(target)).reseeded(seed)
        chosen = open_target(spec_for(case, target))
        with display.progress_line() as show:
            summary = check_file(chosen, case, pins, sweep, reference, lambda text: show(f"{path}: {text}"))
            done = review(chosen, summary, case.seed, show, pins=pins)
        worst = done.worst
        if json:
            failing = [r.trial.settings.record() for r in summary.results if r.verdict.is_failure]
            record: dict[str, object] = {
                "file": str(path),
                "verdict": worst.verdict,
                "detail": worst.describe(),
                "failing": failing,
                "resolution": done.resolution,
            }
            if d := done.diagnosis:
                record |= advice.record(d)
            if worst.whole:
                record["instructions"] = worst.trial.module.instruction_count
            tested = {"target": chosen.name, "version": chosen.version, "checks": len(summary.results)}
            display.print_json({**record, **tested, **summary.counts._asdict(), "hidden": summary.hidden})
        else:
            _print_summary(path, chosen, summary, done)
            if reference:
                print(f"{summary.hidden} failures are hidden, since the baseline fails too.")
        return worst.verdict.exit_status

    each_file(files, module, handle, json)
