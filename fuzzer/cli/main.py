"""The `fuzz` command."""

import os
import signal
import sys

import typer

from compiler.errors import UserError
from fuzzer.cli import cases, compile, findings, hunting, reduction, service
from fuzzer.cli.display import complain
from fuzzer.cli.options import with_pin_options

app = typer.Typer(
    help="Hunt miscompiles in LLVM and XLA with random HLO programs.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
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
    findings.list_,
    findings.show,
    findings.export,
    findings.mute,
    service.retest,
    hunting.targets,
):
    app.command(command.__name__.rstrip("_"))(with_pin_options(command))


def main() -> None:
    # Our arrays are small and every core has a worker, so BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="fuzz")
    except UserError as error:
        complain(error)
        sys.exit(2)
    except MemoryError:
        complain("out of memory")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    finally:
        if registry := sys.modules.get("fuzzer.targets.registry"):
            registry.close_targets()
