import importlib.util
import subprocess

import pytest

from benchmarks.service_rig import running, serving
from tests.fuzzer.store.fixtures import file


@pytest.mark.skipif(not importlib.util.find_spec("schemathesis"), reason="needs hlofuzz[browser-test]")
def test_schemathesis_finds_no_server_error(url, store, tmp_path):
    for name in "abc":
        file(store, name)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = "--checks", checks, "--phases", "fuzzing", "--max-examples", 6, "--generation-deterministic"
    with serving(url) as address:
        words = "run", f"{address}/openapi.json", *options
        with running("schemathesis.cli", *words, cwd=tmp_path, stdout=subprocess.PIPE) as process:
            output = process.communicate(timeout=600)[0]
    assert process.returncode == 0 and "generated" in output, output
