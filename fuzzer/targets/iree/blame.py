"""Blame within IREE: the pass that crashed, or else replay of the early phases and then experiments."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from compiler.errors import InvalidHloError, UnsupportedError
from compiler.toolchain.options import passes_run
from fuzzer.oracle.judge import Expectation, expect
from fuzzer.targets.blame import Blame
from fuzzer.targets.iree import errors
from fuzzer.targets.iree.freedoms import IREE
from fuzzer.targets.iree.replay import IMPORT, Replay, dumps_in
from fuzzer.targets.iree.runner import ENTRY, IreeRunner, compile_seconds
from fuzzer.targets.iree.settings import LLVM_CPU, VMVX, IreeSettings
from fuzzer.targets.result import CERTAIN, Result, Verdict, judge
from fuzzer.targets.sandbox.server import FRAMES
from fuzzer.targets.trial import Trial

COMPONENT = "iree"
CONST_EVAL, CODEGEN, LLVM = "iree-consteval-jit-globals", "codegen", "llvm"
# By the start of a pass's name, a phase by whose end it has run.
_PHASES = {
    "iree-stablehlo": "input",
    "iree-global-opt": "flow",
    "iree-dispatch": "flow",
    "iree-stream": "stream",
}


def _stopped_in(runner: IreeRunner, failure: Result[IreeSettings]) -> Blame:
    trial = failure.trial
    flags = (*trial.settings.flags(), "--mlir-print-ir-before-all", "--mlir-print-local-scope")
    patience = 1 if failure.verdict is Verdict.TIMEOUT else 3
    reply = runner.compile(runner.source(trial.module), flags, patience * compile_seconds(trial.module), True)
    dumps = dumps_in(errors.log_before_error(reply.log).partition(FRAMES)[0])
    if reply.value or not dumps:
        return Blame(COMPONENT, "unknown", (failure.detail, "IREE's log does not show the pass."))
    name, before = dumps[-1]
    # Evaluating constants compiles and runs a module of its own, whose last pass the log would name.
    flags = trial.settings.with_switch("no-const-eval").flags()
    source, seconds = runner.source(trial.module), compile_seconds(trial.module)
    if flags != trial.settings.flags() and runner.compile(source, flags, seconds).value:
        found = f"It compiles with no-const-eval. The last pass to start was {name}."
        return Blame(COMPONENT, CONST_EVAL, (failure.detail, found))
    return Blame(COMPONENT, name, (failure.detail, f"It stopped in {name}."), before)


def _replayed(replay: Replay, expectation: Expectation) -> Blame | None:
    """None if the IR is still right when dispatch creation ends."""
    imported = replay.dumps_through("input")
    if (reading := replay.read(imported[-1], expectation)).is_wrong:
        evidence = f"As the import from StableHLO leaves it, the IR already {reading.why}."
        return Blame(COMPONENT, IMPORT, (evidence,), replay.source, imported[-1].text)
    dumps = replay.dumps_from_import()
    if not replay.read(dumps[-1], expectation).is_wrong:
        return None
    before, after, unread = replay.first_wrong(dumps, expectation)
    is_early = after in replay.dumps_through("global-optimization")
    phase = "global optimization" if is_early else "dispatch creation"
    why = replay.read(after, expectation).why
    found = [f"The IR is right before {after.pass_name}, a pass of {phase}. After it, it {why}."]
    found += [f"The IR of {unread} passes just before it could not be interpreted."] if unread else []
    return Blame(COMPONENT, after.pass_name, tuple(found), before.text, after.text)


class _Experiments:
    """Compiles the case again with one thing changed."""

    def __init__(self, runner: IreeRunner, failure: Result[IreeSettings]) -> None:
        self._runner, self._failure, self._trial = runner, failure, failure.trial
        self._expectation = expect(self._trial.module, self._trial.inputs, IREE)
        self.log = ""

    def verdict(self, settings: IreeSettings, more_flags: Sequence[str] = ()) -> Verdict:
        runner, trial = self._runner, replace(self._trial, settings=settings)
        flags, seconds = (*settings.flags(), *more_flags), compile_seconds(trial.module)
        # LLVM's count of the passes that it has run never resets.
        reply = runner.compile(runner.source(trial.module), flags, seconds, fresh=bool(more_flags))
        self.log = reply.log
        if not reply.value:
            return Verdict.UNSUPPORTED
        for _ in range(self._failure.repeats.tries(CERTAIN)):
            verdict = judge(trial, self._expectation, runner.execute(reply.value, ENTRY, trial)).verdict
            if not verdict.is_pass:
                break
        return verdict

    def llvm_pass(self, settings: IreeSettings) -> str:
        """The one that makes it wrong; empty if it is not right even without LLVM's optional passes."""
        if not self.verdict(settings, ["--opt-bisect-limit=0"]).is_pass:
            return ""
        if self.verdict(settings, ["--opt-bisect-limit=-1"]).is_pass:
            return ""
        names = passes_run(self.log)
        right, wrong = 0, len(names)
        while wrong - right > 1:
            middle = (right + wrong) // 2
            is_right = self.verdict(settings, [f"--opt-bisect-limit={middle}"]).is_pass
            right, wrong = (middle, wrong) if is_right else (right, middle)
        return names[wrong - 1] if names else ""


