"""How fast each part is: python -m benchmarks.speed [SECTION...]"""

import os

from fuzzer.check.check import one_input

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import re
import resource
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measure import FUZZ, SHARED, checking_seconds, cpu_time, hunt, sections
from compiler.hlo.parser import parse
from compiler.hlo.pasted import choose_module
from compiler.interpreter import Interpreter, interpret
from compiler.toolchain import installs
from fuzzer.campaign.plan import Batch, plan
from fuzzer.campaign.scheduler import BATCH
from fuzzer.case.case import Case, load_case
from fuzzer.check.check import check
from fuzzer.generate.policy import Scope
from fuzzer.generate.program import generate
from fuzzer.oracle.freedoms import STRICT
from fuzzer.oracle.judge import expect
from fuzzer.targets.llvm.freedoms import FAST_MATH
from fuzzer.targets.llvm.profile import PROFILE as LLVM_PROFILE
from fuzzer.targets.registry import open_target
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Trial
from fuzzer.targets.xla.freedoms import XLA
from fuzzer.targets.xla.profile import PROFILE as XLA_PROFILE
from fuzzer.triage.failure import TargetConfig


def hunting() -> None:
    done = hunt("--programs", 1280, "--seed", 1, "--jobs", 1)
    seconds = checking_seconds(done)
    print(f"{done['checks'] / done['cpu_seconds']:.1f} checks per CPU second, triage included")
    print(f"{done['checks'] / seconds:.1f} without; {done['own_seconds'] / seconds:.0%} is our code")
    print(f"{done['instructions'] / done['programs']:.1f} instructions a program")
    print(f"{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10} MB in the largest process")


def targets() -> None:
    """The same programs through each route to LLVM, under standard pipelines, as the bundled one has."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "bin").mkdir()
        for tool in ("opt", "llc"):  # a folder with no libLLVM
            Path(folder, "bin", tool).symlink_to(Path(installs.find_release(22).folder, "bin", tool))
        routes = {
            "bundled": [],
            "libLLVM": ["--target=llvm:22"],
            "opt and llc": [f"--target=llvm:{folder}"],
            "AArch64": ["--arch=aarch64"],
            "RISC-V": ["--arch=riscv64"],
        }
        done = {
            name: hunt("--programs=320", "--seed=2", "-j1", "--set=passes=", *x) for name, x in routes.items()
        }
    done["XLA"] = hunt("--programs=320", "--seed=2", "-j1", "--target=xla")
    rates = {name: each["checks"] / checking_seconds(each) for name, each in done.items()}
    for name, rate in rates.items():
        print(
            f"{name}: {rate:.1f} checks per CPU second, {rate / rates['bundled']:.2f} of the bundled; "
            f"{done[name]['unrepeated']} failures did not repeat alone"
        )


def workers() -> None:
    """By the clock, so the machine must be otherwise idle."""
    seconds = []
    for jobs in (1, 2):
        start = time.perf_counter()
        hunt("--programs=1600", "--seed=3", f"--jobs={jobs}")
        seconds.append(time.perf_counter() - start)
    print(f"two workers are {seconds[0] / seconds[1]:.2f} times as fast as one")


def vector_code() -> None:
    """Among a hunt's checks with a standard pipeline at -O2 or -O3 and neither vectorizer switched off."""
    target, found = open_target("llvm"), []
    for first in range(0, 100 * BATCH, BATCH):
        for group in plan(target, Batch(TargetConfig("llvm"), 77, first, 4)):
            for trial in (trial for planned in group for trial in planned.trials):
                options = trial.settings.llvm
                off = {"-vectorize-loops=false", "-vectorize-slp=false"} & set(options.flags)
                if options.opt >= 2 and not options.passes and not off:
                    ir = str(target.runner.show(target.runner.harness(trial).ir, options, "ir").value)
                    found.append(bool(re.search(r"<(vscale x )?\d+ x \w+> ", ir)))
    print(f"{statistics.mean(found):.1%} of {len(found)} checks have vector code")


def commands() -> None:
    for arguments in (["--help"], ["check", str(SHARED / "seeds" / "d74185.hlo")]):
        times = []
        for _ in range(5):
            start = time.perf_counter()
            subprocess.run([*FUZZ, *arguments], check=True, capture_output=True)
            times.append(time.perf_counter() - start)
        print(f"fuzz {arguments[0]}: {min(times):.2f} s")


def _chain(length: int) -> str:
    note = 'metadata={op_name="jit(step)/add" source_file="model.py" source_line=7}'
    lines = (
        f"  %v{k + 1} = s32[8,4]{{1,0}} {('add', 'xor')[k % 2]}(%v{k}, %v0), {note}\n" for k in range(length)
    )
    return f"HloModule chain\nENTRY main {{\n  %v0 = s32[8,4]{{1,0}} parameter(0)\n{''.join(lines)}}}\n"


