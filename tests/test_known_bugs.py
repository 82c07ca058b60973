"""Every case in the catalogue of known bugs, on each of its releases that is here."""

import re
from collections import Counter
from functools import cache

import pytest

from compiler.errors import UserError
from compiler.toolchain import cpus
from fuzzer.case.case import load_case
from fuzzer.check.check import check, recheck, stored_trial
from fuzzer.check.sweep import check_case
from fuzzer.targets.registry import KINDS, open_target
from fuzzer.targets.result import Verdict
from fuzzer.triage.catalogue import FOLDER, catalogue, signatures
from fuzzer.triage.cataloguing import with_tables
from fuzzer.triage.grouping import sign
from tests.support import NEWEST_JAX_PYTHON, ROOT, needs_xla

HAS_AVX2_AT_MOST = (
    cpus.execution("x86_64", "x86-64-v3")
    is cpus.Execution.NATIVE
    is not cpus.execution("x86_64", "x86-64-v4")
)
each_bug = pytest.mark.parametrize("bug", catalogue().values(), ids=catalogue())


@cache
def releases(component):
    """The targets of this kind that are here, by version."""
    specs = KINDS[component].installed()
    specs += [f"xla:{NEWEST_JAX_PYTHON}"] if component == "xla" and NEWEST_JAX_PYTHON else []
    return {open_target(spec).version: open_target(spec) for spec in specs}


def runnable(bug, case, versions):
    """The targets here that have one of these versions, and that run the case as it was found."""
    found = []
    for target in (releases(bug.component)[v] for v in versions if v in releases(bug.component)):
        try:
            target.require_runnable(settings := target.resolve({}, case.settings))
        except UserError:
            continue
        if getattr(settings, "execution", None) is not cpus.Execution.RETARGETED:
            found.append(target)
    if not found:
        pytest.skip(f"none of {', '.join(versions) or 'its releases'} can run the case here")
    if re.search("_(ynn|onednn|sse|avx2)_", bug.name) and not HAS_AVX2_AT_MOST:
        pytest.skip("XLA picks these kernels by the CPU, and the bug was seen with AVX2")
    return found


def test_each_case_has_a_description_and_a_name_of_its_own():
    stems = Counter(path.stem for path in FOLDER.glob("*/*.hlo"))
    assert stems == Counter(list(catalogue()))


def test_the_signatures_and_the_page_are_up_to_date():
    """If not, run `python -m fuzzer.triage.cataloguing docs/bugs.md`."""
    page = (ROOT / "docs" / "bugs.md").read_text()
    assert signatures().keys() == catalogue().keys() and page == with_tables(page)


@each_bug
def test_the_description_fits_the_case(bug):
    case = bug.case()
    assert KINDS[case.target.partition(":")[0]].component == bug.component and bug.verdict.is_failure
    assert case.version in bug.fails_on and not set(bug.fails_on) & set(bug.passes_on)
    assert all(re.fullmatch(r"(https://\S+)?", link) for link in (bug.upstream, bug.related))
    assert not bug.same_as or not catalogue()[bug.same_as].same_as


@each_bug
def test_it_fails_in_its_pass(bug):
    """On the release that it was found in, or else on the newest that has it."""
    case = bug.case()
    target = runnable(bug, case, [case.version, *reversed(bug.fails_on)])[0]
    if bug.verdict is Verdict.TIMEOUT:  # without the patience that a finding gets
        assert check(target, stored_trial(target, case), patience=0.5).verdict is Verdict.TIMEOUT
        return
    result = check(target, stored_trial(target, case), fresh=True)
    result = result if result.verdict is bug.verdict else recheck(target, case)  # some are flaky
    assert result.verdict is bug.verdict or (result.is_miscompile and target.version != case.version)
    # Which of XLA's switches cures an emitter's bug can depend on the host's CPU.
    if target.version == case.version and not bug.pass_name.endswith("emitter"):
        assert (culprit := target.blame(result)).culprit == (bug.component, bug.pass_name)
        assert bug.name not in signatures() or sign(result, culprit).site == signatures()[bug.name].site


@each_bug
def test_it_passes_where_it_is_said_to(bug):
    case = bug.case()
    for target in runnable(bug, case, bug.passes_on):
        assert not check(target, stored_trial(target, case)).verdict.is_failure, target.version


@needs_xla
@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/numeric/*.hlo")), ids=lambda path: path.stem)
def test_a_rewrite_that_xla_allows_itself_is_no_bug(path):
    if (target := open_target("xla")).version != "0.10.2":
        pytest.skip("these are the rewrites of jaxlib 0.10.2")
    assert check_case(target, load_case(path), target.matrix({})).worst.verdict is Verdict.NUMERIC
