import numpy as np
import pytest

from compiler.errors import UserError
from compiler.hlo.parser import parse
from compiler.hlo.printer import print_module
from compiler.hlo.verifier import verify
from compiler.interpreter import Interpreter
from fuzzer.campaign.corpus import read_corpus, shrunk
from fuzzer.campaign.plan import generated_cases
from fuzzer.generate.policy import Scope
from fuzzer.generate.program import generate, splice
from fuzzer.generate.strategies import EVERYTHING
from fuzzer.targets.llvm.profile import PROFILE as LLVM_PROFILE
from fuzzer.targets.xla.freedoms import XLA
from fuzzer.targets.xla.profile import PROFILE as XLA_PROFILE
from fuzzer.triage.failure import TargetConfig
from tests.support import fuzz, reducer

MODEL = f"""HloModule model
{reducer("add", "f32")}
ENTRY main {{
  x = f32[512,4096]{{0,1}} parameter(0), metadata={{op_name="x"}}
  c = f32[512,4096] custom-call(x), custom_call_target="mine"
  w = f32[4096,256] constant({{...}})
  d = f32[512,256] dot(c, w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}
  r = f32[512,256] cbrt(d)
  z = f32[] constant(0)
  ROOT s = f32[512] reduce(r, z), dimensions={{1}}, to_apply=f
}}
"""


def test_a_large_model_gives_smaller_pieces_that_can_run(tmp_path):
    (tmp_path / "model.txt").write_text(MODEL)
    (tmp_path / "notes.txt").write_text("nothing here")
    warnings = []
    pieces = [parse(text) for text in read_corpus(tmp_path, warnings.append)]
    instructions = [i for piece in pieces for i in piece.entry.instructions]
    assert {i.opcode for i in instructions} == {"parameter", "constant", "dot", "cbrt", "reduce"}
    assert max(i.shape.size for i in instructions) == 1 << 16
    assert len(warnings) == 1 and "notes.txt" in warnings[0]


def test_spliced_programs_are_valid_and_differ(tmp_path):
    for seed in range(25):
        (tmp_path / f"{seed}.hlo").write_text(print_module(generate(seed, EVERYTHING).module))
    pieces, texts = shrunk([parse(text) for text in read_corpus(tmp_path, pytest.fail)]), set()
    for seed in range(200):
        program = splice(
            seed, Scope(XLA_PROFILE, XLA, frozenset(["s8"])) if seed % 2 else Scope(LLVM_PROFILE), pieces
        )
        verify(module := program.module)
        inputs = program.expectation.inputs
        with np.errstate(all="ignore"):
            assert not program.expectation.wrong_rows(
                Interpreter().run(module, inputs.arrays, inputs.count)
            ).any()
        assert not seed % 2 or all(i.type.name != "s8" for i in module.all_instructions())
        texts.add(print_module(module).partition("\n")[2])
    assert len(texts) > 190


def test_a_hunt_keeps_to_the_corpus(tmp_path):
    (tmp_path / "model.hlo").write_text(MODEL.replace("512", "8").replace("4096", "24"))
    (done,) = fuzz(
        "run", "--corpus", ".", "--programs=32", "--seed=1", "--opt=1", "--json", cwd=tmp_path
    ).records
    assert done["ops"]["dot"] > 16 and done["ops"]["cbrt"] > 4


def test_programs_keep_to_the_ops_types_and_sizes_of_the_corpus_unless_widened(tmp_path):
    (tmp_path / "model.hlo").write_text(MODEL.replace("512", "70").replace("4096", "90").replace("256", "60"))
    corpus = read_corpus(tmp_path, pytest.fail)

    def used(all_ops):
        cases = generated_cases(TargetConfig("llvm", all_ops=all_ops), 1, 40, corpus)
        arrays = [i for case in cases for i in case.module.entry.live if i.shape.is_array]
        return {i.opcode for i in arrays}, {i.type.name for i in arrays}, {d for i in arrays for d in i.dims}

    ops, types, sizes = used(all_ops=False)
    assert ops <= {"parameter", "constant", "broadcast", "dot", "cbrt", "reduce"}
    assert (types, sizes) == ({"f32"}, {70, 90, 60})
    ops, types, _ = used(all_ops=True)
    assert len(ops) > 12 and len(types) > 5


def test_a_corpus_with_nothing_to_use_is_refused(tmp_path):
    for folder, message in ((tmp_path, "holds HLO"), (tmp_path / "missing", "not a folder")):
        with pytest.raises(UserError, match=message):
            read_corpus(folder, pytest.fail)


def test_a_long_chain_of_tuples_is_cut(tmp_path):
    chain = "".join(f"t{k + 1} = (f32[4]) opt-barrier(t{k})\n" for k in range(3000))
    ending = "y = f32[4] get-tuple-element(t3000), index=0\nz = f32[4] negate(y)"
    text = f"ENTRY e {{\nx = f32[4] parameter(0)\nt0 = (f32[4]) tuple(x)\n{chain}{ending}\n}}"
    (tmp_path / "chain.hlo").write_text(text)
    (piece,) = read_corpus(tmp_path, pytest.fail)
    assert parse(piece).instruction_count == 2
