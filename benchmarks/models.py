"""How well a check tells miscompiled models from healthy ones, on XLA. It needs jaxlib 0.10.2's bugs.

`HLOFUZZ_EVERY=n` takes every nth program of a section.
"""

import json
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import psutil

from benchmarks import planting, zoo
from benchmarks.measure import FUZZ, sections
from benchmarks.zoo.layers import attend, rms_norm
from compiler.interpreter import interpret
from fuzzer.case.case import Case
from fuzzer.case.inputs import Inputs
from fuzzer.check.sweep import check_case, check_each
from fuzzer.reduce.suspicion import settled
from fuzzer.targets.registry import open_target
from fuzzer.targets.result import Verdict
from fuzzer.targets.trial import Trial

EVERY = int(os.environ.get("HLOFUZZ_EVERY", 1))
PLANTED, TIMED = 80, 12
TRANSFORMERS = [
    ("healthy", 256, "float32", None),
    *(
        ("loop", width, dtype, "simplify-while-loops")
        for dtype in ("float32", "bfloat16")
        for width in (64, 256)
    ),
    *(("quantized", width, "float32", "ynn-fusion") for width in (64, 256)),
]


def _strength(model: zoo.Model) -> float:
    return 0.05 if model.dtype == "bfloat16" else 1e-3


def _results(target, case: Case) -> list:
    (outcome,) = target.run([Trial(case.module, target.resolve({}), case.inputs)])
    return [x[0, ...] for x in outcome.results]


def _peers(case: Case, actual) -> dict[str, bool]:
    """Whether each raises an alarm."""
    reference = interpret(case.module, case.inputs.row(0))
    return {
        "a fixed 1e-3": planting.fixed_tolerance_fails(reference, actual),
        "PyTorch's rule": planting.pytorch_rule_fails(case, reference, actual),
    }


def _verdict(target, case: Case, matrix) -> Verdict:
    return settled(target, check_case(target, case, matrix, stop_at_failure=True).worst).verdict


def healthy() -> None:
    """Under XLA's default settings; every fifth program under the whole matrix of `fuzz check`."""
    target, verdicts, alarms = open_target("xla"), Counter(), Counter()
    resolutions = {"float32": [], "bfloat16": []}
    for number, model in list(enumerate(zoo.MODELS))[::EVERY]:
        case = planting.case_of(model)
        summary = check_case(target, case, [target.resolve({})] if number % 5 else target.matrix({}))
        verdict, peers = settled(target, summary.worst).verdict, _peers(case, _results(target, case))
        verdicts[verdict.value] += 1
        alarms.update({name: int(raised) for name, raised in peers.items()})
        resolutions[model.dtype] += [summary.resolution] if summary.resolution else []
        print(f"{model}: {verdict} {summary.resolution} {peers}", file=sys.stderr, flush=True)
    print(f"{verdicts.total()} healthy programs: {dict(verdicts)}; false alarms of {dict(alarms)}")
    for dtype, seen in resolutions.items():
        print(f"{dtype}: the median resolution is {statistics.median(seen or [0]):.1g}")


def cost() -> None:
    """The CPU time of checks in processes that have started, against that of a first call under `jit`."""
    target, ratios = open_target("xla"), {"default settings": [], "the matrix": []}
    for number, model in enumerate([zoo.MODELS[0], *random.Random(300).sample(zoo.MODELS, TIMED)[::EVERY]]):
        function, arguments = zoo.build(model)
        start = time.process_time()
        jax.block_until_ready(jax.jit(function)(*arguments))
        plain, case, spent = time.process_time() - start, planting.lowered(function, arguments), []
        start = time.process_time() + target.cpu_seconds
        for _ in check_each(target, case.module, case.inputs, target.matrix({})):
            spent.append((time.process_time() + target.cpu_seconds - start) / plain)
        if number:  # the first only starts everything
            ratios["default settings"].append(spent[0])
            ratios["the matrix"].append(spent[-1])
        print(f"{model}: {spent[-1]:.1f} times {plain:.2f} s", file=sys.stderr, flush=True)
    for name, seen in ratios.items():
        print(f"{len(seen)} models under {name}: median {statistics.median(seen):.1f}, most {max(seen):.1f}")


def _score(title: str, tries) -> None:
    """Each try is a label, a target, a faulty case, and what the target gives for it."""
    verdicts, misses = Counter(), Counter()
    for label, target, case, actual in tries:
        verdict = _verdict(target, case, [target.resolve({})])
        verdicts[verdict.value] += 1
        caught = {"hlofuzz": verdict is Verdict.WRONG, **_peers(case, actual)}
        misses.update({name: int(not raised) for name, raised in caught.items()})
        print(f"{label}: {verdict} {caught}", file=sys.stderr, flush=True)
    print(f"{verdicts.total()} {title}: {dict(verdicts)}; misses of {dict(misses)}")


