"""Blame within LLVM, by -opt-bisect-limit."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain

from compiler.toolchain import poison
from compiler.toolchain.archs import ARCHS, HOST
from compiler.toolchain.cpus import Execution
from compiler.toolchain.options import NO_PASSES, PLAIN, UNCOMBINED, LlvmOptions, passes_run
from fuzzer.oracle.judge import expect
from fuzzer.targets.blame import Blame
from fuzzer.targets.llvm import operations, portable
from fuzzer.targets.llvm.freedoms import FAST_MATH
from fuzzer.targets.llvm.runner import LlvmRunner
from fuzzer.targets.result import Result, Verdict, judge
from fuzzer.targets.sandbox.server import FRAMES
from fuzzer.targets.trial import Ending, Outcome

ISEL = "isel"
_VECTORIZERS = ("slp-vectorizer", "loop-vectorize")  # the likeliest culprits
# Back-end passes that cannot be switched off are not in the log, so a crash is placed by these signs.
_REQUIRED_PASSES = {
    "asm-printer": r"AsmPrinter|MCCodeEmitter",
    ISEL: r"select|SelectionDAG|DAGCombiner|[Ll]egaliz|Lowering",
}
_NO_LIMIT = 1 << 30
_BY_LANES = ", lane by lane"
_Build = tuple[LlvmRunner, str, LlvmOptions, str]  # who compiles which IR and how, and a remark on the IR
# Before release 21 or so, the log gives a pass's class. These do not follow from it by rule.
_NAMES = {
    "inst-combine": "instcombine",
    "aggressive-inst-combine": "aggressive-instcombine",
    "inst-simplify": "instsimplify",
    "loop-inst-simplify": "loop-instsimplify",
    "ind-var-simplify": "indvars",
    "loop-full-unroll": "loop-unroll-full",
    "simplify-cfg": "simplifycfg",
    "loop-simplify-cfg": "loop-simplifycfg",
    "correlated-value-propagation": "correlated-propagation",
    "float2-int": "float2int",
    "mem-cpy-opt": "memcpyopt",
    "promote": "mem2reg",
    "loop-idiom-recognize": "loop-idiom",
    "loop-load-elimination": "loop-load-elim",
    "merged-load-store-motion": "mldst-motion",
    "tail-call-elim": "tailcallelim",
    "control-height-reduction": "chr",
    "new-gvn": "newgvn",
    "loop-fuse": "loop-fusion",
    "straight-line-strength-reduce": "slsr",
}


def pass_name(logged: str) -> str:
    if re.search(r"(?i)instruction selection|-isel\b", logged):
        return ISEL
    words = re.sub(
        r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[^\w]+", "-", re.sub(r"<.*|Pass$", "", logged)
    )
    name = re.sub(r"-+", "-", words).strip("-").lower()
    return _NAMES.get(name, name)


def alone(name: str) -> str:
    """The pipeline that runs one pass."""
    return "loop-mssa(licm)" if name == "licm" else name


def _limited(options: LlvmOptions, limit: int) -> LlvmOptions:
    return replace(options, flags=(*options.flags, f"-opt-bisect-limit={limit}"))


def _passes(log: str) -> list[str]:
    return list(map(pass_name, passes_run(log)))


def _first(count: int, is_wrong: Callable[[int], bool], likely: list[int]) -> int:
    """The least limit at which the result is wrong, given that it is at `count`.

    The `likely` limits are tried first.
    """
    right, wrong = -1, count
    guesses = [limit for guess in likely for limit in (guess - 1, guess)]
    while wrong - right > 1:
        limit = next((g for g in guesses if right < g < wrong), (right + wrong + 1) // 2)
        right, wrong = (right, limit) if is_wrong(limit) else (limit, wrong)
    return wrong


class _Bisection:
    def __init__(self, runner: LlvmRunner, result: Result) -> None:
        self.runner, self.result = runner, result
        self.options = replace(result.trial.settings.llvm, expose_poison=False)
        self.harness = runner.harness(result.trial)
        self.expectation = expect(
            result.trial.module, result.trial.inputs, FAST_MATH[result.trial.settings.fast_math]
        )
        self.after = cache(self._after)
        self.judged_plainly = cache(self._judged_plainly)

    def _run(self, runner: LlvmRunner, ir: str, options: LlvmOptions, fresh: bool = False) -> Outcome:
        return runner.run_harnesses([replace(self.harness, ir=ir)], options, fresh)[0]

    def _fails(self, outcome: Outcome) -> bool:
        return judge(self.result.trial, self.expectation, outcome).verdict.is_failure

    def _after(self, limit: int) -> str:
        return str(
            self.runner.show(self.harness.ir, _limited(self.options, limit), "ir", fresh=True).value or ""
        )

    def _judged_plainly(self, ir: str) -> tuple[bool, str]:
        """Poison is exposed, or a pass that relies on a wrong flag would be blamed for setting it."""
        return self._is_wrong_at_o0(poison.expose(ir))

    def _given_to_back_end(self, ir: str) -> str:
        return poison.expose(ir) if self.result.trial.settings.expose_poison else ir

    def _broken_promise(self, ir: str) -> str:
        """For IR that is wrong only with its poison exposed, an instruction that makes it so."""
        if self._is_wrong_at_o0(ir)[0]:
            return ""
        lines = ir.split("\n")
        count = _first(
            len(lines),
            lambda k: self._is_wrong_at_o0("\n".join([poison.expose("\n".join(lines[:k])), *lines[k:]]))[0],
            [],
        )
        return lines[count - 1].strip()

    def _first_to_run(self, builds: Iterator[_Build]) -> tuple[bool, str] | None:
        for runner, ir, options, how in builds:
            outcome = self._run(runner, ir, options)
            if outcome.ending is Ending.RAN or outcome.phase == "run":
                whose = "its own" if runner.install.folder else "the bundled LLVM's"
                return self._fails(outcome), f"{whose} back end at -O0 for {options.cpu}{how}"
        return None

    def _host_builds(self, ir: str) -> Iterator[_Build]:
        """The bundled LLVM cannot read all that a newer release writes."""
        if moved := portable.for_machine(ir, self.options, HOST):
            scalars = portable.in_scalars(moved, HOST)
            yield self.runner.bundled, scalars, UNCOMBINED, _BY_LANES
            for form, how in (scalars, _BY_LANES), (moved, ""):
                for runner in dict.fromkeys((self.runner.bundled, self.runner)):
                    is_planted = runner is not runner.bundled and not runner.install.folder
                    if not is_planted and HOST.name in runner.install.archs:
                        yield runner, form, PLAIN, how

    def _sibling_builds(self, ir: str) -> Iterator[_Build]:
        """Where the host has the other byte order, a second back end that has this one takes its place."""
        own = self.options.machine
        for arch in (ARCHS[name] for name in self.runner.install.archs if own.byte_order != HOST.byte_order):
            options = replace(PLAIN, arch=arch.name, cpu=arch.usual_cpu).unoptimized()
            moved = arch is not own and portable.for_machine(ir, self.options, arch)
            if moved and not self.runner.obstacle(options):
                yield self.runner, portable.in_scalars(moved, arch), options, f" ({arch.name}){_BY_LANES}"

    def _own_builds(self, ir: str) -> Iterator[_Build]:
        options = replace(self.options, opt=0, passes=NO_PASSES, flags=())
        if not options.machine.is_scalable and options.machine is not HOST:
            yield self.runner, portable.in_scalars(ir, options.machine), options.unoptimized(), _BY_LANES
        yield self.runner, ir, options, ""

    def is_wrong_on_host(self) -> bool:
        found = self._first_to_run(self._host_builds(poison.expose(self.after(_NO_LIMIT))))
        return bool(found and found[0])

    def _is_wrong_at_o0(self, ir: str) -> tuple[bool, str]:
        """Whether the IR is wrong under a back end that does the least it can, and which one that is."""
        if not ir:
            return True, "nowhere"
        builds = chain(self._host_builds(ir), self._sibling_builds(ir), self._own_builds(ir))
        return self._first_to_run(builds) or (False, "")

    def optimizer(self, passes: list[str]) -> Blame:
        likely = [k for vectorizer in _VECTORIZERS for k, name in enumerate(passes, 1) if name == vectorizer][
            :2
        ]
        limit = _first(len(passes), lambda k: self.judged_plainly(self.after(k))[0], likely)
        if limit == 0:
            why = "The IR is wrong at -O0 with no pass run, though the checked build is right."
            return Blame("llvm", ISEL, (why,), self.after(0), back_end=True)
        name, before, after = passes[limit - 1], self.after(limit - 1), self.after(limit)
        evidence = [
            f"The IR is right before pass {limit} of {len(passes)}, {name}, and wrong after it, when "
            f"compiled by {self.judged_plainly(after)[1]}."
        ]
        if self.runner.takes_passes(alone(name)):
            single = self.runner.show(before, replace(self.options, passes=alone(name)), "ir")
            confirmed = not single.failed and self.judged_plainly(single.value)[0]
            outcome = "does the same" if confirmed else "does not: it needs what earlier passes leave cached"
            evidence.append(f"Running {name} alone {outcome}.")
        if promise := self._broken_promise(after):
            evidence.append(
                f"The flag on `{promise}` does not hold, so its result is poison, which reaches the "
                "output. To show it, poison was given another value than the one that the program needs."
            )
        return Blame("llvm", name, tuple(evidence), before, after, broken_promise=promise)

    def back_end(self, optimized: str) -> Blame:
        ir, options = self._given_to_back_end(optimized), replace(self.options, passes=NO_PASSES)
        whole = self._run(self.runner, ir, _limited(options, _NO_LIMIT), fresh=True)
        passes = _passes(whole.log)
        likely = [k for k, name in enumerate(passes, 1) if name == ISEL][-1:]
        limit = _first(
            len(passes),
            lambda k: self._fails(self._run(self.runner, ir, _limited(options, k), fresh=True)),
            likely,
        )
        name = passes[limit - 1] if limit else ISEL
        control = self.judged_plainly(optimized)[1]
        evidence = [
            f"The optimized IR is right when compiled by {control}, so the fault is in the back end."
            if control
            else "No back end could compile the optimized IR at -O0, so the optimizer is not ruled out."
        ]
        evidence.append(
            f"It goes wrong with back-end pass {limit} of {len(passes)}, {name}."
            if limit
            else "It goes wrong with every optional back-end pass off."
        )
        needs = tuple(
            opcode
            for opcode in operations.vector_opcodes(ir)
            if not self._fails(self._run(self.runner, operations.by_lanes(ir, opcode), options))
        )
        if needs:
            evidence.append(f"It is right if any one of these is done lane by lane: {', '.join(needs)}.")
        if options.execution is Execution.EMULATED:
            evidence.append(
                "The emulator runs an unoptimized build correctly, and the code has no instruction that "
                "it is known to get wrong. Hardware would settle it."
            )
        shown = options.on_host() if options.execution is Execution.RETARGETED else options
        assembly = self.runner.show(ir, shown, "assembly").value or b""
        return Blame("llvm", name, tuple(evidence), ir, assembly.decode(), back_end=True, needs=needs)

    def crash_or_hang(self) -> Blame:
        """The compiler itself crashed or hung: in the last pass that it started."""
        in_back_end = self.result.phase == "codegen"
        ir = self._given_to_back_end(self.after(_NO_LIMIT)) if in_back_end else self.harness.ir
        options = replace(self.options, passes=NO_PASSES) if in_back_end else self.options
        log = self._run(self.runner, ir, _limited(options, _NO_LIMIT), fresh=True).log
        passes = _passes(log)
        limit = len(passes)
        if self.result.verdict is Verdict.CRASH and not in_back_end:
            limit = _first(limit, lambda k: not self.after(k), [limit])
        name = passes[limit - 1] if limit else ISEL if in_back_end else "parser"
        why = f"The last pass to start was {name}."
        for required, signs in _REQUIRED_PASSES.items() if in_back_end else ():
            if re.search(signs, self.result.detail + log.partition(FRAMES)[2]):
                name, why = required, f"Its message or its stack shows that it was in {required}."
                break
        before = ir if in_back_end else self.after(limit - 1) if limit else ir
        return Blame("llvm", name, (self.result.detail, why), before, back_end=in_back_end)


def is_wrong_on_host(runner: LlvmRunner, result: Result) -> bool:
    """Whether the optimized IR is seen to be wrong with no emulator involved."""
    return _Bisection(runner, result).is_wrong_on_host()


def blame(runner: LlvmRunner, result: Result) -> Blame:
    search = _Bisection(runner, result)
    if result.phase in ("optimize", "codegen"):
        return search.crash_or_hang()
    reply = runner.show(search.harness.ir, _limited(search.options, _NO_LIMIT), "ir", fresh=True)
    optimized = str(reply.value)
    return (
        search.optimizer(_passes(reply.log))
        if search.judged_plainly(optimized)[0]
        else search.back_end(optimized)
    )
