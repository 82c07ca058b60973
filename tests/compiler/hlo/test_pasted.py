import pytest

from compiler.errors import InvalidHloError, LimitError, UserError
from compiler.hlo import limits
from compiler.hlo.pasted import choose_module, decode
from compiler.hlo.printer import print_module

CLEAN = """HloModule m

ENTRY main {
  x = f32[2]{0} parameter(0), metadata={op_name="at file.py:3] > here"}
  ROOT y = f32[2]{0} negate(x)
}
"""


def prefixed(prefix):
    return "".join(
        f"{prefix.format(k)}{line}".rstrip() + "\n" for k, line in enumerate(CLEAN.splitlines(), 8)
    )


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.replace("  ", "\u00a0\u00a0").encode(),
        b"// caf\xe9\n" + CLEAN.encode(),
        prefixed("    ").encode(),
        prefixed("> > ").encode(),
        prefixed("I0412 10:00:{}.123 77 cpu_compiler.cc:767] ").encode(),
        prefixed("2024-01-01T00:00:{}Z ").encode(),
        f"The HloModule below fails:\n\n```hlo\n{CLEAN}```\n\nExpected literal:\nf32[2] {{ 1, 2 }}\nThanks (really)!".encode(),
        f'const char* text = R"(\n{CLEAN})";'.encode(),
    ],
)
def test_pasted_text_reads_as_the_clean_one(data):
    assert print_module(choose_module(decode(data, "f"), "f").parse()) == CLEAN


def test_positions_are_those_of_the_file():
    with pytest.raises(InvalidHloError, match=r"^f:7:31: z is not defined"):
        choose_module("Hello\n\n" + prefixed("> ").replace("negate(x)", "negate(z)"), "f").parse()


def test_the_user_picks_among_several_modules():
    text = CLEAN + "and then\n" + CLEAN.replace("HloModule m", "HloModule other")
    with pytest.raises(UserError, match=r"holds 2 modules \(m at line 1, other at line 8\); pick one"):
        choose_module(text, "f")
    assert [choose_module(text, "f", k).parse().name for k in (1, 2, -1)] == ["m", "other", "other"]


def test_text_that_cannot_be_read_says_why(monkeypatch):
    with pytest.raises(InvalidHloError, match="UTF-16"):
        decode(CLEAN.encode("utf-16"), "f")
    monkeypatch.setattr(limits, "TEXT_BYTES", 10)
    with pytest.raises(LimitError, match="past the limit"):
        decode(CLEAN.encode(), "f")
