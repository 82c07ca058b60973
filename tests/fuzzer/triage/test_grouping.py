from dataclasses import replace
from itertools import permutations

import pytest

from fuzzer.case.inputs import Inputs
from fuzzer.store.filing import file_diagnosis
from fuzzer.store.store import Store
from fuzzer.targets.blame import Blame
from fuzzer.targets.cause import Cause, crash_kind, crash_site
from fuzzer.targets.registry import KINDS, open_target
from fuzzer.targets.result import Result, Verdict
from fuzzer.targets.trial import Trial
from fuzzer.triage import grouping
from fuzzer.triage.catalogue import catalogue, signatures
from fuzzer.triage.failure import TargetConfig
from fuzzer.triage.grouping import has_bug, likely_duplicates, named, sign
from tests.fuzzer.store.fixtures import reduced
from tests.support import hlo, needs_x86, reducer

LESS = "f { a = u2[] parameter(0) b = u2[] parameter(1) e = pred[] compare(a, b), direction=LT }"
SORT = hlo("x = u2[4] parameter(0); y = u2[4] sort(x), dimensions={0}, to_apply=f", LESS)
TOP_K = hlo("x = u2[4] parameter(0); y = (u2[2], s32[2]) topk(x), k=2")
NOT = hlo("x = s32[4] parameter(0); y = s32[4] not(x)")
RELAYED = "simplifier.cc:{}] Check failed: Accept(this) is OK (INTERNAL: RET_CHECK failure (xla/computation.cc:{}) Compatible(a, b) {} vs s32[4]"


def signed(module, name, component="xla", crash="", phase="", settings=None, **blamed):
    trial = Trial(module, KINDS[component].settings_type.of(settings or {}), Inputs([], 1))
    result = Result(Verdict.CRASH if crash else Verdict.WRONG, trial, detail=crash, phase=phase)
    return sign(result, Blame(component, name, **blamed))


def window(attributes, size):
    body = f"x = s32[4] parameter(0); z = s32[] constant(0); y = s32[{size}] reduce-window(x, z), window={{{attributes}}}, to_apply=f"
    return hlo(body, reducer("add", "s32"))


def test_damage_to_the_heap_is_charged_to_the_op_that_does_it():
    causes = [
        signed(SORT, "emitter"),
        signed(TOP_K, "fusion-emitter"),
        signed(SORT, "donation", crash="SIGABRT in xla::AlignedMemory::~AlignedMemory", phase="run"),
        signed(SORT, "llvm", crash="SIGSEGV in malloc", phase="run"),
    ]
    assert len({cause.identity for cause in causes}) == 1
    assert signed(NOT, "emitter").identity != causes[0].identity != signed(SORT, "algsimp").identity


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (RELAYED.format(586, 1766, "s32[2]"), RELAYED.format(620, 2069, "(f32[7], u8[])")),
        ("p.cc:1366] Check failed: first(0) == low() (1 vs. -2) ", "p.cc:1400] Check failed: first(0) == low() (3 vs. 0)"),
        ("t.cc:9] Check failed: ok() tiles: devices=[3,2]<=[6]", "t.cc:9] Check failed: ok() tiles: devices=[3,1,2]<=[3,2]T(1,0)"),
        ("LLVM ERROR: Unsupported instruction : <MCInst 0 <Reg:3>>", "LLVM ERROR: Unsupported instruction : <MCInst 8 <Imm:1> <Reg:2>>"),
        ("SIGSEGV in libLLVM.so.19+0x22 < f < g", "SIGSEGV in libLLVM.so.20+0x51 < f < g"),
        ("SIGABRT in f < g, after throwing std::bad_alloc", "SIGABRT in f < h, after throwing std::bad_alloc"),
        ("LLVM ERROR: Cannot select: 0x5581: v4i32 = bitcast 0x1", "LLVM ERROR: Cannot select: t7: v8i8 = bitcast t2"),
        ("UNREACHABLE executed at /a/lib/IR/Constants.cpp:1!", "UNREACHABLE executed at /b/c/Constants.cpp:25!"),
    ],
)  # fmt: skip
def test_a_crash_has_the_same_site_in_another_build_and_program(one, other):
    assert crash_site(one) == crash_site(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("p.cc:10] Check failed: a != nullptr", "p.cc:20] Check failed: rank() == b.rank()"),
        ("SIGABRT in f < g", "SIGABRT in f < h"),
        ("SIGSEGV in libLLVM.so.19+0x22", "SIGSEGV in libLLVM.so.19+0x5a < libLLVM.so.19+0x1"),
        ("LLVM ERROR: Cannot select: t1: v4i32 = bitcast t0", "LLVM ERROR: Cannot select: t1: v4i32 = abs t0"),
    ],
)  # fmt: skip
def test_different_crashes_stay_apart(one, other):
    assert crash_site(one) != crash_site(other) and crash_kind(one) != crash_kind(other)


