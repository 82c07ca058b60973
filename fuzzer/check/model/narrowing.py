"""Narrows a suspicion down to a piece that the sound oracle can judge.

The program is run again with probes, and the reference follows the probed values. A probe that departs
from what the earlier ones lead to marks a site. The smallest piece around the site that still departs is
then treated in the same way, until the oracle proves it wrong. If no probe departs, and yet the results
are as they were, then every step was right, and rounding or a near tie explains the difference.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from compiler.errors import UserError
from compiler.hlo.ir import Instruction, Module
from compiler.hlo.ops.calls import routine
from compiler.hlo.types import Array
from fuzzer.case.inputs import Inputs
from fuzzer.check.check import check
from fuzzer.check.model.easier import easier_inputs
from fuzzer.check.model.pieces import Piece, pieces
from fuzzer.check.model.probes import Probed, every_value, plans
from fuzzer.check.model.subject import Subject
from fuzzer.check.model.trace import Frame, Site, Trace
from fuzzer.oracle.judge import expect
from fuzzer.targets.result import Result, Verdict
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Ending, Trial

# The search may compile this many instructions: a fixed number, and a multiple of the program's.
_BUDGET, _BUDGET_PROGRAMS = 6000, 20
_RUN_COST = 20  # what compiling costs besides, in instructions
PROVABLE = 300  # instructions; worst-case bounds seldom survive more
_FEW_OPS = 3
_MARGINAL = 3  # a probe that departs by less may do so by chance
_MARGINAL_PIECES = 3
_PLANS_BEFORE_TIES = 2
_DRIFT = 1.25
_SIGNS_OPEN = ("syevd", "gesdd", "geev", "gees")
_PERMITTED_EXCESS = 30  # bounds that allow more than this many times the noise explain nothing


@dataclass(frozen=True)
class Proved:
    result: Result  # of a piece


@dataclass(frozen=True)
class Explained:
    reason: str = ""
    at: Instruction | None = None
    verdict: Verdict = Verdict.AGREE
    step_by_step: bool = False  # every probe of a run with the same results was right


@dataclass(frozen=True)
class Open:
    smallest: Subject


Answer = Proved | Explained | Open
NEAR_TIES = Explained("near ties")


def _size(module: Module) -> int:
    return module.instruction_count


class Narrowing:
    def __init__(self, target: Target, trial: Trial, report: Callable[[str], None]) -> None:
        self._target, self._trial, self._report = target, trial, report
        self._budget = _BUDGET + _BUDGET_PROGRAMS * _size(trial.module)

    def _on(self, module: Module, inputs: Inputs) -> Trial:
        return replace(self._trial, module=module, inputs=inputs)

    def _run(self, module: Module, inputs: Inputs) -> list[Array] | None:
        if self._budget <= 0:
            return None
        self._budget -= _size(module) + _RUN_COST
        (outcome,) = self._target.run([self._on(module, inputs)])
        return [x[0, ...] for x in outcome.results] if outcome.ending is Ending.RAN else None

    def _prove(self, module: Module, inputs: Inputs) -> Result:
        self._budget -= _size(module) + _RUN_COST
        return check(self._target, self._on(module, inputs))

    def _probe(self, subject: Subject, probes: frozenset[Instruction]) -> tuple[list[Array], Trace] | None:
        """The results of a run with these probes, and the reference as it follows that run."""
        self._report(f"probing {len(probes)} values of {_size(subject.flat)} instructions")
        probed = Probed.of(subject.flat, probes, subject.trace)
        outputs = self._run(probed.module, subject.inputs)
        if outputs is None:
            return None
        try:
            trace = subject.traced(observed=probed.observations(outputs))
        except UserError:  # on the target's values, a loop does not end
            return None
        return [outputs[k] for k in probed.results], trace

    def look_inside(self, subject: Subject, actual: Sequence[Array]) -> Answer | None:
        """For results that are within their noise, in which a fault could hide, or be damped on its way.

        None means that nothing was learnt: the probes changed what the program computes.
        """
        answer = self._with_probes(
            subject, actual, next(plans(subject.flat, subject.trace, subject.is_narrow))
        )
        # Whatever the target chose on the way, the results are right.
        return Explained(step_by_step=True) if isinstance(answer, Explained) else answer

    def explain(self, subject: Subject, actual: Sequence[Array]) -> Answer:
        """For results that depart."""
        size, own = _size(subject.flat), None
        if size <= PROVABLE and (subject.is_shallow or not subject.is_large):
            own = self._prove(subject.module, subject.inputs)
            if own.verdict is Verdict.WRONG:
                return self._sharper(subject, actual) or Proved(own)
        answer = self._by_probes(subject, actual)
        if own is None or isinstance(answer, Proved) or (isinstance(answer, Explained) and answer.reason):
            return answer
        self._report(f"asking the oracle about {size} instructions")
        for inputs in easier_inputs(subject.module, subject.inputs) if isinstance(answer, Open) else ():
            if (easier := self._prove(subject.module, inputs)).verdict is Verdict.WRONG:
                return Proved(easier)
        return self._permitted(subject, actual, own) or answer

    def _sharper(self, subject: Subject, actual: Sequence[Array]) -> Proved | None:
        """A smaller proof points at fewer lines of the user's code."""
        if sum(bool(i.operands) and i.opcode != "broadcast" for i in subject.flat.entry.live) <= _FEW_OPS:
            return None
        sets = [every_value(subject.flat, subject.trace), *plans(subject.flat, subject.trace, False)]
        answers = (self._with_probes(subject, actual, probes) for probes in list(dict.fromkeys(sets))[:3])
        return next((answer for answer in answers if isinstance(answer, Proved)), None)

    def _by_probes(self, subject: Subject, actual: Sequence[Array]) -> Answer:
        # Probing every rounding of narrow floats is slow to compile, and a gross fault does not need it.
        if subject.is_narrow and _size(subject.flat) > PROVABLE and subject.excess(actual) > _MARGINAL:
            answer = self._with_probes(subject, actual, next(plans(subject.flat, subject.trace, False)))
            if isinstance(answer, Proved):
                return answer
        has_site = False
        for tried, probes in enumerate(plans(subject.flat, subject.trace, subject.is_narrow), 1):
            answer = self._with_probes(subject, actual, probes)
            if isinstance(answer, Open) and answer.smallest is subject:
                has_site = True
            elif answer is not None:
                return answer
            # Probes can change how a near tie falls, just as they can hide a bug.
            if tried == _PLANS_BEFORE_TIES and not has_site and subject.may_be_ties(actual):
                return NEAR_TIES
        return Open(subject)

    def _with_probes(
        self, subject: Subject, actual: Sequence[Array], probes: frozenset[Instruction]
    ) -> Answer | None:
        """None if the run with these probes says nothing about the run that gave `actual`."""
        if (probed := self._probe(subject, probes)) is None:
            return None
        results, trace = probed
        if subject.distance(actual, results) > _DRIFT * subject.distance(actual) + 1:
            return None  # a fault that only the probes bring about is none of the user's program
        answer = self._at_sites(subject, trace)
        return None if isinstance(answer, Explained) and subject.excess(actual, results) > 1 else answer

    def _at_sites(self, subject: Subject, trace: Trace) -> Answer:
        answers: list[Answer] = []
        for site in trace.sites:
            answers.append(self._at_site(subject, site))
            if isinstance(answers[-1], Proved):
                return answers[-1]
        if unexplained := [answer.smallest for answer in answers if isinstance(answer, Open)]:
            return Open(min(unexplained, key=lambda each: _size(each.flat)))
        if trace.departures > len(answers) and trace.sites[-1].excess > _MARGINAL:
            return Open(subject)
        if reasons := [answer for answer in answers if isinstance(answer, Explained) and answer.reason]:
            return replace(max(reasons, key=lambda each: each.verdict.exit_status), step_by_step=True)
        for tied, count in (+trace.ties).most_common(1):
            return Explained(f"a near tie in {count} of the elements", tied, step_by_step=True)
        return Explained(step_by_step=True)

    def _at_site(self, subject: Subject, site: Site) -> Answer:
        is_marginal = site.excess < _MARGINAL
        for piece in islice(_around(subject.flat, site), _MARGINAL_PIECES if is_marginal else None):
            if _size(piece.module) >= _size(subject.flat):
                continue
            smaller = Subject(piece.module, piece.arguments, report=self._report)
            self._report(f"trying a piece of {_size(piece.module)} instructions")
            actual = self._run(piece.module, smaller.inputs)
            if actual is not None and smaller.excess(actual) > 1:
                return self.explain(smaller, actual)
        return Explained() if is_marginal and not subject.is_shallow else Open(subject)

    def _permitted(self, subject: Subject, actual: Sequence[Array], own: Result) -> Explained | None:
        """Why the oracle clears a piece that is small enough for that to mean something."""
        if not subject.is_shallow:
            return None
        root = subject.flat.entry.root
        if own.verdict is Verdict.NUMERIC:
            return Explained("algebra that ignores overflow and NaN", root, Verdict.NUMERIC)
        if any(routine(i) in _SIGNS_OPEN for i in subject.flat.entry.live if i.opcode == "custom-call"):
            return Explained("the signs of vectors, which LAPACK leaves open", root, Verdict.INCONCLUSIVE)
        fixed = replace(self._target.freedoms(self._trial.settings), open_rules=())
        if expect(subject.module, subject.inputs, fixed).counts.undetermined < own.counts.undetermined:
            return Explained("a choice that HLO leaves open", root, Verdict.INCONCLUSIVE)
        is_bounded = own.verdict is Verdict.AGREE and not own.counts.undetermined
        return (
            Explained("permitted rounding", root)
            if is_bounded and subject.excess(actual) < _PERMITTED_EXCESS
            else None
        )


def _around(module: Module, site: Site) -> Iterator[Piece]:
    """Pieces of the site's own computation, and then of each that runs it."""
    place: tuple[Frame, Instruction] | None = site.frame, site.instruction
    while place:
        frame, instruction = place
        yield from pieces(module, instruction, frame.values)
        place = frame.outer
