"""`daemon`, `serve` and `retest`."""

import os
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from fuzzer.cli import display
from fuzzer.cli import options as o
from fuzzer.cli.hunting import Corpus, FailOn, SchedulerAddress

_HOST = "The address to listen on. Any but loopback needs FUZZ_TOKEN."


def daemon(
    config: Annotated[Path | None, Option(help="A TOML file. Flags win over it.")] = None,
    target: o.TargetNames = None,
    share: Annotated[
        list[float] | None, Option(help="One for each --target: its weight in the time spent hunting.")
    ] = None,
    baseline: o.Baseline = None,
    corpus: Corpus = None,
    jobs: o.Jobs = None,
    scheduler: SchedulerAddress = None,
    seed: o.Seed = None,
    programs: Annotated[
        int | None, Option(min=0, help="Stop after so many, counted across restarts.")
    ] = None,
    watch: Annotated[
        str | None, Option(help="How often to look for new versions of the targets: 5m.")
    ] = None,
    host: Annotated[str | None, Option(help=_HOST)] = None,
    port: Annotated[int | None, Option(min=0, max=65535, help="Answer /healthz and /metrics here.")] = None,
    webhook: Annotated[
        str | None, Option(envvar="FUZZ_WEBHOOK", help="A URL to POST each new finding to.")
    ] = None,
    pins: o.Pins = o.NO_PINS,
    db: Annotated[str | None, Option(envvar="FUZZ_DB", help="A SQLAlchemy URL.")] = None,
    json: Annotated[bool, Option("--json", hidden=True)] = False,  # its log always is
) -> None:
    """Hunt until stopped, and resume when started again."""
    from fuzzer.campaign import listening, monitoring
    from fuzzer.campaign.config import load_config
    from fuzzer.campaign.daemon import SPARE_WORKERS, Daemon, lasting_store
    from fuzzer.campaign.pool import open_workers
    from fuzzer.campaign.webhook import announcing

    chosen = load_config(
        config,
        target or (),
        share or (),
        pins,
        baseline=baseline,
        corpus=corpus,
        jobs=jobs,
        scheduler=scheduler,
        seed=seed,
        programs=programs,
        watch_seconds=watch and o.seconds_from(watch),
        host=host,
        port=port,
        webhook=webhook,
        db=db,
    )
    monitoring.log_as_json()
    hunter, store = Daemon.of(chosen), lasting_store(chosen.db or o.DEFAULT_DB)
    with ExitStack() as stack:
        stack.enter_context(display.on_interrupt(hunter.hunt.interrupt))
        if chosen.port is not None:
            listener = listening.listen(chosen.host, chosen.port)
            stack.enter_context(monitoring.monitored(listener, store, hunter.trouble))
        if chosen.webhook:
            stack.enter_context(announcing(store, chosen.webhook))
        workers = stack.enter_context(closing(open_workers(chosen.jobs, chosen.scheduler, SPARE_WORKERS)))
        hunter.run(hunter.enrol(store, workers))


def serve(
    host: Annotated[str, Option(help=_HOST)] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
    jobs: Annotated[
        int, Option("--jobs", "-j", min=0, max=1024, help="Workers for uploads. 0 leaves them to a daemon.")
    ] = 1,
    db: o.Database = o.DEFAULT_DB,
) -> None:
    """Serve the REST API and the triage pages."""
    import uvicorn

    from fuzzer.campaign import listening, monitoring
    from fuzzer.campaign.daemon import lasting_store, working_through_jobs

    listener, store = listening.listen(host, port), lasting_store(db)
    os.environ["FUZZ_DB"] = db
    monitoring.log_as_json()
    server = uvicorn.Server(
        uvicorn.Config("api.app:from_environment", factory=True, log_config=None, timeout_graceful_shutdown=5)
    )
    with (
        display.on_interrupt(lambda: setattr(server, "should_exit", True)),
        working_through_jobs(store, jobs),
    ):
        print(f"Serving on {listening.address_of(listener)}", flush=True)
        server.run([listener])


def retest(
    ids: Annotated[
        list[int] | None, Argument(metavar="[ID]...", help="By default, every open or fixed finding.")
    ] = None,
    target: Annotated[str | None, Option(help="Test on this, in place of each finding's own target.")] = None,
    fail_on: Annotated[
        FailOn, Option(help="What gives exit status 1: any that fails, or only a fixed one that is back.")
    ] = FailOn.ANY,
    dry_run: Annotated[bool, Option("--dry-run", help="Report, and change no finding.")] = False,
    jobs: o.Jobs = None,
    db: o.Database = o.DEFAULT_DB,
    json: o.Json = False,
) -> None:
    """Run findings' cases again: mark those that pass as fixed, and reopen those that are back."""
    from fuzzer.campaign.pool import open_workers
    from fuzzer.campaign.retesting import retest_findings
    from fuzzer.store.store import Store, summary

    statuses = []
    with closing(open_workers(jobs)) as workers:
        for done in retest_findings(Store(db, create=False), workers, ids or (), target, not dry_run):
            finding, before = done.finding, done.status_before
            if json:
                tested = {"retest": done.verdict, "tested_on": done.tested_on, "detail": done.detail}
                display.print_json({**summary(finding), "status_before": before, **tested})
            else:
                status = before if finding.status == before else f"{before} -> {finding.status}"
                print(f"finding {finding.id}: {done.verdict} on {done.tested_on} ({status})")
            if done.verdict.exit_status == 2:
                display.complain(f"finding {finding.id}: {done.detail}")
            statuses.append(done.exit_status(fail_on is FailOn.NEW))
    if not statuses:
        display.note("No findings to retest.")
    raise Exit(0 if fail_on is FailOn.NEVER else max(statuses, default=0))
