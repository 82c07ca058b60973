"""The table of architectures, and running each one's code without charging LLVM with an emulator's fault."""

import re
from dataclasses import replace
from random import Random

import numpy as np
import pytest

from compiler.errors import UserError
from compiler.toolchain import cpus
from compiler.toolchain.archs import ARCHS, HOST, Erratum
from compiler.toolchain.bundled import Bundled
from compiler.toolchain.options import LlvmOptions
from fuzzer.check.check import confirm
from fuzzer.generate.inputs import choose_inputs
from fuzzer.targets.llvm import probes
from fuzzer.targets.llvm.settings import cpu_values
from fuzzer.targets.registry import create_target, open_target
from fuzzer.targets.result import Verdict
from tests.support import checked, hlo, needs_qemu, one_input

FOREIGN = "riscv64" if HOST.name == "aarch64" else "aarch64"
MACHINES = [
    cpu_values(arch, cpu)
    for arch in ARCHS.values()
    for cpu in arch.cpus
    if arch is not HOST and (cpu is arch.cpu(arch.usual_cpu) or cpu.own_qemu_cpu)
]
# Buffers and tables of several widths, bits that change width, and every kind of call to the runtime.
MIXTURE = hlo(
    """x = f32[12] parameter(0); n = s16[12] parameter(1); z = c128[2] parameter(2)
    a = f32[12] floor(x); b = f32[12] ceil(x); c = f32[12] round-nearest-afz(x); d = f32[12] round-nearest-even(x)
    e = f32[12] remainder(x, a); h = f16[12] convert(x); w = f64[12] convert(h); r = f64[12] round-nearest-afz(w)
    k = s16[12] constant({1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 300}); s = s16[12] add(n, k)
    p = u8[12,2] bitcast-convert(s); q = c64[2,2] bitcast-convert(z)
    t = (f32[12], f32[12], f32[12], f32[12], f32[12], f64[12], u8[12,2], c64[2,2]) tuple(a, b, c, d, e, r, p, q)"""
)
POINTS = [-0.0, -0.3, 0.49999997, 0.5, -0.5, 1.5, -2.5, 2.7, -7.2, 8388607.5, 3e9, -np.inf]
SUBTRACT = hlo("x = s32[8] parameter(0); y = s32[8] parameter(1); z = s32[8] subtract(x, y)")


def runnable(pins):
    target = open_target("llvm")
    if obstacle := target.runner.obstacle(target.resolve(pins)):
        if cpus.can_emulate(pins["arch"]) and pins["arch"] != "loongarch64":  # whose test some releases fail
            pytest.fail(obstacle)
        pytest.skip(obstacle)
    return target


@pytest.mark.parametrize("arch", ARCHS.values(), ids=ARCHS)
def test_a_record_agrees_with_llvms_data_layout(arch):
    layout = str(Bundled().machine(LlvmOptions(arch=arch.name, cpu=arch.cpus[0].name)).target_data).split("-")
    pointers = [int(part.split(":")[1]) for part in layout if re.match("p0?:", part)]
    assert arch.byte_order == ("big" if "E" in layout else "little")
    assert [arch.pointer_bits] == (pointers or [64])


@pytest.mark.parametrize("pins", MACHINES, ids=lambda pins: f"{pins['arch']}-{pins['cpu']}")
def test_a_machine_computes_what_the_reference_does(pins):
    runnable(pins)
    inputs = one_input(MIXTURE, POINTS, range(-600, 600, 100), [1.1 + 2.3j, -0.7 + 1e9j])
    result = checked("llvm", MIXTURE, inputs, **pins, opt=1, native_half=True)
    assert result.verdict is Verdict.AGREE and result.counts.exact > 90, result.describe()


def test_webassembly_gets_its_wide_multiply():
    target, x = runnable({"arch": "wasm32"}), 0xFEDCBA9876543210_F123456789ABCDEF
    steps = f"\n  %square = mul i128 %x, %x\n  %right = icmp eq i128 %square, {x * x % 2**128}"
    options = target.resolve({"arch": "wasm32", "passes": "none"}).llvm
    assert target.runner._passes_test(options, probes._program("i128", str(x), steps))


@pytest.fixture
def fake_qemu(tmp_path, monkeypatch):
    """Installs a qemu that gives a version, and runs nothing."""

    def install(version):
        script = tmp_path / "qemu"
        script.write_text(f"#!/bin/sh\necho qemu version {version}\n")
        script.chmod(0o755)
        monkeypatch.setattr(cpus, "emulator", lambda _: str(script))
        monkeypatch.setattr(cpus, "qemu_version", cpus.qemu_version.__wrapped__)
        return target

    target = create_target("llvm")
    yield install
    target.close()


@needs_qemu
@pytest.mark.parametrize(
    ("version", "message"),
    [
        ("7.2.22", "needs qemu-ppc64le 10.0 or later, since 7.2.22 cannot"),
        ("11.0.0", "gets a test program wrong"),
    ],
)
def test_an_emulator_that_is_old_or_wrong_is_refused(fake_qemu, version, message):
    target = fake_qemu(version)
    with pytest.raises(UserError, match=f"{message}.*Debian 13"):
        target.require_runnable(target.resolve({"arch": "ppc64le"}))


@needs_qemu
def test_code_with_an_instruction_that_qemu_gets_wrong_is_no_finding(monkeypatch):
    spec, pins = "planted:back-end-subtract", {"arch": FOREIGN, "vector_lanes": 4}
    failure = checked(spec, SUBTRACT, choose_inputs(SUBTRACT), **pins)
    assert confirm(open_target(spec), failure, repeats=1).verdict is Verdict.WRONG
    monkeypatch.setitem(ARCHS, FOREIGN, replace(ARCHS[FOREIGN], errata=(Erratum(r"ret"),)))
    doubted = confirm(open_target(spec), failure, repeats=1)
    assert doubted.verdict is Verdict.INCONCLUSIVE and "uses ret, which qemu" in doubted.detail


@needs_qemu
@pytest.mark.parametrize(
    ("wrong_on", "verdict"),
    [({"neoverse-v1"}, Verdict.WRONG), ({"neoverse-v1", "generic"}, Verdict.INCONCLUSIVE)],
)
def test_what_is_wrong_at_o0_counts_only_if_another_cpu_is_right(monkeypatch, wrong_on, verdict):
    runner = open_target("llvm").runner
    run = runner.run_harnesses

    def faulty(harnesses, options, *rest, **named):
        if options.cpu in wrong_on and options.arch == "aarch64":
            harnesses = [replace(h, ir=h.ir.replace("= sub i32", "= xor i32")) for h in harnesses]
        return run(harnesses, options, *rest, **named)

    monkeypatch.setattr(runner, "run_harnesses", faulty)
    failure = checked("llvm", SUBTRACT, choose_inputs(SUBTRACT), arch="aarch64", cpu="neoverse-v1", opt=0)
    assert confirm(open_target("llvm"), failure, repeats=1).verdict is verdict


@needs_qemu
def test_all_stands_for_each_architecture_that_runs_here():
    target, rng, pins = open_target("llvm"), Random(0), {"arch": "all", "opt": 2}
    usable = {name for name in ARCHS if not target.runner.obstacle(target.resolve({"arch": name}))}
    sampled = target.sample(rng, pins)
    assert {s.arch for s in sampled} == {s.arch for s in target.matrix(pins)} == usable
    assert all(s.keeps(pins) and not s.updated({"opt": 3}).keeps(pins) for s in sampled)
    with pytest.raises(UserError, match="cannot go with --arch all"):
        target.resolve({"arch": "all", "cpu": "z15"})
