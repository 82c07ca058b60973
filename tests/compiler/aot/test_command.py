"""`fuzz compile`, on HLO."""

import subprocess

import pytest

from compiler.aot.names import CppClass, Names, string_literal
from compiler.errors import UserError
from compiler.passes.pipeline import PASSES
from fuzzer.targets.aot.request import ClassFlags, CompileRequest, Source, compile_request
from tests.support import ROOT, fuzz, hlo, needs_llvm19

EXAMPLE = ROOT / "examples" / "matmul"
MATMUL = EXAMPLE / "matmul.hlo"


def build(folder, file=MATMUL, name="foo::bar::MatMulComp", pins=None, spec=None, triple=None, **flags):
    paths = {"out_header": folder / "matmul.h", "out_function_object": folder / "matmul.o"}
    compile_request(CompileRequest(Source(file), ClassFlags(name, **paths | flags), pins or {}, spec, triple))
    return (folder / "matmul.h").read_text(), (folder / "matmul.o").read_bytes()


def product(folder, link):
    return subprocess.check_output([link(folder, EXAMPLE / "main.cc", [folder / "matmul.o"])], text=True)


def test_the_example_builds_and_multiplies_and_the_log_is_in_order(tmp_path, link):
    files = "--out_header=matmul.h", "--out_function_object=matmul.o"
    done = fuzz("compile", MATMUL, "--cpp_class=foo::bar::MatMulComp", *files, "-v", cwd=tmp_path)
    assert product(tmp_path, link) == "58 64\n139 154\n"
    titles = [
        "HLO as given",
        *(f"HLO pass {step.name}:" for step in PASSES),
        "Schedule:",
        "Buffer assignment",
    ]
    titles += ["IR before optimization", "IR after optimization", "Assembly", "Compilation finished"]
    places = [done.stderr.index(title) for title in titles]
    assert places == sorted(places) and not done.stdout


@needs_llvm19
def test_another_llvm_other_settings_and_a_chosen_entry_point(tmp_path, link):
    header, code = build(tmp_path, spec="llvm:19", pins={"opt": 1, "runtime_trips": True}, entry_point="mine")
    assert "LLVM 19." in header and "runtime_trips=true" in header and b"mine\0" in code
    assert product(tmp_path, link) == "58 64\n139 154\n"


def test_the_machine_flags_under_tfcompiles_names():
    machine = "--target_triple=x86_64-pc-linux", "--target_cpu=haswell"
    assert "vmul" in fuzz("compile", MATMUL, *machine).stdout
    assert "vmul" not in fuzz("compile", MATMUL, *machine, "--target_features=-avx").stdout


@pytest.mark.parametrize(
    ("triple", "place", "magic"),
    [
        ("aarch64-none-android", 18, b"\xb7\0"),
        ("riscv64-linux-gnu", 18, b"\xf3\0"),
        ("arm64-apple-macosx13.0", 0, b"\xcf\xfa\xed\xfe"),
        ("x86_64-pc-windows-msvc", 0, b"\x64\x86"),
    ],
)
def test_a_triple_chooses_the_kind_of_object(tmp_path, triple, place, magic):
    assert build(tmp_path, triple=triple)[1][place:].startswith(magic)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        *(
            ({"name": name}, "bad class name")
            for name in (
                "",
                "a::",
                "a:b",
                "1a",
                "a b",
                "A{};int x",
                "a\n",
                "é",
                "int",
                "std::A",
                "Run",
                "arg0",
            )
        ),
        ({"entry_point": "f();"}, "bad entry point"),
        ({"entry_point": "expf"}, "bad entry point"),
        ({"triple": "armv7-none-android"}, "cannot compile for armv7"),
        ({"triple": 'x86_64-"'}, "not a target triple"),
        ({"triple": "aarch64-linux-gnu", "pins": {"arch": "x86_64"}}, "contradicts"),
        ({"pins": {"cpu": "no-such-cpu"}}, "not a recognized processor"),
        ({"name": None}, "needs --cpp_class"),
        ({"out_header": MATMUL}, "also an input"),
        ({"out_function_object": MATMUL / "under_a_file.o"}, "cannot write"),
    ],
)
def test_a_mistake_gets_an_error_and_leaves_no_file(tmp_path, mistake, message):
    with pytest.raises(UserError, match=message):
        build(tmp_path, **mistake)
    assert not list(tmp_path.iterdir())


def test_an_op_that_cannot_be_compiled_leaves_earlier_files_alone(tmp_path):
    (tmp_path / "out.h").write_text("earlier")
    (tmp_path / "m.hlo").write_text('ENTRY e { ROOT c = f32[] custom-call(), custom_call_target="mine" }')
    assert "custom-call" in fuzz("compile", "m.hlo", "--cpp_class=A", cwd=tmp_path, status=2).stderr
    assert {path.name for path in tmp_path.iterdir()} == {"m.hlo", "out.h"}
    assert (tmp_path / "out.h").read_text() == "earlier"


def test_text_stays_text_in_cpp(tmp_path, link):
    text = 'a"); } \\\n#include <x> ??/ */ é\\0'
    (tmp_path / "main.cc").write_text(
        f"#include <cstdio>\nint main() {{ std::fputs({string_literal(text)}, stdout); }}"
    )
    assert subprocess.check_output([link(tmp_path, tmp_path / "main.cc", [])]).decode() == text


def test_names_from_hlo_become_identifiers_and_those_that_clash_are_dropped():
    module = hlo(
        "a.b = s32[] parameter(0); a-b = s32[] parameter(1); a_b_data = s32[] parameter(2);"
        "pair = (s32[], s32[]) parameter(3); ROOT sum.1 = s32[] add(a.b, a-b)"
    )
    assert Names.of(module) == Names(("a_b", "", "", "pair_0", "pair_1"), ("sum_1",))


def test_different_classes_get_different_symbols():
    assert len({CppClass.parse(name).entry_point for name in ("a::b_c", "a_b::c", "a_b_c")}) == 3


@pytest.mark.parametrize(
    ("stage", "wanted"),
    [
        ("hlo", "x_y_prod = f32[2,2] dot(x, y)"),
        ("hlo:cse", "dot(x, y)"),
        ("optimized-hlo", "dot(x, y)"),
        ("schedule", "dot(arg0, arg1) -> out0"),
        ("buffers", "arena: 0 bytes"),
        ("ir", "phi float"),
        ("checked-ir", "llvm.trap"),
        ("optimized-ir", "fmul <"),
        ("asm", "entry:"),
        ("object", "\x7fELF"),
    ],
)
def test_each_stage(stage, wanted):
    assert wanted.encode() in compile_request(CompileRequest(Source(MATMUL), ClassFlags(), {}, stage=stage))