def test_a_crash_needs_its_ops_only_if_it_relays_another_failure():
    located, relayed = "SIGSEGV in xla::TripCount < xla::Run", RELAYED.format(1, 2, "s32[2]")
    assert signed(SORT, "a", crash=located).identity == signed(NOT, "b", crash=located).identity
    assert signed(SORT, "a", crash=relayed).identity != signed(NOT, "a", crash=relayed).identity


def test_each_branch_of_the_partitioner_s_handler_is_a_cause():
    plain, dilated = window("size=2", 3), window("size=2 lhs_dilate=2", 6)
    assert signed(plain, "spmd-partitioning").identity != signed(dilated, "spmd-partitioning").identity
    assert signed(plain, "constant_folding").identity == signed(dilated, "constant_folding").identity


def test_llvm_s_bugs_are_told_by_what_the_pass_did():
    def slp(module, before, after):
        return signed(module, "slp-vectorizer", "llvm", before=before, after=after).trigger

    wide = "  %a = sext i8 %x to i32\n  %b = uitofp i32 %a to float\n"
    narrowed = "  %b = uitofp <2 x i8> %x to <2 x float>\n"
    swapped = "  %a = zext <2 x i8> %x to <2 x i32>\n  %b = uitofp <2 x i32> %a to <2 x float>\n"
    assert slp(NOT, wide, narrowed) == slp(SORT, wide, narrowed) == {"uitofp is narrowed"}
    assert slp(NOT, 2 * wide, swapped) == slp(SORT, 2 * wide, swapped) == {"sext becomes zext"}
    assert slp(NOT, wide, wide) == {"not"}


def test_an_llvm_failure_with_a_finding_s_ops_and_other_evidence_is_no_repeat_of_it():
    def in_back_end(*needs):
        return signed(NOT, "isel", "llvm", back_end=True, needs=needs)

    may_reduce_to = KINDS["llvm"].grouping.may_reduce_to
    assert may_reduce_to(in_back_end("xor", "sext"), in_back_end("xor"))
    assert not may_reduce_to(in_back_end("sext"), in_back_end())


@pytest.mark.parametrize(
    ("crash", "findings"),
    [
        ("LLVM ERROR: Cannot select: 0x1: v4i1 = get_active_lane_mask t0", 1),
        ("SIGSEGV in DAGCombiner::visitABD < DAGCombiner::combine", 1),
        ("LLVM ERROR: Cannot select: 0x1: v4i32 = bitcast t0", 2),
    ],
)
def test_a_back_end_s_crash_is_one_on_all_architectures_if_it_says_enough(crash, findings):
    def on(arch):
        return signed(NOT, "isel", "llvm", crash, "codegen", {"arch": arch}, back_end=True).identity

    assert len({on("s390x"), on("aarch64")}) == findings


def test_a_back_end_s_bug_is_known_by_its_faulty_code_whatever_the_ops():
    cause = signed(NOT, "isel", "llvm", settings={"arch": "aarch64_be"}, back_end=True)
    code = "\ttbl\tv0.8b, {{ {} }}, v7.8b"
    three, two = code.format("v4.16b, v5.16b, v6.16b"), code.format("v4.16b, v5.16b")
    assert named(cause, "llvm:23", "23.1.3", code=three).known == "aarch64_be_tbl_truncate"
    own = signatures()["aarch64_be_tbl_truncate"]
    assert not any(named(each, "llvm:23", "23.1.3", code=two).known for each in (cause, own))


