"""The toy target of docs/adding-a-target.md, added to a copy of the source as that page says."""

import json
import re
import shutil
import subprocess

from tests.support import ENVIRONMENT, FUZZ, ROOT

PAGE = (ROOT / "docs" / "adding-a-target.md").read_text()


def add_toy(tree):
    for package in ("api", "compiler", "fuzzer", "migrations"):
        shutil.copytree(ROOT / package, tree / package)
    (tree / "fuzzer/targets/toy").mkdir()
    (tree / "fuzzer/targets/toy/__init__.py").touch()
    for name, code in re.findall(r'```python title="(fuzzer/targets/toy/\w+\.py)"\n(.*?)```', PAGE, re.S):
        (tree / name).write_text(code)
    registry, line = tree / "fuzzer/targets/registry.py", re.search(r' +"toy": .*\n', PAGE)[0]
    imported = "from fuzzer.targets.toy.target import ToyTarget\n"
    registry.write_text(re.sub(r"(?m)^KINDS.*\n", rf"{imported}\g<0>{line}", registry.read_text()))


def test_a_target_is_one_folder_and_one_line(tmp_path):
    add_toy(tree := tmp_path / "tree")

    def fuzz(*arguments, status=0):
        environment = {**ENVIRONMENT, "PYTHONPATH": str(tree)}
        done = subprocess.run(
            [*FUZZ, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    hunt = json.loads(fuzz("run", "--target=toy", "--programs=40", "--seed=1", "-j1", "--json", status=1))
    (finding,) = hunt["findings"]
    assert (finding["component"], finding["pass"]) == ("toy", "lower-minimum")
    assert finding["hits"] > 1 and finding["instructions"] <= 3
    fuzz("export", str(finding["id"]), "bug")
    assert "lower-minimum" in (tmp_path / "bug/passes.txt").read_text()
    assert " minimum(" in (tmp_path / "bug/case.hlo").read_text()
    fuzz("check", "bug/case.hlo", status=1)
    fuzz("check", "bug/case.hlo", "--set", "skipped=lower-minimum")
