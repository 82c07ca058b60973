import shutil
import subprocess

import numpy as np
import pytest

from compiler.toolchain import poison
from compiler.toolchain.bundled import Bundled
from compiler.toolchain.helpers import helpers_ir
from compiler.toolchain.jit import Jit
from compiler.toolchain.options import Call, LlvmOptions

A, B = (x.ravel() for x in np.meshgrid(np.arange(-128, 128), np.arange(-128, 128)))
UA, UB, SHIFT = A & 255, B & 255, B & 7
DIVISOR = (B & 63) + 1


def signed(x):
    return (x >= -128) & (x < 128)


def unsigned(x):
    return (x >= 0) & (x < 256)


# The instruction, its second operand, its value, and where LangRef says that it is not poison.
CASES = [
    ("add nuw T %a, %b", B, A + B, unsigned(UA + UB)),
    ("add nsw T %a, %b", B, A + B, signed(A + B)),
    ("sub nuw T %a, %b", B, A - B, unsigned(UA - UB)),
    ("sub nsw T %a, %b", B, A - B, signed(A - B)),
    ("mul nuw T %a, %b", B, A * B, unsigned(UA * UB)),
    ("mul nsw T %a, %b", B, A * B, signed(A * B)),
    ("shl nuw T %a, %b", SHIFT, A << SHIFT, unsigned(UA << SHIFT)),
    ("shl nsw T %a, %b", SHIFT, A << SHIFT, signed(A << SHIFT)),
    ("lshr exact T %a, %b", SHIFT, UA >> SHIFT, UA % (1 << SHIFT) == 0),
    ("ashr exact T %a, %b", SHIFT, A >> SHIFT, UA % (1 << SHIFT) == 0),
    ("udiv exact T %a, %b", DIVISOR, UA // DIVISOR, UA % DIVISOR == 0),
    ("sdiv exact T %a, %b", DIVISOR, np.trunc(A / DIVISOR).astype(int), A % DIVISOR == 0),
    ("or disjoint T %a, %b", B, A | B, A & B == 0),
    ("trunc nuw W %sum to T", B, A + B, unsigned(A + B)),
    ("trunc nsw W %sum to T", B, A + B, signed(A + B)),
]


def text(instruction, lanes):
    narrow, wide = (f"<4 x {t}>" if lanes == 4 else t for t in ("i8", "i16"))
    body = f"""
  %a = load T, ptr %p, align 1
  %b = load T, ptr %q, align 1
  %x = sext T %a to W
  %y = sext T %b to W
  %sum = add W %x, %y
  %0 = {instruction}
  store T %0, ptr %p, align 1
"""
    body = body.replace("T", narrow).replace("W", wide)
    return f"define void @entry(ptr %p, ptr %q) #0 {{\nstart:{body}  ret void\n}}\n"


@pytest.fixture(scope="module")
def run():
    llvm, options = Bundled(), LlvmOptions(opt=0)
    jit = Jit(llvm.emit(llvm.parse(helpers_ir(), options), options))

    def run(ir, lanes, second):
        frames = np.stack([A[::7][:9000].reshape(-1, lanes), second[::7][:9000].reshape(-1, lanes)], 1)
        library = jit.load(llvm.emit(llvm.parse(ir, options), options), ["entry"])
        done = jit.run(library, Call("entry", (0, lanes), 2 * lanes, frames.astype(np.int8).tobytes()))
        return np.frombuffer(done, np.int8).reshape(frames.shape)[:, 0].ravel()

    return run


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize(("instruction", "second", "value", "holds"), CASES, ids=[case[0] for case in CASES])
def test_exactly_the_poison_results_change(run, instruction, second, value, holds, lanes):
    same = run(poison.expose(text(instruction, lanes)), lanes, second) == value[::7][:9000].astype(np.int8)
    assert np.array_equal(same, holds[::7][:9000]) and 0 < same.sum() < same.size


@pytest.mark.skipif(not shutil.which("sed"), reason="there is no sed")
def test_the_sed_script_does_the_same(tmp_path):
    instructions = [case[0] for case in CASES]
    instructions += ["add nuw nsw T %a, splat (i8 3)", "trunc nuw nsw T %a to i1", "zext nneg T %a to W"]
    ir = "".join(text(instruction, lanes) for instruction in instructions for lanes in (1, 4))
    (tmp_path / "poison.sed").write_text(poison.sed_script())
    done = subprocess.check_output(["sed", "-E", "-f", tmp_path / "poison.sed"], input=ir, text=True)
    assert done == poison.expose(ir) and " nsw " not in done and " nuw " not in done
