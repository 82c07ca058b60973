import signal

import pytest

from fuzzer.case.case import load_case
from fuzzer.check.check import recheck
from fuzzer.targets.crashes import describe_crash
from fuzzer.targets.registry import open_target
from fuzzer.targets.sandbox.server import FRAMES
from fuzzer.triage.catalogue import case_path
from tests.support import needs_xla


def test_frames_are_the_compilers_own_functions_by_their_bare_names():
    frames = [
        "/lib/libc.so.6(abort+0xd3)[0x1]",
        "/a b/libLLVM.so(_Znwm+0x9)[0x1]",
        "/a b/libLLVM.so(_ZSt20__throw_length_errorPKc+0x9)[0x1]",
        "/a b/libLLVM.so(_ZNK4llvm5APInt4udivERKS0_+0x10)[0x1]",
        "/a b/libLLVM.so(+0x1234)[0x1]",
        "/a b/libLLVM.so(_ZN12_GLOBAL__N_14foldIN4llvm5APIntEEEvT_+0x2)[0x1]",
        "/a b/libLLVM.so(LLVMRunPasses+0x2)[0x1]",
    ]
    described = describe_crash(-signal.SIGFPE, FRAMES + "\n".join(frames))
    assert described == "SIGFPE in llvm::APInt::udiv < libLLVM.so+0x1234 < fold"


def test_an_assertion_says_more_than_the_frames():
    log = f"opt: A.cpp:3: void f(): Assertion `x' failed.{FRAMES}/libLLVM.so(f+0x1)[0x1]"
    assert describe_crash(-signal.SIGABRT, log) == "Assertion `x' failed."


@needs_xla
def test_functions_that_a_library_does_not_export_are_named():
    target, case = open_target("xla"), load_case(case_path("xla_unsigned_loop_crash"))
    if target.version != case.version:
        pytest.skip(f"it was found in {case.version}")
    assert recheck(target, case).detail.startswith("SIGABRT in xla::MatchTrivialLoopTripCount < ")
