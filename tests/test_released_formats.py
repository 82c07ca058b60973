"""What commit 980d602 wrote, in tests/released, must open in every later release."""

from dataclasses import replace

import pytest

from fuzzer.case.case import load_case, serialize
from fuzzer.store.jobs import JobFilter, failure_of
from fuzzer.store.models import Kind
from fuzzer.store.store import Store, diagnosis_of
from fuzzer.targets.registry import kind_of, open_target
from fuzzer.targets.result import Verdict
from fuzzer.triage.examine import Upload, examine
from fuzzer.triage.failure import TargetConfig
from fuzzer.triage.retest import FindingTask, retest
from fuzzer.triage.tasks import TriageTask, triage
from tests.support import ROOT, needs_x86, needs_xla

RELEASED = ROOT / "tests" / "released"


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.hlo")), ids=lambda path: path.stem)
def test_a_case_file_is_read_whole(path):
    case = load_case(path)
    assert kind_of(case.target).settings_type.of(case.settings).record() == case.settings
    assert serialize(case).text == path.read_text().partition("\n")[2]


def test_a_database_opens_whole(released_db):
    store = Store(released_db, create=False)
    assert [(f.component, f.pass_name, f.status) for f in store.findings()] == [
        ("llvm", "slp-vectorizer", "new"),
        ("llvm", "slp-vectorizer", "reported"),
        ("xla", "algsimp", "new"),
        ("xla", "algsimp", "new"),
    ]
    assert all("HloModule" in store.dossier(number).report for number in range(1, 5))
    assert store.dossier(1).study.passes and store.artifact(1, "run.sh").startswith(b"#!")
    assert store.dossier(2).history[-1].text == "Sent upstream." and store.overview().totals.checks == 128
    assert [failure.repeats for _, failure in store.unrepeated_failures()] == [(0, 8)]


def test_a_failure_that_was_waiting_joins_its_finding(released_db):
    store, spec = Store(released_db), "planted:d74185"
    job = store.claim(store.enrol("run", [spec], 1).id, JobFilter([Kind.REDUCE], [spec]), Kind.REDUCE)
    failure = failure_of(job)
    assert failure.config == TargetConfig(spec, {"flags": ("-slp-threshold=-5",)}, "llvm", all_ops=True)
    assert store.finish_reduction(job.id, triage(TriageTask(failure))) == (1, False)


@pytest.mark.parametrize(
    ("number", "name"),
    [
        pytest.param(2, "unsigned_convert_narrowed", marks=needs_x86),
        pytest.param(3, "max_of_clamp", marks=needs_xla),
        pytest.param(4, "unit_window_negative_pad", marks=needs_xla),
    ],
)
def test_a_new_hit_on_a_real_bug_joins_its_finding(released_db, number, name):
    store, case = Store(released_db), load_case(RELEASED / f"{name}.hlo")
    if open_target(case.target).version != case.version:
        pytest.skip(f"the bug is in {case.version}")
    upload = Upload(case.target, serialize(case))
    assert store.finish_upload(store.add_upload(upload.spec, upload.case).id, examine(upload)) == (
        number,
        False,
    )


def test_a_retest_must_judge_the_elements_that_were_wrong(released_db):
    d = diagnosis_of(Store(released_db).finding(1))
    assert retest(FindingTask("llvm", d)).verdict is Verdict.AGREE
    harmless = tuple(tuple(replace(cell, actual=cell.expected) for cell in row) for row in d.grid.rows)
    assert (
        retest(FindingTask("llvm", replace(d, grid=replace(d.grid, rows=harmless)))).verdict
        is Verdict.INCONCLUSIVE
    )
