"""The loop that accepts candidates.

Every case that it holds verifies, is strictly simpler than the one before under `order.is_simpler`,
and has been seen to fail. So it ends, and it can be stopped at any moment.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from compiler.errors import UserError
from compiler.hlo.printer import print_module
from compiler.hlo.verifier import verify
from fuzzer.reduce import graph, shapes, shardings, sizes, values
from fuzzer.reduce.edit import Editor, Proposal
from fuzzer.reduce.order import is_simpler
from fuzzer.targets.settings import Settings
from fuzzer.targets.trial import Trial

Pass = Callable[[Editor], Iterator[Proposal]]


class Interestingness(ABC):
    """Decides whether a candidate still shows the bug."""

    width: int  # how many candidates it can take at once

    @abstractmethod
    def __call__(self, trial: Trial, slot: int, vary_inputs: bool) -> Trial | None:
        """The trial if it still fails, perhaps on another input. `slot` is below `width`."""

    def same_cause(self, trial: Trial) -> bool:
        """A closer look, which costs too much to take at every candidate."""
        return True

    def first_wrong(self, e: Editor) -> Iterator[Proposal]:
        """Candidates that end where the target's values first go wrong."""
        return iter(())

    def simpler_settings(self, settings: Settings) -> Iterator[Settings]:
        return iter(())


@dataclass(frozen=True)
class Progress:
    best: Trial
    tests: int
    step: str

    def __str__(self) -> str:
        return f"{self.best.module.instruction_count} instructions after {self.tests} tests: {self.step}"


class Reducer:
    def __init__(
        self,
        trial: Trial,
        test: Interestingness,
        report: Callable[[Progress], None] = lambda _: None,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        self.best, self.tests = trial, 0
        self._test, self._report, self._should_stop = test, report, should_stop
        self._rejected: set[bytes] = set()
        self._careful = False  # whether each candidate's cause is looked at
        self._threads = ThreadPoolExecutor(test.width)

    def _settings(self, e: Editor) -> Iterator[Proposal]:
        for settings in self._test.simpler_settings(e.trial.settings):
            yield partial(replace, e.trial, settings=settings)

    def run(self) -> Trial:
        # Each stage runs until it has nothing more to give; the first ones remove most for least.
        coarse = [
            shardings.one_device,
            graph.tidy,
            graph.outputs,
            self._test.first_wrong,
            graph.earlier_root,
            graph.cut_prefix,
            graph.bypass_runs,
            shardings.earlier_in_region,
        ]
        fine = [
            graph.cut_each,
            graph.bypass_each,
            shardings.each_sharding,
            shardings.meshes,
            shapes.sizes,
            graph.simplify_each,
            graph.signatures,
            graph.earlier_root,
        ]
        finer = [
            self._settings,
            shapes.ranks,
            shapes.types,
            shapes.attribute_values,
            graph.constants_to_parameters,
            graph.any_root,
            graph.tidy,
        ]
        with self._threads:
            self.shrink_sizes()
            self._stage(coarse)
            while self._stage(fine) | self._stage(finer):
                pass
            self._stage([values.constants, values.inputs])
        return self.best

    def shrink_sizes(self) -> Trial:
        """Every other pass costs in proportion to the arrays, so large ones shrink first."""
        self._stage([sizes.large_sizes])
        return self.best

    def _stage(self, passes: Sequence[Pass]) -> bool:
        start = self.best
        while sum(self._pass(step) for step in passes):
            pass
        if self.best is not start and not self._careful and not self._test.same_cause(self.best):
            # It slipped to another bug. Go back, and look at the cause of each step from now on.
            self.best, self._careful = start, True
            self._report(Progress(start, self.tests, "going back"))
            return self._stage(passes)
        return self.best is not start

    def _candidates(self, step: Pass, skip: int) -> Iterator[tuple[int, Trial, bytes]]:
        for place, proposal in islice(enumerate(step(Editor(self.best))), skip, None):
            if self._should_stop():
                return
            try:
                trial = proposal()
                if trial is None or not is_simpler(trial, self.best):
                    continue
                verify(trial.module)
            except (UserError, LookupError, ValueError):  # the graph cannot follow the change
                continue
            text = print_module(trial.module) + repr(trial.settings)
            parts = [text.encode(), *(x.tobytes() for x in trial.inputs.arrays)]
            if (digest := hashlib.sha256(b"".join(parts)).digest()) not in self._rejected:
                yield place, trial, digest

    def _pass(self, step: Pass) -> bool:
        start, place, name = self.best, 0, step.__name__.strip("_").replace("_", " ")
        candidates = self._candidates(step, place)
        while group := list(islice(candidates, self._test.width)):
            attempt = partial(self._test, vary_inputs=step is not values.inputs)
            spread = self._threads.map if len(group) > 1 else map
            outcomes = list(spread(attempt, [trial for _, trial, _ in group], range(len(group))))
            self.tests += len(group)
            for (place, _, digest), failing in zip(group, outcomes, strict=True):
                if (
                    failing
                    and is_simpler(failing, self.best)
                    and (not self._careful or self._test.same_cause(failing))
                ):
                    # What came before this place has been tried, unless the pass works from large to small.
                    self.best = failing
                    candidates = self._candidates(step, 0 if step in _FROM_THE_TOP else place)
                    break
                self._rejected.add(digest)
            self._report(Progress(self.best, self.tests, name))
        return self.best is not start


_FROM_THE_TOP = (sizes.large_sizes, graph.outputs, graph.earlier_root, graph.cut_prefix, graph.bypass_runs)
