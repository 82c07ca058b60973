"""`run`, `gen` and `targets`."""

import math
import secrets
from enum import StrEnum
from functools import cache
from pathlib import Path
from time import process_time
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from fuzzer.cli import display
from fuzzer.cli import options as o
from fuzzer.cli.findings import print_findings

if TYPE_CHECKING:
    from fuzzer.campaign.hunt import Hunt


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
    rate = stats.checks / max(stats.cpu_seconds, 1e-9)
    return (
        f"{stats.programs:,} programs, {stats.checks:,} checks ({rate:.0f} per CPU second), "
        f"{len(hunt.findings)} findings"
    )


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
    from fuzzer.campaign.plan import Quarry, share_out
    from fuzzer.campaign.workers import open_workers
    from fuzzer.store.store import Store, summary

    seconds = o.seconds_from(time) if time else 60 if programs is None and not cpu_time else math.inf
    specs = target or ["llvm"]
    quarries = [
        Quarry.checked(spec, own, baseline, all_ops)
        for spec, own in zip(specs, share_out(pins, specs), strict=True)
    ]
    hunt = Hunt(
        quarries,
        secrets.randbits(31) if seed is None else seed,
        seconds,
        math.inf if programs is None else programs,
        o.seconds_from(cpu_time) if cpu_time else math.inf,
        read_corpus(corpus, display.note) if corpus else (),
    )
    store, workers, before = Store(db), open_workers(jobs, scheduler), 0.0
    try:
        with (
            display.on_interrupt(lambda: setattr(hunt, "interrupted", True)),
            display.progress_line() as show,
        ):
            before = process_time()
            hunt.run(store, workers, lambda hunt: show(_progress(hunt)))
            hunt.stats.own_seconds += process_time() - before
    finally:
        workers.close()
    found, stats = store.findings(list(hunt.findings)), hunt.stats
    if json:
        rows = [
            {**summary(f), "new": f.id in hunt.new, "cpu_seconds_to_find": hunt.findings[f.id]} for f in found
        ]
        display.print_json(
            {
                **vars(stats),
                "cpu_seconds": stats.cpu_seconds,
                "seed": hunt.seed,
                "unrepeated": hunt.unrepeated,
                "findings": rows,
            }
        )
    else:
        print(
            f"{_progress(hunt)}, {len(hunt.new)} of them new, in {stats.cpu_seconds:.0f} CPU seconds "
            f"(seed {hunt.seed})"
        )
        if found:
            print_findings(found)
            print(
                f"`fuzz show {found[0].id}` shows one, and `fuzz export {found[0].id} DIR` writes its report."
            )
        if hunt.unrepeated:
            print(f"{hunt.unrepeated} failures did not repeat; `fuzz list --unrepeated` lists them.")
    counted = [
        f
        for f in found
        if f.status not in ("muted", "invalid") and (fail_on is FailOn.ANY or f.id in hunt.new)
    ]
    raise Exit(int(bool(counted) and fail_on is not FailOn.NEVER))


def gen(
    seed: o.Seed = None,
    count: Annotated[int, Option(min=1, help="How many programs.")] = 1,
    out: Annotated[
        Path | None, Option(help="A folder to write them to, in place of standard output.")
    ] = None,
    target: Annotated[str, Option(help="Generate what a hunt on this target would.")] = "llvm",
    all_ops: AllOps = False,
    corpus: Corpus = None,
    pins: o.Pins = o.NO_PINS,
    json: o.Json = False,
) -> None:
    """Write programs, each with one input, without running them."""
    from dataclasses import replace

    from compiler.hlo.parser import parse
    from fuzzer.campaign.corpus import pieces_for, read_corpus
    from fuzzer.campaign.plan import program_seed
    from fuzzer.case.case import Case, serialize, write_files
    from fuzzer.generate.profile import EVEN
    from fuzzer.generate.program import generate, splice
    from fuzzer.targets.registry import open_target
    from fuzzer.targets.settings import Settings

    first = secrets.randbits(31) if seed is None else seed
    scope = open_target(target).scope(Settings().updated(pins))
    scope = replace(scope, profile=EVEN) if all_ops else scope
    texts, parsed = read_corpus(corpus, display.note) if corpus else [], cache(parse)
    for number in range(count):
        pieces = [parsed(text) for text in pieces_for(texts, first, number)]
        own_seed = program_seed(first, number)
        program = splice(own_seed, scope, pieces) if pieces else generate(own_seed, scope)
        inputs = program.expectation.inputs
        case = Case(program.module, inputs.take([0]) if inputs.count else None, seed=own_seed)
        record = {"seed": own_seed, "instructions": program.module.instruction_count}
        if out:
            path = out / f"seed{first}_{number:05}.hlo"
            write_files(path, serialize(case))
            display.print_json({"file": str(path), **record}) if json else print(path)
        else:
            text = serialize(case, inline=True).text
            display.print_json({"text": text, **record}) if json else print(text)


def targets(json: o.Json = False) -> None:
    """List what can be tested here, and how to install the rest."""
    from fuzzer.targets.registry import survey

    listings = list(survey())
    if json:
        for item in listings:
            display.print_json(
                {
                    "target": item.name,
                    "usable": bool(item.version),
                    "version": item.version,
                    "note": item.note,
                }
            )
    else:
        display.print_table(
            ("target", "version", ""),
            ((item.name, item.version or "missing", item.note) for item in listings),
        )