def _read(text: str) -> None:
    choose_module(text, "text").parse()


def parsing() -> None:
    dumps = [path.read_text() for path in SHARED.glob("corpus/jax/*.hlo")]
    seconds = cpu_time(lambda: [_read(text) for text in dumps], 1)
    print(f"corpus/jax: {seconds / sum(map(len, dumps)) * 1e6:.2f} s a megabyte")
    for length in (8_500, 42_000, 165_000):
        text = _chain(length)
        megabytes = len(text) / 1e6
        print(f"{megabytes:.1f} MB: {cpu_time(partial(_read, text), 1) / megabytes:.2f} s a megabyte")


def _charged(target: Target, trial: Trial) -> float:
    before = time.process_time() + target.cpu_seconds
    (outcome,) = target.run([trial], patience=10)
    assert not outcome.detail, outcome.detail
    return time.process_time() + target.cpu_seconds - before


def long_chain() -> None:
    case, target = Case(parse(_chain(10_000))), open_target("llvm")
    trial, before = Trial(case.module, target.resolve({}), one_input(case)), time.process_time()
    verdict = check(target, trial).verdict
    print(f"10,000 instructions: {verdict} in {time.process_time() - before + target.cpu_seconds:.1f} CPU s")


def compiling() -> None:
    """From a parsed module to results, with both compilers warm."""
    cases = [load_case(path) for path in sorted(SHARED.glob("corpus/jax/*.before.hlo"))]
    warm_up = load_case(SHARED / "seeds" / "d74185.hlo")

    def times(spec: str, opt: int) -> list[float]:
        target = open_target(spec)
        settings = target.resolve({"opt": opt})
        return [_charged(target, Trial(c.module, settings, one_input(c))) for c in (warm_up, *cases)][1:]

    theirs = times("xla", 3)
    for opt in (3, 1, 0):
        ratio = statistics.geometric_mean(a / b for a, b in zip(times("llvm", opt), theirs, strict=True))
        print(f"-O{opt}: {ratio:.2f} of jaxlib's CPU time, by geometric mean")


def _direct_convolution(x: np.ndarray, k: np.ndarray) -> np.ndarray:
    return np.tensordot(
        np.lib.stride_tricks.sliding_window_view(x, (3, 3), (1, 2)), k, ((4, 5, 3), (0, 1, 2))
    )


def interpreting() -> None:
    add = "add { a = f32[] parameter(0) b = f32[] parameter(1) c = f32[] add(a, b) }"
    square = "x = f32[512,512] parameter(0)"
    programs = {
        "dot": (
            f"{square} d = f32[512,512] dot(x, x), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}",
            lambda x: x @ x,
        ),
        "reduce": (
            f"{square} z = f32[] constant(0) r = f32[512] reduce(x, z), dimensions={{1}}, to_apply=add",
            lambda x: x.sum(1),
        ),
        "convolution": (
            "x = f32[1,512,512,4] parameter(0) k = f32[3,3,4,8] parameter(1) "
            "c = f32[1,510,510,8] convolution(x, k), window={size=3x3}, dim_labels=b01f_01io->b01f",
            _direct_convolution,
        ),
    }
    for name, (body, direct) in programs.items():
        case = Case(parse(f"{add} ENTRY e {{ {body} }}"))
        arguments = one_input(case).row(0)
        ours, theirs = (
            cpu_time(partial(*call), 20)
            for call in ((interpret, case.module, arguments), (direct, *arguments))
        )
        print(f"{name}: {ours / theirs:.2f} times direct numpy")


def oracle() -> None:
    for name, profile, freedoms in (
        ("strict", LLVM_PROFILE, STRICT),
        ("fast-math", LLVM_PROFILE, FAST_MATH["fast"]),
        ("XLA", XLA_PROFILE, XLA),
    ):
        programs = [generate(seed, Scope(profile, freedoms)) for seed in range(300)]
        runs = [(p.module, p.expectation.inputs) for p in programs if p.expectation.inputs.count]
        plain = sum(cpu_time(lambda m=m, x=x: Interpreter().run(m, x.arrays, x.count)) for m, x in runs)
        judged = sum(cpu_time(partial(expect, m, x, freedoms)) for m, x in runs)
        print(f"{name}: {judged / plain:.2f} times plain interpretation")


if __name__ == "__main__":
    sections(
        __doc__,
        hunting,
        targets,
        workers,
        vector_code,
        commands,
        parsing,
        long_chain,
        compiling,
        interpreting,
        oracle,
    )
