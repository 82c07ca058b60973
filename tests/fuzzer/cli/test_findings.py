"""`add`, and `export` of a file."""

import pytest

from fuzzer.targets.registry import open_target
from fuzzer.triage.catalogue import case_path
from tests.support import EXAMPLE, NEWEST_JAX_PYTHON, fuzz, needs_xla

FINE = "ENTRY e {\n x = s32[4] parameter(0)\n y = s32[4] not(x)\n}"


def test_add_files_what_fails_and_goes_on_after_a_bad_file(tmp_path):
    (tmp_path / "bad.hlo").write_text("not HLO")
    (tmp_path / "fine.hlo").write_text(FINE.replace("not", "negate"))
    files = "bad.hlo", EXAMPLE, EXAMPLE
    added = fuzz("add", *files, "--json", cwd=tmp_path, status=2).records
    assert [(r["finding"], r["new"]) for r in added] == [(None, False), (1, True), (1, False)]
    assert "nothing was filed" in fuzz("add", "fine.hlo", "--opt=0", cwd=tmp_path).stdout
    (listed,) = fuzz("list", "--json", cwd=tmp_path).records
    assert (listed["hits"], listed["known"]) == (2, None) and "slp-vectorizer" in listed["title"]


def test_a_case_that_passes_is_not_exported(tmp_path):
    (tmp_path / "fine.hlo").write_text(FINE)
    assert "does not fail" in fuzz("export", "fine.hlo", "out", "--opt=0", cwd=tmp_path, status=1).stderr
    assert "for a FILE" in fuzz("export", "1", "out", "--opt=0", cwd=tmp_path, status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["fine.hlo"]


@needs_xla
def test_a_file_is_exported_with_no_database_and_its_reproducer_is_tested(tmp_path):
    if open_target("xla").version != "0.10.2":
        pytest.skip("the bug is in jaxlib 0.10.2")
    newest = ["--target=xla", f"--target=xla:{NEWEST_JAX_PYTHON}"] if NEWEST_JAX_PYTHON else []
    (done,) = fuzz("export", case_path("max_of_clamp"), "out", *newest, "--json", cwd=tmp_path).records
    assert [path.name for path in tmp_path.iterdir()] == ["out"] and done["known"] == "max_of_clamp"
    assert [(r["verdict"], r["reproducer"]) for r in done["releases"]] == [
        ("wrong-result", 1),
        *[("agree", 0)] * bool(newest),
    ]
    report = (tmp_path / "out/report.md").read_text()
    assert report.partition("\n")[0].endswith("0.10.2: clamp, minimum or maximum")
    marks = "`max_of_clamp`", "Before algsimp", "After algsimp", "| 0.10.2 | wrong-result | shows the bug |"
    places = [report.index(mark) for mark in (*marks, "Default flags suffice", "- Settings:")]
    assert places == sorted(places)
