"""Each stage of our compiler's work on a case, as `fuzz compile --emit` shows it."""

from compiler.errors import UserError
from compiler.hlo.printer import print_module
from compiler.passes import pipeline
from compiler.toolchain.options import NO_PASSES
from fuzzer.case import Case
from fuzzer.check import own_settings
from fuzzer.settings import Values
from fuzzer.targets.llvm import LlvmTarget, failure
from fuzzer.targets.registry import open_target

_FROM_LLVM = {"ir": "ir", "checked-ir": "ir", "optimized-ir": "ir", "asm": "assembly", "object": "object"}


def stage(case: Case, name: str, spec: str | None, pins: Values) -> bytes:
    if name == "hlo":
        return print_module(case.module).encode()
    after = name.removeprefix("hlo:")
    passes = list(dict.fromkeys(step.name for step in pipeline.PASSES))
    if name not in ("optimized-hlo", "buffers", *_FROM_LLVM) and after not in passes:
        raise UserError(
            f"there is no stage {name!r}; the stages are hlo, optimized-hlo, buffers, "
            f"{', '.join(_FROM_LLVM)}, "
            f"and hlo:PASS for any of {', '.join(passes)}"
        )
    target = open_target(spec or (case.target if case.target != "xla" else None) or "llvm")
    if not isinstance(target, LlvmTarget):
        raise UserError(
            "`compile` shows hlofuzz's own compiler; for XLA's passes, use `fuzz replay --target xla`"
        )
    settings = own_settings(target, case, pins) or target.resolve(pins)
    off = settings.hlo.disabled
    if name == "optimized-hlo" or after in passes:
        modules = [
            m
            for ran, m in pipeline.stages(case.module, off, target.after_pass)
            if name == "optimized-hlo" or ran == after
        ]
        if not modules:
            raise UserError(f"{after} is switched off in these settings")
        return print_module(modules[-1]).encode()
    emitted = target.compile(case.module, off, settings.style, name == "checked-ir")
    if name == "buffers":
        return emitted.buffers.describe().encode()
    options = settings.updated({"passes": NO_PASSES}).llvm if name in ("ir", "checked-ir") else settings.llvm
    reply = target.show(emitted.ir, options, _FROM_LLVM[name])
    if reply.failed:
        raise UserError(f"LLVM failed: {failure(reply).detail}")
    return reply.value.encode() if isinstance(reply.value, str) else bytes(reply.value)
