import numpy as np
import pytest
from hypothesis import given

from compiler.errors import UserError
from fuzzer.case import arrays
from fuzzer.case.case import Case, from_file, load_case, parse_case, serialize, write_files
from fuzzer.case.inputs import Inputs
from fuzzer.check.check import one_input
from fuzzer.generate.strategies import programs
from fuzzer.targets.registry import open_target, own_settings
from tests.support import examples, hlo

MODULE = hlo("x = f32[2] parameter(0); y = f32[2] negate(x)")
ODD_NAN = np.array([0xFFC00123, 1 << 31], np.uint32).view(np.float32)
TEXT = serialize(Case(MODULE, Inputs.single([ODD_NAN]), "llvm", "", {"opt": 2}, 7)).text


@examples(150)
@given(programs())
def test_inputs_come_back_bit_for_bit(program):
    inputs = program.expectation.inputs.take([program.expectation.inputs.count - 1])
    again = one_input(from_file(serialize(Case(program.module, inputs))))
    assert [x.tobytes() for x in again.arrays] == [x.tobytes() for x in inputs.arrays]


def test_a_case_survives_being_quoted_in_mail():
    case = parse_case("Look:\r\n" + "".join(f"> {line}\r\n" for line in TEXT.splitlines()), "f")
    assert case.inputs.arrays[0].tobytes() == ODD_NAN.tobytes() and (case.settings, case.seed) == (
        {"opt": 2},
        7,
    )


def test_where_inputs_come_from(tmp_path):
    path, given_ = tmp_path / "a.b.hlo", tmp_path / "given.npz"
    np.savez(given_, arg0=np.float32([1, 1]))
    np.savez(tmp_path / "a.b.npz", arg0=[2, 2], out0=[0, 0])
    path.write_text(TEXT)
    assert load_case(path, given_).inputs.row(0)[0].tolist() == [1, 1]
    assert np.isnan(load_case(path).inputs.row(0)[0][0])
    path.write_text(serialize(Case(MODULE)).text)
    assert load_case(path).inputs.row(0)[0].tolist() == [2, 2]


def test_large_inputs_are_tied_to_their_file(tmp_path):
    module, path = hlo("x = bf16[5000] parameter(0)"), tmp_path / "case.hlo"
    write_files(path, serialize(Case(module, one_input(Case(module)))))
    assert np.load(tmp_path / "case.npz")["arg0"].dtype == np.uint16 and load_case(path).inputs.count == 1
    np.savez(tmp_path / "case.npz", arg0=np.zeros(5000, np.uint16))
    with pytest.raises(UserError, match="not the one that this case was saved with"):
        load_case(path)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ({"arg0": np.zeros(3)}, "dimensions of f32"),
        ({"x": np.zeros(2)}, "must hold arg0"),
        ({"arg0": [0.1, 0.2]}, "not exactly f32"),
        ({"arg0": np.array([None, 1])}, "cannot read"),
    ],
)
def test_wrong_inputs_are_refused(tmp_path, saved, message):
    np.savez(tmp_path / "f.npz", **saved)
    with pytest.raises(UserError, match=message):
        arrays.from_npz((tmp_path / "f.npz").read_bytes(), MODULE.argument_shapes)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format: 1", "format: 2", "has format 2"),
        ("target: llvm", "target: llvm:/tmp/x", "give a path with --target"),
        ("target: llvm", "target: xla:/bin/sh", "give a path with --target"),
        ('"opt": 2', '"opt": "2"', "must be an integer"),
        ('"opt": 2', '"cpu": "a -o b"', "cpu cannot be"),
        ('"opt": 2', '"flags": ["-info-output-file=x"]', "not a listed flag"),
        ('"opt": 2', '"passes": "dot-cfg"', "unlisted passes"),
    ],
)
def test_a_case_is_only_data(old, new, message):
    with pytest.raises(UserError, match=message):
        own_settings(open_target("llvm"), parse_case(TEXT.replace(old, new), "f"), {})
