"""`run`, `gen` and `targets`."""

import math
import secrets
from collections.abc import Sequence
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from fuzzer.cli import display
from fuzzer.cli import options as o
from fuzzer.cli.findings import print_findings

if TYPE_CHECKING:
    from fuzzer.campaign.hunt import Hunt
    from fuzzer.store.models import Finding


class FailOn(StrEnum):
    ANY = "any"
    NEW = "new"
    NEVER = "never"


AllOps = Annotated[
    bool,
    Option("--all-ops", help="Weigh every op and type about equally, not toward the target's weak spots."),
]
Corpus = Annotated[
    Path | None,
    Option(metavar="DIR", help="Make programs by mutating and splicing the HLO in this folder."),
]
SchedulerAddress = Annotated[
    str | None,
    Option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster, not on this machine."),
]


def _progress(hunt: "Hunt") -> str:
    stats = hunt.stats
    waiting = f"; waiting for {hunt.waiting_for}" if hunt.waiting_for else ""
    rate = stats.checks / max(stats.cpu_seconds, 1e-9)
    return (
        f"{stats.programs:,} programs, {stats.checks:,} checks ({rate:.0f} per CPU second), "
        f"{len(hunt.findings)} findings{waiting}"
    )


def _print_summary(found: Sequence["Finding"], hunt: "Hunt") -> None:
    unknown = [finding for finding in found if not finding.known]
    print(f"Matching no known bug: {len(unknown)} of {len(found)}. First seen in this hunt: {len(hunt.new)}.")
    for finding in unknown:
        print(f"  {finding.id}: {finding.title}")
    print_findings(found)
    first = (unknown or found)[0].id
    print(f"`fuzz show {first}` shows one, and `fuzz export {first} DIR` writes its report.")


def run(
    time: Annotated[
        str | None, Option(help="How long to hunt: 90s, 10m, 2h. 60s unless there is another limit.")
    ] = None,
    cpu_time: Annotated[str | None, Option(help="How much CPU time to use, over all processes.")] = None,
    programs: Annotated[int | None, Option(min=0, help="How many programs to check.")] = None,
    seed: o.Seed = None,
    jobs: o.Jobs = None,
    scheduler: SchedulerAddress = None,
    target: o.TargetNames = None,
    baseline: o.Baseline = None,
    fail_on: Annotated[
        FailOn, Option(help="Which findings give exit status 1. Muted ones never do.")
    ] = FailOn.ANY,
    all_ops: AllOps = False,
    corpus: Corpus = None,
    pins: o.Pins = o.NO_PINS,
    db: o.Database = o.DEFAULT_DB,
    json: o.Json = False,
) -> None:
    """Hunt, then print the findings."""
    from fuzzer.campaign.corpus import read_corpus
    from fuzzer.campaign.hunt import Hunt
    from fuzzer.campaign.plan import share_out
    from fuzzer.campaign.pool import open_workers
    from fuzzer.campaign.running import exit_status, run_hunt
    from fuzzer.store.store import Store, summary
    from fuzzer.targets.registry import DEFAULT_TARGET
    from fuzzer.triage.failure import TargetConfig

    seconds = o.seconds_from(time) if time else 60 if programs is None and not cpu_time else math.inf
    specs = target or [DEFAULT_TARGET]
    configs = [
        TargetConfig.checked(spec, own, baseline, all_ops)
        for spec, own in zip(specs, share_out(pins, specs), strict=True)
    ]
    hunt = Hunt(
        configs,
        secrets.randbits(31) if seed is None else seed,
        seconds,
        math.inf if programs is None else programs,
        o.seconds_from(cpu_time) if cpu_time else math.inf,
        read_corpus(corpus, display.note) if corpus else (),
    )
    store = Store(db)
    with (
        closing(open_workers(jobs, scheduler)) as workers,
        display.on_interrupt(hunt.interrupt),
        display.progress_line() as show,
    ):
        run_hunt(hunt, store, workers, lambda hunt: show(_progress(hunt)))
    found = sorted(store.findings(list(hunt.findings)), key=lambda finding: finding.known is not None)
    stats = hunt.stats
    if json:
        rows = [
            {**summary(f), "new": f.id in hunt.new, "cpu_seconds_to_find": hunt.findings[f.id]} for f in found
        ]
        totals = {"cpu_seconds": stats.cpu_seconds, "seed": hunt.seed, "unrepeated": hunt.unrepeated}
        display.print_json({**vars(stats), **totals, "unfinished": len(hunt.unfinished), "findings": rows})
    else:
        print(f"{_progress(hunt)}, in {stats.cpu_seconds:.0f} CPU seconds (seed {hunt.seed})")
        if found:
            _print_summary(found, hunt)
        if hunt.unrepeated:
            print(f"{hunt.unrepeated} failures did not repeat; `fuzz list --unrepeated` lists them.")
        for line in stats.describe_watched():
            print(line)
        if baseline:
            print(f"{stats.hidden} failures are hidden, since the baseline fails too.")
        if hunt.unfinished:
            print(
                f"{len(hunt.unfinished)} failures wait for the next hunt. A hang needs one of 30 s or more."
            )
    status = exit_status(hunt, store, fail_on is FailOn.NEW)
    raise Exit(0 if status == 1 and fail_on is FailOn.NEVER else status)


def gen(
    seed: o.Seed = None,
    count: Annotated[int, Option(min=1, help="How many programs.")] = 1,
    out: Annotated[
        Path | None, Option(help="A folder to write them to, in place of standard output.")
    ] = None,
    force: o.Force = False,
    target: Annotated[str | None, Option(help="Generate what a hunt on this target would.")] = None,
    all_ops: AllOps = False,
    corpus: Corpus = None,
    pins: o.Pins = o.NO_PINS,
    json: o.Json = False,
) -> None:
    """Write programs, each with one input, without running them."""
    from fuzzer.campaign.corpus import read_corpus
    from fuzzer.campaign.plan import generated_cases
    from fuzzer.case.case import serialize
    from fuzzer.case.replacing import case_files, write_new
    from fuzzer.targets.registry import DEFAULT_TARGET
    from fuzzer.triage.failure import TargetConfig

    first = secrets.randbits(31) if seed is None else seed
    config = TargetConfig(target or DEFAULT_TARGET, pins, all_ops=all_ops)
    pieces = read_corpus(corpus, display.note) if corpus else []
    for number, case in enumerate(generated_cases(config, first, count, pieces)):
        record = {"seed": case.seed, "instructions": case.module.instruction_count}
        if out:
            path = out / f"seed{first}_{number:05}.hlo"
            write_new(case_files(path, serialize(case)), force)
            display.print_json({"file": str(path), **record}) if json else print(path)
        else:
            text = serialize(case, inline=True).text
            display.print_json({"text": text, **record}) if json else print(text)


def targets(json: o.Json = False) -> None:
    """List what can be tested here, and how to install the rest."""
    from fuzzer.targets.registry import survey

    if json:
        for name, version, note in survey():
            display.print_json({"target": name, "usable": bool(version), "version": version, "note": note})
    else:
        rows = ((name, version or "missing", note) for name, version, note in survey())
        display.print_table(("target", "version", ""), rows)
