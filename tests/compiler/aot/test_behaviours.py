"""Runs behaviours.cc on classes built from TensorFlow graphs, and on the same classes built from HLO."""

import subprocess
from pathlib import Path

import pytest

from fuzzer.targets.aot.request import ClassFlags, CompileRequest, Source, compile_request
from tests.support import ROOT, reducer

SOURCE = Path(__file__).with_name("behaviours.cc")
BEHAVIOURS = """Add Add_SetArg AddWithCkpt AddWithCkptSaver Cond Gather MatMul2 MatMul2_SetArg MatMulAndAdd1
Function Splits AssertEqAndReturnDiff LookupNameIndex ProgramShape HloProfiling""".split()


def two(shape, body, before=""):
    return f"{before} ENTRY main {{ x = {shape} parameter(0) y = {shape} parameter(1) {body} }}"


DOT = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
BOTH = two(
    "f32[2,2]",
    f"x_y_prod = f32[2,2] dot(x, y), {DOT} x_y_sum = f32[2,2] add(x, y) "
    "ROOT t = (f32[2,2], f32[2,2]) tuple(x_y_prod, x_y_sum)",
)
ROUND = f"""round {{
  s = (f32[2,2], f32[2,2]) parameter(0)
  x = f32[2,2] get-tuple-element(s), index=0
  y = f32[2,2] get-tuple-element(s), index=1
  top = f32[1,2] slice(x), slice={{[0:1], [0:2]}}
  bottom = f32[1,2] slice(x), slice={{[1:2], [0:2]}}
  swapped = f32[2,2] concatenate(bottom, top), dimensions={{0}}
  product = f32[2,2] dot(swapped, y), {DOT}
  mirrored = f32[2,2] reverse(y), dimensions={{1}}
  ROOT t = (f32[2,2], f32[2,2]) tuple(product, mirrored)
}}"""
PROGRAMS = {
    "Add": two("s32[1]", "ROOT s = s32[1] add(x, y)"),
    "AssertEq": two("s32[]", "same = pred[] compare(x, y), direction=EQ ROOT d = s32[] subtract(x, y)"),
    "Cond": """same { ROOT v = s32[] parameter(0) }
        ENTRY main { p = pred[] parameter(0) x = s32[] parameter(1) y = s32[] parameter(2)
        ROOT c = s32[] conditional(p, x, y), true_computation=same, false_computation=same }""",
    "Function": two("s32[1]", "ROOT m = s32[1] map(x, y), dimensions={0}, to_apply=f", reducer("add", "s32")),
    "Gather": """ENTRY main { x = f32[4] parameter(0) at = s32[2] parameter(1)
        ROOT g = f32[2] gather(x, at), offset_dims={}, collapsed_slice_dims={0}, start_index_map={0},
        index_vector_dim=1, slice_sizes={1} }""",
    "MatMulAndAdd": BOTH,
    "Profiled": BOTH,
    "Splits": two(
        "f32[2,2]",
        "r0 = (f32[2,2], f32[2,2]) tuple(x, y) "
        + "".join(f"r{k + 1} = (f32[2,2], f32[2,2]) call(r{k}), to_apply=round " for k in range(3))
        + "ROOT out = f32[2,2] get-tuple-element(r3), index=0",
        ROUND,
    ),
}
FLAGS = {
    "MatMulAndAdd": {"gen_name_to_index": True, "gen_program_shape": True},
    "Profiled": {"xla_hlo_profile": True},
}


@pytest.fixture(scope="module")
def from_hlo(tmp_path_factory, link):
    folder = tmp_path_factory.mktemp("classes")

    def build(file, name, stem):
        flags = ClassFlags(name, folder / f"{stem}.h", folder / f"{stem}.o", **FLAGS.get(name, {}))
        compile_request(CompileRequest(Source(file), flags, {"passes_off": ("multi-output-fusion",)}))

    for name, text in PROGRAMS.items():
        (folder / f"{name}.hlo").write_text(f"HloModule m\n{text}")
        build(folder / f"{name}.hlo", name, name)
    build(ROOT / "examples" / "matmul" / "matmul.hlo", "foo::bar::MatMulComp", "out")
    return link(folder, SOURCE, folder.glob("*.o"))


@pytest.fixture(scope="module")
def from_graphs(with_tensorflow, link):
    folder, endings = with_tensorflow
    assert not {
        name: ending["error"] for name, ending in endings.items() if name[0].isupper() and ending["error"]
    }
    return link(folder, SOURCE, folder.glob("*.o"), "-DFROM_GRAPHS")


def assert_passes(program, behaviour):
    done = subprocess.run([program, behaviour], capture_output=True, text=True, check=False)
    assert done.stdout == "passed\n", done.stderr


@pytest.mark.parametrize("behaviour", BEHAVIOURS)
def test_from_graphs(from_graphs, behaviour):
    assert_passes(from_graphs, behaviour)


@pytest.mark.parametrize("behaviour", [name for name in BEHAVIOURS if "Ckpt" not in name])
def test_from_hlo(from_hlo, behaviour):
    assert_passes(from_hlo, behaviour)
