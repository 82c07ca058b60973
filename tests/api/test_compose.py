"""No Docker engine is needed: the file is validated, and its commands run as plain processes."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest

from benchmarks.service_rig import ROOT, eventually, free_port, running
from compiler.toolchain.installs import NEWEST

COMPOSE = os.environ.get("FUZZ_TEST_COMPOSE", "").split()
TOKEN = "a-token-for-this-test"
pytestmark = pytest.mark.skipif(not COMPOSE, reason="FUZZ_TEST_COMPOSE does not name a docker compose")


def configuration(**secrets):
    environment = {
        **os.environ,
        "POSTGRES_PASSWORD": "",
        "FUZZ_TOKEN": "",
        "FUZZ_WEBHOOK": "",
        "FUZZ_TARGETS": "",
        **secrets,
    }
    command = [*COMPOSE, "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def test_there_is_no_default_secret_and_no_root():
    assert "POSTGRES_PASSWORD" in configuration(FUZZ_TOKEN=TOKEN).stderr
    assert "FUZZ_TOKEN" in configuration(POSTGRES_PASSWORD="p").stderr
    services = json.loads(configuration(POSTGRES_PASSWORD="p", FUZZ_TOKEN=TOKEN).stdout)["services"]
    assert [port["host_ip"] for each in services.values() for port in each.get("ports", ())] == ["127.0.0.1"]
    assert all(each["healthcheck"]["test"] for each in services.values())
    assert services["db"]["volumes"][0]["type"] == "volume"
    assert re.findall(r"(?m)^USER (.*)", (ROOT / "Dockerfile").read_text()) == ["hlofuzz"]


def test_the_daemon_hunts_the_newest_llvm_which_the_image_has():
    services = json.loads(configuration(POSTGRES_PASSWORD="p", FUZZ_TOKEN=TOKEN).stdout)["services"]
    assert {f"llvm:{NEWEST}", "xla"} <= set(services["daemon"]["command"])
    assert f"libllvm{NEWEST}" in (ROOT / "Dockerfile").read_text()


def test_its_commands_make_a_working_service(postgres):
    postgres.new_database("hlofuzz")
    config = configuration(
        POSTGRES_PASSWORD=postgres.password, FUZZ_TOKEN=TOKEN, FUZZ_TARGETS="--target llvm"
    )
    services, ports = json.loads(config.stdout)["services"], {"api": free_port(), "daemon": free_port()}

    def local(words, name):
        return [word.replace("8000", str(ports[name])).replace("0.0.0.0", "127.0.0.1") for word in words]

    def is_healthy(name):
        check = local(services[name]["healthcheck"]["test"][2:], name)
        return subprocess.run([sys.executable, *check], capture_output=True).returncode == 0

    def campaigns():
        address = f"http://127.0.0.1:{ports['api']}/api/v1/campaigns"
        return httpx.get(address, headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False).json()[
            "items"
        ]

    with ExitStack() as stack:
        for name in ports:
            environment = {
                **services[name]["environment"],
                "PGHOST": "127.0.0.1",
                "PGPORT": str(postgres.port),
            }
            stack.enter_context(
                running("fuzzer", *local(services[name]["command"], name), "-j1", env=environment)
            )
        eventually(lambda: all(map(is_healthy, ports)))
        eventually(lambda: any(campaign["checks"] for campaign in campaigns()))
        assert sorted(each["command"] for each in campaigns() if each["alive"]) == ["daemon", "serve"]
