"""Every form of one program, 3x + 1, must give the same values."""

import io
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from compiler.errors import InvalidHloError, LimitError, UnsupportedError, UserError
from compiler.hlo.printer import print_module
from compiler.interpreter import interpret
from fuzzer.case.case import Case, case_of, from_file, load_case, parse_case, serialize
from fuzzer.case.forms import read_program
from fuzzer.case.stablehlo import original_of
from fuzzer.targets.stablehlo import converter
from tests.support import fuzz, hlo, needs_xla, one_input

EXPORTS = Path(__file__).with_name("forms")  # serialized by jax.export, under jax 0.10.2
FUNCTION = """\
func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
  %three = stablehlo.constant dense<3> : tensor<3xi32>
  %one = stablehlo.constant dense<1> : tensor<3xi32>
  %0 = stablehlo.multiply %x, %three : tensor<3xi32> loc("model.py":12:4)
  %1 = "stablehlo.add"(%0, %one) : (tensor<3xi32>, tensor<3xi32>
  ) -> tensor<3xi32>
  return %1 : tensor<3xi32
  >
}
"""
MODULE = f"module @jit_f {{\n{FUNCTION}}}\n"
GENERIC = """\
#here = loc("model.py":1:1)
"builtin.module"() ({
  "func.func"() <{function_type = (tensor<3xi32>) -> tensor<3xi32>, sym_name = "main"}> ({
  ^bb0(%x: tensor<3xi32> loc(#here)):
    %0 = "stablehlo.constant"() <{value = dense<[1, 1, 4]> : tensor<3xi32>}> : () -> tensor<3xi32>
    %1 = "stablehlo.constant"() <{value = dense<[0, 3, 3]> : tensor<3xi32>}> : () -> tensor<3xi32>
    %2 = "stablehlo.add"(%0, %1) : (tensor<3xi32>, tensor<3xi32>) -> tensor<3xi32> loc(#loc1)
    "func.return"(%2) : (tensor<3xi32>) -> ()
  }) : () -> ()
}) : () -> ()
#loc1 = loc("model.py":2:1)
"""
CALLER = """\
func.func @test(%x: tensor<3xi32>) -> tensor<3xi32> {
  %0 = call @helper(%x) : (tensor<3xi32>) -> tensor<3xi32>
  return %0 : tensor<3xi32>
}
"""
HLO = print_module(
    hlo("x = s32[3] parameter(0); t = s32[3] constant({3,3,3}); u = s32[3] constant({1,1,1}); m = s32[3] multiply(x, t); r = s32[3] add(m, u)")
)  # fmt: skip
OTHER_HLO = print_module(hlo("x = s32[3] parameter(0)"))


def read(data, number=None):
    data = data.encode() if isinstance(data, str) else data
    return read_program(data, "f", number, converter.converter_for(None))


def values(module):
    return interpret(module, one_input(module, [0, 1, 2]).row(0))[0].tolist()


def prefixed(prefix, text):
    return "".join(f"{prefix}{line}\n" for line in text.splitlines())


@needs_xla
@pytest.mark.parametrize(
    "data",
    [
        MODULE,
        GENERIC,
        "// RUN: translate %s | FileCheck %s\n// CHECK: HloModule main\n" + FUNCTION,
        FUNCTION.replace("@main", "@helper") + CALLER,
        "\ufeff" + MODULE.replace("\n", "\r\n").replace("  ", "\u00a0 "),
        f"This module fails:\n```mlir\n{MODULE}```\nThanks {{a lot}}",
        f"print(lowered.as_text())\n{MODULE}Traceback (most recent call last):\n",
        "You wrote:\n" + prefixed("> ", MODULE),
        prefixed("I0102 20:13:41.963455 8338 compiler.cc:31] ", MODULE),
        (EXPORTS / "triple_plus_one.export").read_bytes(),
        (EXPORTS / "two_platforms.export").read_bytes(),
    ],
    ids=range(11),
)
def test_stablehlo_is_read(data):
    assert values(read(data).module) == [1, 4, 7]


@needs_xla
def test_bytecode_is_read():
    script = (
        "import sys; from jax._src.interpreters import mlir;"
        "module = mlir.ir.Module.parse(sys.stdin.read(), mlir.make_ir_context());"
        "module.operation.write_bytecode(sys.stdout.buffer)"
    )
    done = subprocess.run([sys.executable, "-c", script], input=MODULE.encode(), capture_output=True)
    assert values(read(done.stdout).module) == [1, 4, 7]


