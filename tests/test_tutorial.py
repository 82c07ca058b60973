import re
import subprocess
import sys

from tests.support import ENVIRONMENT, ROOT, needs_xla

PAGE = (ROOT / "docs" / "tutorial.md").read_text()


def test_its_case_exists():
    assert (ROOT / re.search(r"fuzz add (\S+)", PAGE)[1]).is_file()


@needs_xla
def test_its_python_prints_agree(tmp_path):
    code = re.search(r"```python\n(.*?)```", PAGE, re.S)[1]
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=ENVIRONMENT, capture_output=True)
    verdict, resolution = done.stdout.split()
    assert verdict == b"agree" and 0 < float(resolution) < 1e-3
