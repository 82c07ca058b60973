"""Finding builds of LLVM, and what each one takes."""

from random import Random

import pytest

from compiler.errors import UserError
from compiler.toolchain import installs
from fuzzer.generate.inputs import choose_inputs
from fuzzer.targets.llvm import flags as llvm_flags
from fuzzer.targets.llvm.target import LlvmTarget
from fuzzer.targets.registry import open_target
from fuzzer.targets.trial import Trial
from tests.support import fuzz, hlo, needs_llvm19

OLD, NEW = "-prefer-predicate-over-epilogue=predicate-dont-vectorize", "-tail-folding-policy=must-fold-tail"
each_build = pytest.mark.parametrize("spec", LlvmTarget.installed())


@each_build
def test_a_build_has_each_flag_that_the_table_gives_its_release(spec):
    runner = open_target(spec).runner
    lacking = [
        f"-{name}={value}"
        for name, flag in llvm_flags.FLAGS.items()
        if flag.since <= runner.release <= flag.until and flag.arch in ("", *runner.install.archs)
        for value in flag.values
        if not llvm_flags.spelt_for(f"-{name}={value}", runner.known_flags)
    ]
    assert not lacking


@each_build
def test_tail_folding_is_tested_on_every_release_under_either_name(spec):
    target = open_target(spec)
    own = NEW if target.runner.release >= 23 else OLD
    assert any(own in settings.flags for settings in target.matrix({}))
    for flag in OLD, NEW:
        pins = {"flags": (flag,)}
        assert target.resolve(pins).flags == target.adapt(pins).flags == (own,) and not target.unmet(pins)
        assert all(
            own in settings.flags and settings.keeps(pins) for settings in target.sample(Random(0), pins)
        )


def test_a_word_that_a_flag_does_not_take_is_refused():
    with pytest.raises(UserError, match="would ignore the value"):
        open_target("llvm").resolve({"flags": ("-force-tail-folding-style=dta",)})


@needs_llvm19
def test_the_library_is_the_one_that_the_tools_load(tmp_path):
    """Without its recommended packages, Debian's LLVM has no libLLVM in its own folder."""
    (tmp_path / "bin").mkdir()
    for name in "opt", "llc":
        (tmp_path / "bin" / name).symlink_to(installs.release_folder(19) / "bin" / name)
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "libLLVM-19.so").write_bytes(b"stale" * 9999)
    library = installs.inspect(tmp_path).library
    assert "libLLVM" in library and not library.startswith(str(tmp_path))


@needs_llvm19
def test_a_conda_environments_library_is_found(tmp_path, monkeypatch):
    real = installs.find_release(19)
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "libLLVM.so.19.1").symlink_to(real.library)
    (tmp_path / "lib" / "libLLVM-21-rust-1.90.0-stable.so").write_text("INPUT(libLLVM.so.21.1)")
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path))
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(installs, "release_folder", lambda _: None)
    assert installs.installed_releases() == [19]
    found = installs.find_release(19)
    assert (found.version, found.archs, found.has_tools) == (real.version, real.archs, False)
    with pytest.raises(UserError, match="conda-forge libllvm23"):
        installs.find_release(23)


@needs_llvm19
def test_a_misspelt_pass_is_named():
    with pytest.raises(UserError, match="has no pass 'lcim'; did you mean licm"):
        open_target("llvm:19").resolve({"passes": "gvn,lcim"})


@needs_llvm19
def test_a_pass_changes_the_ir_only_if_it_does_more_than_prepare_loops():
    target = open_target("llvm:19")
    settings = target.resolve({"passes": "licm", "count_changes": True, "test_first": True})
    invariant = hlo("x = s32[] parameter(0); y = s32[] popcnt(x); z = s32[40] broadcast(y), dimensions={}")
    varying = hlo("x = s32[40] parameter(0); y = s32[40] popcnt(x)")
    outcomes = target.run([Trial(module, settings, choose_inputs(module)) for module in (invariant, varying)])
    assert [outcome.watched[0][1] for outcome in outcomes] == [True, False]


@needs_llvm19
def test_a_hunt_on_one_pass_says_how_often_it_acted(tmp_path):
    arguments = "run --target llvm:19 --set passes=licm --programs 3 --seed 1 --jobs 1 --fail-on never"
    assert "The passes (licm) changed the IR in " in fuzz(*arguments.split(), cwd=tmp_path).stdout
