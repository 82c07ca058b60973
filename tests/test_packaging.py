import re
import subprocess
import sys
import zipfile

from fuzzer.targets.registry import KINDS
from tests.support import ROOT


def test_the_wheel_holds_every_file_of_the_packages(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    sources = {
        str(path.relative_to(ROOT))
        for package in ("api", "compiler", "fuzzer", "migrations")
        for path in (ROOT / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert sources <= set(zipfile.ZipFile(wheel).namelist())


def test_the_docs_name_every_setting():
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "settings.md").read_text()))
    assert {name for kind in KINDS.values() for name in kind.settings_type.defaults()} <= documented
