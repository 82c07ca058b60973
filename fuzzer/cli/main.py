"""The `fuzz` command."""

import os
import signal
import sys
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from fuzzer import VERSION
from fuzzer.cli import cases, compile, findings, hunting, reduction, service
from fuzzer.cli.display import complain, explain
from fuzzer.cli.options import with_pin_options

app = typer.Typer(
    help="Hunt miscompiles in LLVM and XLA with random HLO programs.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"hlofuzz {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def _quiet_on_closed_pipe(command: Callable[..., None]) -> Callable[..., None]:
    """Typer would exit with status 1."""

    @wraps(command)
    def guarded(**given: Any) -> None:
        try:
            command(**given)
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(128 + signal.SIGPIPE) from None

    return guarded


for command in (
    hunting.run,
    service.daemon,
    service.serve,
    hunting.gen,
    cases.eval_,
    cases.check,
    reduction.reduce,
    reduction.blame,
    reduction.replay,
    compile.compile_,
    findings.add,
    findings.list_,
    findings.show,
    findings.export,
    findings.mute,
    service.retest,
    hunting.targets,
):
    app.command(command.__name__.rstrip("_"))(_quiet_on_closed_pipe(with_pin_options(command)))


def main() -> None:
    # Our arrays are small and every core has a worker, so BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="fuzz")
    except Exception as error:  # never status 1, which means a miscompile
        complain(explain(error))
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    finally:
        if registry := sys.modules.get("fuzzer.targets.registry"):
            registry.close_targets()