def test_the_order_of_arrival_does_not_change_the_findings():
    """Each of these shares most of its ops with the next."""
    d = reduced().diagnosis
    triggers = [
        frozenset(ops.split()) for ops in ("and or xor", "and or xor not", "or xor not", "and or xor")
    ]
    for order in list(permutations(triggers))[::5]:
        store, config = Store("sqlite://"), TargetConfig(d.target)
        for trigger in order:
            file_diagnosis(store, config, replace(d, cause=replace(d.cause, trigger=trigger)))
        assert sorted(finding.hits for finding in store.findings()) == [1, 1, 2]


@pytest.mark.parametrize("name", signatures())
def test_each_signature_is_named_after_a_bug_that_has_it(name):
    bug, cause = catalogue()[name], signatures()[name]
    assert Cause.from_json(cause.to_json()) == cause
    found = named(cause, bug.component, bug.fails_on[-1]).known
    assert found == (bug.same_as or name) or signatures()[found] == cause


def test_a_bug_is_not_called_known_where_it_is_fixed_or_planted():
    cause = signatures()["max_of_clamp"]
    assert [named(cause, "xla", version).known for version in ("0.10.2", "0.12.2", "9.9")] == [
        "max_of_clamp",
        "",
        "",
    ]
    assert not named(signatures()["unsigned_convert_narrowed"], "planted:d74185", "22.1.0").known


def test_a_bug_is_not_called_known_without_what_the_known_one_needs():
    cause = signatures()["xla_reversed_window"]
    assert (
        named(cause, "xla", "0.10.2").known
        and not named(replace(cause, traits=frozenset()), "xla", "0.10.2").known
    )


def test_a_verifier_s_complaint_is_known_only_with_the_known_case_s_ops():
    cause = signatures()["sharded_pad_bad_shape"]
    other = replace(cause, essentials=frozenset(["gather"]))
    assert named(cause, "xla", "0.12.2").known and not named(other, "xla", "0.12.2").known


def test_a_verifier_s_complaint_is_one_cause_for_each_op_or_unusual_type():
    def identity(module):
        return signed(module, "a", crash="invalid HLO after a, in copy: Expected another shape").identity

    small_not = hlo("x = u2[4] parameter(0); y = u2[4] not(x)")
    assert identity(NOT) != identity(window("size=2", 3)) and identity(SORT) == identity(small_not)


def test_iree_s_bugs_are_told_by_back_end_and_sign_and_a_sum_of_predicates_is_one():
    def identity(body, name="codegen", before="", **settings):
        return signed(hlo(body, before), name, "iree", settings=settings).identity

    divide = "x = s32[4] parameter(0); y = s32[4] divide(x, x)"
    assert (
        len({identity(divide), identity(divide, backend="vmvx"), identity(divide.replace("s32", "u32"))}) == 3
    )
    total = "x = pred[4] parameter(0); z = pred[] parameter(1); y = pred[] reduce(x, z), dimensions={0}, to_apply=f"
    assert identity(total, "import", reducer("add", "pred")) == identity("x = pred[] parameter(0); y = pred[] add(x, x)", "import")  # fmt: skip


@needs_x86
def test_on_a_release_that_the_catalogue_does_not_list_the_case_is_run(monkeypatch):
    monkeypatch.setattr(grouping, "_has_bug", {})
    target = open_target("llvm")
    assert has_bug("select_max_nan", "99", target) and not has_bug("slp_lanes_swapped", "99", target)


def test_likely_duplicates_agree_in_more_than_their_compiler():
    cause = signed(SORT, "algsimp")
    others = [
        signed(NOT, "dce"),
        signed(NOT, "algsimp"),
        signed(SORT, "dce"),
        signed(SORT, "algsimp", "llvm"),
    ]
    assert likely_duplicates(cause, enumerate(others)) == [2, 1]