@needs_xla
def test_locations_become_metadata_and_comments_are_fields():
    case = case_of(read(f"// hlofuzz arg0: s32[3] {{5, 6, 7}}\n{MODULE}"))
    assert "model.py" in print_module(case.module) and case.inputs.row(0)[0].tolist() == [5, 6, 7]


@needs_xla
def test_one_part_of_a_split_file_is_picked():
    text = f"{FUNCTION.replace('dense<1>', 'dense<2>')}\n// -----\n{FUNCTION}"
    assert [values(read(text, k).module) for k in (1, -1)] == [[2, 5, 8], [1, 4, 7]]
    with pytest.raises(UserError, match=r"holds 2 modules \(line 1, line 12\)"):
        read(text)


@needs_xla
@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ("prose\n" + FUNCTION.replace("%x, %three", "%x, %four"), InvalidHloError, "f:5:.*undeclared SSA"),
        (FUNCTION.replace("main", "a") + FUNCTION.replace("main", "b"), InvalidHloError, "any of @a, @b"),
        ("func.func @main(%x: tensor<?xf32>) { return }", UnsupportedError, "size is symbolic"),
        ((EXPORTS / "triple_plus_one.export").read_bytes()[:-300], UserError, "^f: "),
        (b"ML\xefR\x0dnonsense", InvalidHloError, "^f"),
    ],
    ids=range(5),
)
def test_bad_stablehlo_gets_a_message(data, error, message):
    with pytest.raises(error, match=message):
        read(data)


def test_without_jaxlib_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setattr(converter, "_python_for", lambda _: "/bin/false")
    with pytest.raises(UnsupportedError, match=r"pip install 'hlofuzz\[xla\]'"):
        read(MODULE)


@pytest.mark.parametrize("data", ["define i32 @f(i32 %x) {\n  ret i32 %x\n}\n", b"BC\xc0\xde\x35\x14\0\0"])
def test_llvm_ir_is_called_that(data):
    with pytest.raises(InvalidHloError, match="this is LLVM IR"):
        read(data)


@needs_xla
def test_a_saved_case_keeps_its_stablehlo_until_it_is_changed():
    module = read(FUNCTION.replace("  return", "  // CHECK: HloModule main\n  return")).module
    file = serialize(Case(module))
    assert "stablehlo.multiply" in original_of(module) == original_of(from_file(file).module)
    assert original_of(parse_case(prefixed("> ", file.text) + "Thanks", "f").module) == original_of(module)
    assert original_of(replace(module, entry=hlo("x = s32[3] parameter(0)").entry)) is None
    with pytest.raises(InvalidHloError, match="no longer belongs to this module"):
        parse_case(file.text.replace(" add(", " subtract("), "f")


DUMPS = {
    "module_0002.jit_convert.before_optimizations.txt": OTHER_HLO,
    "module_0010.jit_f.before_optimizations.txt": HLO,
    "module_0010.jit_f.cpu_after_optimizations.txt": OTHER_HLO,
    "module_0010.jit_f.cpu_after_optimizations-buffer-assignment.txt": "allocation 0",
}


def test_a_folder_of_dumps(tmp_path):
    with pytest.raises(UserError, match="holds no dumped program"):
        load_case(tmp_path)
    for name, text in DUMPS.items():
        (tmp_path / name).write_text(text)
    assert values(load_case(tmp_path, number=-1).module) == [1, 4, 7]
    with pytest.raises(UserError, match=r"module_0002\.jit_convert, module_0010\.jit_f"):
        load_case(tmp_path)
    records = fuzz("eval", tmp_path, "--json").records
    assert [Path(record["file"]).name for record in records] == list(DUMPS)[:2]


def test_a_zipped_folder_of_dumps():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in DUMPS.items():
            archive.writestr(f"dump/{name}", text + " " * 5000)
    assert values(read(buffer.getvalue(), 2).module) == [1, 4, 7]
    with pytest.raises(LimitError):
        read_program(buffer.getvalue(), "f", 2, limit=4000)
    with pytest.raises(UserError, match="cannot read it as a zip"):
        read(buffer.getvalue()[:-30], 2)
