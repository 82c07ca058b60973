"""Generated programs, linked into a C++ program, against the same programs in the JIT."""

import subprocess
from random import Random

import numpy as np
import pytest

from compiler.aot.header import Interface
from compiler.aot.names import CppClass, Names
from compiler.toolchain import cpus
from fuzzer.case.case import Case
from fuzzer.generate.program import generate
from fuzzer.generate.strategies import EVERYTHING
from fuzzer.targets.aot.request import build_class
from fuzzer.targets.aot.stages import Compilation
from fuzzer.targets.registry import open_target
from fuzzer.targets.trial import Trial

MAIN = """
// Runs one instance several times, on arguments from standard input.
void Serve(hlofuzz::CompiledFunction&& f, int rows) {
  while (rows--) {
    for (int k = 0; k < f.num_args(); ++k) {
      if (std::fread(f.arg_data(k), 1, f.arg_size(k), stdin) != f.arg_size(k)) throw 1;
    }
    if (!f.Run()) throw 2;
    for (int k = 0; k < f.num_results(); ++k) std::fwrite(f.result_data(k), 1, f.result_size(k), stdout);
  }
}
int main() {
"""


def built(folder, count, triple=None, **pins):
    """Writes that many classes, at random levels and in random styles. Gives each one's trial, and what it may give."""
    target, jobs, rng = open_target("llvm"), [], Random(count)
    while len(jobs) < count:
        program = generate(rng.getrandbits(60), EVERYTHING)
        if not program.expectation.can_judge:
            continue
        # For `bfloat` and some idioms, LLVM calls functions that only the newest libgcc and glibc have.
        plain = {**pins, "native_bfloat": False, "idioms": ()}
        (styled,) = target.tailor(rng, plain, program.module, [target.resolve(pins)])
        style = {**vars(styled.style), "passes_only": styled.passes_only, "opt": rng.randrange(4)}
        interface = Interface(CppClass.parse(f"P{len(jobs)}"), *(rng.random() < 0.2 for _ in range(2)))
        compilation = Compilation(Case(program.module), "llvm", {**pins, **style}, triple, interface)
        for suffix, data in zip("ho", build_class(compilation, Names.of(program.module)), strict=True):
            (folder / f"P{len(jobs)}.{suffix}").write_bytes(data)
        jobs.append(
            (Trial(program.module, compilation.settings, program.expectation.inputs), program.expectation)
        )
    includes = "".join(f'#include "P{k}.h"\n' for k in range(count))
    calls = "".join(f"  Serve(P{k}(), {trial.inputs.count});\n" for k, (trial, _) in enumerate(jobs))
    (folder / "main.cc").write_text(f"{includes}{MAIN}{calls}}}\n")
    return jobs


def results_of(command, jobs):
    rows = (trial.inputs.row(row) for trial, _ in jobs for row in range(trial.inputs.count))
    given = b"".join(x.tobytes() for row in rows for x in row)
    output = memoryview(subprocess.run(command, input=given, capture_output=True, check=True).stdout)
    for trial, _ in jobs:
        results = [[] for _ in trial.module.result_shapes]
        for _ in range(trial.inputs.count):
            for found, shape in zip(results, trial.module.result_shapes, strict=True):
                found.append(np.frombuffer(output[: shape.bytes], shape.type.dtype).reshape(shape.dims))
                output = output[shape.bytes :]
        yield [np.stack(found) for found in results]
    assert not output


def test_200_linked_programs_give_the_bits_that_the_jit_gives(tmp_path, link):
    jobs = built(tmp_path, 200, cpu=cpus.default_cpu().name)
    program = link(tmp_path, tmp_path / "main.cc", tmp_path.glob("*.o"))
    for (trial, _), results in zip(jobs, results_of([program], jobs), strict=True):
        (outcome,) = open_target("llvm").run([trial])
        assert [x.tobytes() for x in results] == [x.tobytes() for x in outcome.results], trial.module.name


@pytest.mark.skipif(not cpus.emulator("aarch64"), reason="qemu-aarch64 is not installed")
def test_aarch64_objects_run_under_qemu(tmp_path, link):
    jobs = built(tmp_path, 15, "aarch64-linux-gnu", arch="aarch64")
    program = link(
        tmp_path, tmp_path / "main.cc", tmp_path.glob("*.o"), "-static", compiler="aarch64-linux-gnu-g++"
    )
    command = [cpus.emulator("aarch64"), "-cpu", "cortex-a53", program]
    for (trial, expectation), results in zip(jobs, results_of(command, jobs), strict=True):
        assert not expectation.wrong_rows(results).any(), trial.module.name
