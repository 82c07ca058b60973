import random
import re

import numpy as np
import pytest
from hypothesis import given

from compiler.errors import InvalidHloError, LimitError, UnsupportedError, UserError
from compiler.hlo.parser import parse
from compiler.hlo.pasted import choose_module
from compiler.hlo.printer import print_module
from compiler.hlo.verifier import require_runnable
from compiler.interpreter import interpret
from fuzzer.generate.program import generate
from fuzzer.generate.strategies import EVERYTHING, programs
from tests.support import examples, hlo


@examples(200)
@given(programs())
def test_printing_and_parsing_changes_nothing(program):
    text = print_module(program.module)
    assert print_module(parse(text)) == text


@pytest.mark.parametrize(
    ("line", "column", "message"),
    [
        ("y = f32[3] add(x, x)", 12, "add: the result must be f32[2], not f32[3]"),
        ("y = f32[2] add(x, z)", 19, "z is not defined before this use"),
        ("y = f32[2] and(x, x)", 12, "and: is not defined on f32"),
        ("y = f33[2] negate(x)", 5, "unknown element type 'f33'"),
        ("y = f32[2] negate(f32[3] x)", 26, "x is f32[2], not f32[3]"),
        ("y = f32[2] reverse(x)", 12, "reverse: needs the attribute dimensions"),
        ("y = f32[2] reverse(x), dimensions={1}", 12, "must be distinct axes below rank 1"),
        ("y = f32[2] reverse(x), dimensions=0", 35, "dimensions must be integers in braces"),
        ("y = broadcast(x), dimensions={0}", 5, "broadcast: needs its shape"),
        ("y = s8[] constant(200)", 19, "200 is out of range for s8"),
        ("y = s8[2,2] constant({1,2,3,4})", 22, "braces do not match s8[2,2]"),
        ("x = f32[2] negate(x)", 1, "x is defined twice"),
    ],
)
def test_an_error_names_its_place_and_rule(line, column, message):
    with pytest.raises(InvalidHloError, match=rf"^f.hlo:4:{column}: .*{re.escape(message)}"):
        parse(f"HloModule m\nENTRY e {{\nx = f32[2] parameter(0)\n{line}\n}}", "f.hlo")


def test_old_spellings():
    module = parse("""HloModule old:
        ENTRY %e (x: s32[4], at: s32[1]) -> pred[2] {
          %x = s32[4]{0} parameter(0), metadata={op_name="a // b"}, sharding={devices=[2]<=[2]}
          %at = s32[1]{0} parameter(1) /* a vector of starts */
          %part = s32[2]{0} dynamic-slice(s32[4]{0} %x, s32[1]{0} %at), dynamic_slice_sizes={2}
          %k = s32[2]{0} constant(s32[2] {7, 7})
          ROOT %less = pred[2]{0} less-than(s32[2]{0} %part, s32[2]{0} %k)
        }""")
    (result,) = interpret(module, [np.array([9, 6, 8, 1], np.int32), np.array([1], np.int32)])
    assert result.tolist() == [True, False]


def test_literals_keep_their_values():
    module = hlo(
        "ROOT c = (f32[4], c64[], s4[2,0], pred[]) constant(({-0.0, -inf, nan(0x7), 1e-45}, (1, -2), {{}, {}}, true))"
    )
    real, pair, empty, truth = interpret(parse(print_module(module)), [])
    assert real[[0, 1, 3]].view(np.uint32).tolist() == [1 << 31, 0xFF800000, 1]
    assert np.isnan(real[2]) and pair == 1 - 2j and empty.shape == (2, 0) and truth


def test_names_that_xla_would_misread_are_changed():
    assert "s2.1 = " in print_module(hlo("ROOT s2 = f32[] constant(1)"))


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("c = f32[9] constant({...})", UnsupportedError, "left out the values of constant c"),
        ('c = f32[] custom-call(), custom_call_target="Foo"', UnsupportedError, 'custom-call to "Foo"'),
        ("c = u64[2] rng-get-and-update-state(), delta=1", UnsupportedError, "rng-get"),
        ("c = f32[99999,99999] iota(), iota_dimension=0", LimitError, "bytes an array"),
    ],
)
def test_what_cannot_run_still_parses(body, error, message):
    module = parse(print_module(hlo(body)))
    with pytest.raises(error, match=message):
        require_runnable(module)


def test_deep_nesting_is_refused():
    with pytest.raises(LimitError, match="tuples nest"):
        hlo(f"x = {'(' * 5000}f32[]{')' * 5000} parameter(0)")
    calls = "".join(f"c{k + 1}x {{ r = f32[] call(), to_apply=c{k}x }}\n" for k in range(100))
    with pytest.raises(LimitError, match="calls nest"):
        parse("c0x { r = f32[] constant(1) }\n" + calls)


def test_a_loop_that_never_ends_is_stopped():
    loop = "c { p = s32[] parameter(0) r = pred[] constant(true) } b { p = s32[] parameter(0) }"
    with pytest.raises(LimitError, match="did not end"):
        interpret(hlo("z = s32[] constant(0); w = s32[] while(z), condition=c, body=b", loop), [])


def test_mutated_text_gives_a_module_or_a_message():
    rng, refused = random.Random(0), 0
    junk = [
        "",
        "",
        "0",
        "1",
        "-1",
        "7",
        "99999999999999999999",
        "{",
        "}",
        "(",
        ")",
        "[",
        "]",
        ",",
        '"',
        "()",
        "f32",
        "pred",
        "\n",
        "token[]",
    ]
    for seed in range(150):
        tokens = re.findall(r"[\w.-]+|\s+|.", print_module(generate(seed, EVERYTHING).module))
        for _ in range(20):
            mutated = list(tokens)
            for _ in range(rng.randint(1, 2)):
                mutated[rng.randrange(len(tokens))] = rng.choice(junk if rng.random() < 0.5 else tokens)
            try:
                module = choose_module("".join(mutated), "f").parse()
                require_runnable(module)
            except UserError as error:
                assert str(error)
                refused += 1
    assert 1500 < refused < 3000


def test_elements_of_tuples_may_be_written_short():
    head = "t = (s32[], (s32[], s32[])) parameter(0);"
    module = hlo(f"{head} a = s32[] subtract(%t#1#1, s32[] t#0); b = s32[] multiply(a, t#1#1)")
    assert module.instruction_count == 6
    assert interpret(module, [np.int32(k) for k in (2, 3, 7)]) == [35]
    with pytest.raises(InvalidHloError, match="has no element 2"):
        hlo(f"{head} a = s32[] negate(t#2)")