def _after_dispatch_creation(runner: IreeRunner, failure: Result[IreeSettings], known: str) -> Blame:
    settings, experiments = failure.trial.settings, _Experiments(runner, failure)
    other = settings.updated({"backend": VMVX if settings.backend == LLVM_CPU else LLVM_CPU})
    elsewhere = experiments.verdict(other)
    if elsewhere.is_failure:
        shared = f"It fails on {other.backend} too, so the fault is in what the back ends share."
        unevaluated = settings.with_switch("no-const-eval")
        if unevaluated != settings and experiments.verdict(unevaluated).is_pass:
            return Blame(COMPONENT, CONST_EVAL, (known, shared, "It is right with no-const-eval."))
        return Blame(COMPONENT, CODEGEN, (known, shared))
    found = [
        known,
        f"It is right on {other.backend}." if elsewhere.is_pass else f"{other.backend} cannot say.",
    ]
    if settings.backend == LLVM_CPU and (name := experiments.llvm_pass(settings)):
        found.append(
            f"It is right until LLVM's {name} runs, which may only expose undefined behaviour in its input."
        )
        return Blame(COMPONENT, f"{LLVM}-{name.replace(' ', '-')}", tuple(found))
    return Blame(COMPONENT, CODEGEN, tuple(found))


def clears(runner: IreeRunner, trial: Trial[IreeSettings], expectation: Expectation, culprit: Blame) -> bool:
    """Stops the compile soon after the culprit, which saves most of its cost if that is an early pass."""
    with suppress(UnsupportedError, InvalidHloError):
        if culprit.name == IMPORT and expectation.inputs.count:
            replay = Replay(runner, trial)
            return not replay.read(replay.dumps_through("input")[-1], expectation).is_wrong
        phase = next((phase for start, phase in _PHASES.items() if culprit.name.startswith(start)), "")
        if phase and not culprit.after:  # the pass did not finish
            text, seconds = runner.source(trial.module), compile_seconds(trial.module)
            return runner.compile(text, trial.settings.flags(), seconds, last_phase=phase).value is not None
    return False


def blame(runner: IreeRunner, failure: Result[IreeSettings]) -> Blame:
    if failure.verdict is not Verdict.WRONG and failure.phase != "run":
        return _stopped_in(runner, failure)
    trial = failure.trial
    try:
        found = _replayed(Replay(runner, trial), expect(trial.module, trial.inputs, IREE))
    except UnsupportedError as error:
        found = _after_dispatch_creation(runner, failure, f"The early phases could not be judged: {error}.")
        found = replace(found, name="unknown") if found.name == CODEGEN else found
    found = found or _after_dispatch_creation(
        runner, failure, "The IR is still right after dispatch creation."
    )
    return (
        found
        if failure.verdict is Verdict.WRONG
        else replace(found, evidence=(failure.detail, *found.evidence))
    )
