"""Retests on demand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from compiler.errors import UserError
from fuzzer.campaign.process import WorkerError
from fuzzer.campaign.workers import Workers
from fuzzer.store.models import OPEN, SILENCED, Finding, Status
from fuzzer.store.store import Store, diagnosis_of
from fuzzer.targets.registry import kind_of, open_target
from fuzzer.targets.result import Verdict
from fuzzer.triage.retest import FindingTask, retest


@dataclass(frozen=True)
class Retest:
    finding: Finding  # as it is now
    status_before: str
    verdict: Verdict
    tested_on: str
    detail: str

    def exit_status(self, only_returns: bool) -> int:
        expected = self.verdict.is_failure and only_returns and self.status_before != Status.FIXED
        return 0 if expected or self.status_before in SILENCED else self.verdict.exit_status


def retest_findings(
    store: Store, workers: Workers, ids: Sequence[int], spec: str | None, record: bool = True
) -> Iterator[Retest]:
    """The findings given, or the open and fixed ones; each on its own target, or on `spec`."""

    def applies(finding: Finding) -> bool:
        return not spec or kind_of(spec).component == kind_of(finding.target).component

    if spec:
        open_target(spec)
    ids = ids or [f.id for f in store.findings() if f.status in (*OPEN, Status.FIXED) and applies(f)]
    findings = [store.finding(number) for number in dict.fromkeys(ids)]
    if foreign := next((finding for finding in findings if not applies(finding)), None):
        raise UserError(f"finding {foreign.id} is on {foreign.target}, which {spec} is no version of")
    futures = [workers.submit(retest, FindingTask(spec or f.spec, diagnosis_of(f))) for f in findings]
    for finding, future in zip(findings, futures, strict=True):
        try:
            done = future.result()
        except (UserError, WorkerError, OSError) as error:
            yield Retest(finding, finding.status, Verdict.UNSUPPORTED, spec or finding.target, str(error))
        else:
            after = store.record_retest(finding.id, done) if record else finding
            yield Retest(after, finding.status, done.verdict, f"{done.target} {done.version}", done.detail)
