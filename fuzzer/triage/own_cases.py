"""Takes a user's own case to a diagnosis, for `fuzz add` and `fuzz export FILE`."""

from compiler.errors import UserError
from fuzzer.case.case import Case
from fuzzer.check.model.examine import Report
from fuzzer.check.search import find_failure, search
from fuzzer.check.sweep import Summary
from fuzzer.targets.diagnosis import Diagnosis
from fuzzer.targets.registry import open_target
from fuzzer.triage.diagnose import Effort
from fuzzer.triage.failure import TargetConfig
from fuzzer.triage.review import Review, review
from fuzzer.triage.tasks import REDUCTION_SECONDS


def _reviewed(config: TargetConfig, case: Case, summary: Summary, show: Report) -> Review:
    effort = Effort(REDUCTION_SECONDS, report=lambda progress: show(str(progress)))
    return review(open_target(config.target), summary, case.seed, show, effort, config.pins)


def review_case(config: TargetConfig, case: Case, show: Report) -> Review:
    """It has a diagnosis if the case fails."""
    return _reviewed(config, case, search(open_target(config.target), case, config.pins, report=show), show)


def diagnose_case(config: TargetConfig, case: Case, show: Report) -> Diagnosis:
    """Raises NotFailingError, which says what was tried, if the case passes."""
    failure = find_failure(open_target(config.target), case, config.pins, report=show)
    if (done := _reviewed(config, case, Summary([failure]), show)).diagnosis is None:
        raise UserError(f"{done.worst.verdict}: {done.worst.describe()}")
    return done.diagnosis