def planted() -> None:
    target = planting.OneOpOff()

    def tries():
        for model in random.Random(100).sample(zoo.MODELS, PLANTED)[::EVERY]:
            case = planting.case_of(model)
            target.fault = planting.middle_op(case.module, str(model)), 1 + _strength(model)
            yield f"{model} {target.fault[0]}", target, case, _results(target, case)

    _score("programs with one op off", tries())
    target.close()


def real_bugs() -> None:
    """A bug counts only where it changes a result. If it does not in one model, it goes into a second."""
    target, dormant, fired = open_target("xla"), [], set()

    def tries():
        names = 2 * planting.REAL_BUGS[::EVERY]
        for name, model in zip(names, random.Random(200).sample(zoo.MODELS, len(names)), strict=True):
            if name in fired:
                continue
            case = planting.with_real_bug(model, name, _strength(model))
            both = [np.concatenate([x, x]) for x in case.inputs.arrays]
            both[-1][1] = 0  # the second input turns the bug's effect off
            (outcome,) = target.run([Trial(case.module, target.resolve({}), Inputs(both, 2))])
            if all(x[0].tobytes() == x[1].tobytes() for x in outcome.results):
                dormant.append(name)
            else:
                fired.add(name)
                yield f"{model} {name}", target, case, [x[0, ...] for x in outcome.results]

    _score("programs with a real bug", tries())
    print(f"They hold {len(fired)} bugs. {len(dormant)} more tries changed no result, or crashed: {dormant}")


def _measured(*arguments: object) -> tuple[dict, float, float]:
    """A command's last record, and the CPU seconds and peak gigabytes of it and all its processes."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryFile() as output:
        process = psutil.Popen([*FUZZ, *map(str, arguments), "--json", "--target=xla"], stdout=output)
        peak, spent = 0, {}
        while process.poll() is None:
            try:
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
                spent |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.5)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        output.seek(0)
        # A process that is killed before it is waited for leaves its time out of the usage.
        seconds = max(sum(after[:2]) - sum(before[:2]), sum(spent.values()))
        return json.loads(output.readlines()[-1]), seconds, peak / 1e9


def transformer() -> None:
    """`fuzz reduce` from start to end, which also tries a workaround on the whole program."""
    script = Path(__file__).with_name("transformer.py")
    for kind, width, dtype, culprit in TRANSFORMERS[::EVERY]:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(
                [sys.executable, script, folder, f"--width={width}", f"--dtype={dtype}"], check=True
            )
            command = ("reduce", "--jobs=1") if culprit else ("check",)
            record, seconds, _ = _measured(*command, Path(folder, f"{kind}.hlo"))
        shown = {
            key: record.get(key) for key in ("verdict", "resolution", "instructions", "pass", "workaround")
        }
        print(
            f"{kind}, width {width}, {dtype}: {seconds:.0f} s; {shown}; the right pass is {culprit}",
            flush=True,
        )


def large() -> None:
    """A forward pass of 8 transformer layers of width 1,024, on 128 tokens."""
    width, random = 1024, np.random.default_rng(0)

    def forward(layers, x):
        for qkv, mix, up, down in layers:
            q, k, v = (t.reshape(1, 128, 16, -1) for t in jnp.split(rms_norm(x) @ qkv, 3, -1))
            x = x + attend(q, k, v, causal=True).reshape(x.shape) @ mix
            x = x + jax.nn.gelu(rms_norm(x) @ up) @ down
        return x

    def weight(rows, columns):
        return random.standard_normal((rows * width, columns * width), "f4") / np.float32(
            (rows * width) ** 0.5
        )

    layers = [(weight(1, 3), weight(1, 1), weight(1, 4), weight(4, 1)) for _ in range(8)]
    arguments = layers, random.standard_normal((1, 128, width), "f4")
    start = time.process_time()
    jax.jit(forward)(*arguments).block_until_ready()
    plain = time.process_time() - start
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "large.hlo").write_text(jax.jit(forward).lower(*arguments).as_text("hlo"))
        np.savez(Path(folder, "large"), *jax.tree.leaves(arguments))
        record, seconds, peak = _measured("check", Path(folder, "large.hlo"))
    print(
        f"{sum(x.size for x in jax.tree.leaves(layers)):,} parameters: {record['verdict']}, resolution "
        f"{record['resolution']:.1g}, in {peak:.1f} GB and {seconds:.1f} s; XLA alone takes {plain:.1f} s"
    )


if __name__ == "__main__":
    sections(__doc__, transformer, healthy, planted, real_bugs, cost, large)
