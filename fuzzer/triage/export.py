"""Writes a finding out: the case, the report, and a reproducer that needs nothing of ours."""

import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2

from compiler.toolchain import cpus, guest, installs, poison
from compiler.toolchain.cpus import HOST_ARCH, Execution
from compiler.toolchain.emulator import qemu_cpu
from compiler.toolchain.options import NO_PASSES, LlvmOptions, for_target
from compiler.toolchain.tools import target_flags
from fuzzer.case.case import from_file
from fuzzer.case.files import write_atomically
from fuzzer.check.check import Verdict
from fuzzer.oracle.judge import expect
from fuzzer.targets.expected_bits import expected_bits
from fuzzer.targets.llvm import ir_reduction
from fuzzer.targets.llvm.bisection import alone
from fuzzer.targets.llvm.freedoms import FAST_MATH
from fuzzer.targets.llvm.target import LlvmTarget
from fuzzer.targets.settings import Settings
from fuzzer.targets.target import Trial
from fuzzer.targets.xla import request as xla_request
from fuzzer.targets.xla import target as xla
from fuzzer.targets.xla.freedoms import XLA
from fuzzer.triage.diagnosis import Diagnosis
from fuzzer.triage.report import release_of, report

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("fuzzer.triage"),
    trim_blocks=True,
    keep_trailing_newline=True,
    undefined=jinja2.StrictUndefined,
)
_SECONDS = 60
_FLAKY_RUNS = 10


def _render(name: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{name}.j2").render(values)


def _attempts(d: Diagnosis, options: LlvmOptions, runs: bool) -> list[tuple[str, str]]:
    def attempt(file: str, passes: str, back_end: LlvmOptions) -> str:
        pipeline = "verify" if passes == NO_PASSES else replace(options, passes=passes).pipeline(99)
        return shlex.join([file, pipeline, f"-O{back_end.opt}", *target_flags(back_end)])

    usual = options.on_host() if options.execution is Execution.RETARGETED and runs else options
    plainest = (
        replace(usual, opt=0, cpu=cpus.BASELINE[usual.arch], features="") if usual.arch == "x86_64" else usual
    )
    found = []
    if d.culprit.component == "llvm" and d.culprit.back_end:
        found.append(("The back end alone.", attempt("before.ll", NO_PASSES, usual)))
    elif d.culprit.component == "llvm" and d.culprit.before:
        found.append(("The guilty pass alone.", attempt("before.ll", alone(d.culprit.name), plainest)))
    return [
        *found,
        ("The whole pipeline, from IR that every release reads.", attempt("input.ll", options.passes, usual)),
    ]


def _llvm_files(d: Diagnosis, trial: Trial) -> dict[str, str]:
    options, build = trial.settings.llvm, LlvmTarget("llvm").build(trial)
    layout, frame = build.layout, build.frames[0]
    names = [f"arg{k}" for k in range(len(layout.arguments))]
    names += [*(f"out{k}" for k in range(len(layout.results))), "arena"]
    buffers = [
        (name, size, frame[offset : offset + size].tolist() if name.startswith("arg") else [])
        for name, offset, size in zip(names, layout.offsets, layout.sizes, strict=True)
    ]
    checks = expected_bits(expect(trial.module, trial.inputs, FAST_MATH[trial.settings.style.fast_math]))
    # A compiler that crashed or hung left nothing after the pass.
    runs = d.verdict is Verdict.WRONG or bool(d.culprit.after)
    emulated = options.execution is Execution.EMULATED
    foreign = options.arch != HOST_ARCH
    data_layout = re.search(r'target datalayout = "(.*)"', d.culprit.before)
    exposes = options.expose_poison or bool(d.culprit.broken_promise)
    script = _render(
        "run.sh",
        exposes=exposes,
        version=re.sub(r"[^\w.+-]", "", d.version),
        release=release_of(d),
        foreign=foreign,
        cc=f"{options.arch}-linux-gnu-gcc -static" if foreign else "cc",
        emulator=f"qemu-{options.arch} -cpu {qemu_cpu(options)}" if emulated else "",
        flags=shlex.join(options.all_flags),
        machine=shlex.join(target_flags(options)),
        seconds=_SECONDS,
        runs=runs,
        attempts=_attempts(d, options, runs),
    )
    files = {
        "run.sh": script,
        "input.ll": for_target(build.ir, options, data_layout[1] if data_layout else ""),
    }
    files |= {"poison.sed": poison.sed_script()} if exposes else {}
    files |= {"driver.c": _render("driver.c", buffers=buffers, checks=checks)} if runs else {}
    if runs and foreign:
        runtime = guest.runtime_ir(options.arch)
        files["driver.ll"] = _render("driver.ll", buffers=buffers, checks=checks, runtime=runtime)
    if d.culprit.component == "llvm":
        files |= {
            "before.ll": d.culprit.before,
            "after.s" if d.culprit.back_end else "after.ll": d.culprit.after,
        }
    return {name: text for name, text in files.items() if text}


def _literal(text: str | None) -> str:
    """As Python source, readable where that is safe."""
    return f'"""\n{text}"""' if text and '"""' not in text and "\\" not in text else repr(text)


def _xla_files(d: Diagnosis, trial: Trial) -> dict[str, str]:
    text, optimized = xla_request.texts(trial.module, trial.settings, can_replace=True)
    flags, required, optional = xla_request.wanted_options(trial.settings)
    source = xla.DRIVER.read_text()
    script = _render(
        "repro.py",
        version=re.sub(r"[^\w.+-]", "", d.version),
        text=_literal(text),
        optimized=_literal(optimized),
        flags=repr(flags),
        options=repr({**required, **optional}),
        inputs=repr(
            [(name, dims, data.hex()) for name, dims, data in xla_request.buffers(trial.inputs.row(0))]
        ),
        checks=expected_bits(expect(trial.module, trial.inputs, XLA)),
        driver=source[source.index("import importlib") : source.index("\ndef load(")],
        runs=1 if d.repeats[0] == d.repeats[1] else _FLAKY_RUNS,
    )
    passes = {"before.hlo": d.culprit.before, "after.hlo": d.culprit.after}
    return {"repro.py": script, **{name: text for name, text in passes.items() if text}}


def artifacts(d: Diagnosis) -> dict[str, bytes]:
    """By file name. Nothing is compiled or run to make them."""
    case = from_file(d.case)
    trial = Trial(case.module, Settings().updated(case.settings or {}), case.one_input())
    texts = {"case.hlo": d.case.text, "report.md": report(d)}
    if d.culprit.component != "compiler":
        texts |= _xla_files(d, trial) if d.culprit.component == "xla" else _llvm_files(d, trial)
    return {name: text.encode() for name, text in texts.items()} | (
        {"case.npz": d.case.sidecar} if d.case.sidecar else {}
    )


def export(d: Diagnosis, folder: Path) -> list[Path]:
    files = artifacts(d)
    for name, data in files.items():
        write_atomically(folder / name, data)
        if name in ("run.sh", "repro.py"):
            (folder / name).chmod(0o755)
    tools = installs.release_folder(release_of(d)) if "before.ll" in files else None
    if (
        tools
        and not d.target.startswith("planted:")
        and (smaller := ir_reduction.shrink(d, folder, tools / "bin"))
    ):
        shrunk = replace(d, culprit=replace(d.culprit, before=smaller))
        write_atomically(folder / "before.ll", smaller.encode())
        write_atomically(folder / "report.md", report(shrunk).encode())
    return [folder / name for name in files]
