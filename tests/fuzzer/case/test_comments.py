import pytest

from compiler.errors import UserError
from fuzzer.case.case import parse_case

HEADER, BODY = "HloModule m\n", "ENTRY e {\n  ROOT x = s32[2] parameter(0)\n}\n"
FORMAT = "// hlofuzz format: 1\n"
FIELDS = "// hlofuzz target: xla\n// hlofuzz arg0: s32[2] {3, 4}\n"


@pytest.mark.parametrize(
    "text",
    [
        FIELDS + HEADER + BODY,
        HEADER + FORMAT + FIELDS + BODY,
        FORMAT + HEADER + BODY + FIELDS,
        HEADER + BODY.replace("parameter(0)\n", f"parameter(0) {FIELDS}"),
        FORMAT + FIELDS + "as in\nint main() {\n}\n" + HEADER + BODY,
        FORMAT + FIELDS + FIELDS + HEADER + BODY,
        FORMAT + FIELDS.replace("arg0", "Arg0").replace("hlofuzz t", "HLOFUZZ  T") + HEADER + BODY,
        "hlofuzz says: it fails\n// hlofuzz found this\nhlofuzz version 0.1\n" + FIELDS + HEADER + BODY,
    ],
)
def test_a_field_is_used_wherever_it_stands(text):
    case = parse_case(text, "f")
    assert (case.target, case.inputs.row(0)[0].tolist()) == ("xla", [3, 4])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("// hlofuzz taget: xla", "no field taget; did you mean target"),
        ("// hlofuzz arg_0: s32[2] {3, 4}", "did you mean arg0"),
        ("// hlofuzz colour: red", "no field colour; there are format"),
        ("// hlofuzz target xla", "write this line as"),
        ("// hlofuzz target = xla", "write this line as"),
        ("// hlofuz target: xla", "write this line as"),
        ("# hlofuzz target: xla", "write this line as"),
        ("hlofuzz target: xla", "write this line as"),
        ("// hlofuzz seed: 1\n// hlofuzz seed: 2", "given twice, as `1` and `2`"),
        ("// hlofuzz seed: -5", "0 or more"),
        ("// hlofuzz npz: sha256 0\n// hlofuzz arg0: s32[2] {3, 4}", "inputs twice"),
    ],
)
@pytest.mark.parametrize("layout", ["{line}\n{module}", "{module}{line}\n"])
def test_a_line_that_cannot_be_used_is_refused(line, message, layout):
    with pytest.raises(UserError, match=message):
        parse_case(FORMAT + layout.format(line=line, module=HEADER + BODY), "f")


def test_each_of_several_modules_has_its_own_fields():
    one_line = "ENTRY e { ROOT x = s32[2] parameter(0) }\n"
    text = (
        f"{HEADER}// hlofuzz seed: 1\n{one_line}"
        f"// hlofuzz arg0: s32[2] {{3, 4}}\n// hlofuzz seed: 2\n{HEADER}{BODY}"
        f"{HEADER}{BODY}// hlofuzz seed: 3\n"
    )
    cases = [parse_case(text, "f", number=k) for k in (1, 2, 3)]
    assert [(case.seed, case.inputs is not None) for case in cases] == [(1, False), (2, True), (3, False)]
