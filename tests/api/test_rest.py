import io
import zipfile

import numpy as np
import pytest

from fuzzer.case import arrays
from fuzzer.case.case import from_file, parse_case
from fuzzer.case.stablehlo import from_export, original_of
from fuzzer.store.jobs import JobFilter
from fuzzer.store.models import Kind
from fuzzer.store.store import diagnosis_of
from fuzzer.triage.retest import FindingTask
from fuzzer.triage.study import study
from tests.fuzzer.store.fixtures import PLANTED, examined, file, reduced
from tests.support import EXAMPLE, ROOT, needs_xla

API = "/api/v1"
SMALL = "HloModule m\nENTRY main {\n  ROOT x = s8[2] parameter(0)\n}\n"


def claim(store, kind):
    return store.claim(store.enrol("serve", [], 0).id, JobFilter([kind], [PLANTED, "llvm"]), kind)


def queued_case(store):
    return from_file(store.uploaded_case(claim(store, Kind.UPLOAD)))


def test_next_leads_through_a_filtered_list(client, store):
    assert client.get(f"{API}/findings").json() == {"items": [], "next": None}
    for name in ("gvn", "licm", "newgvn", "gvn-hoist"):
        file(store, name)
    found, link = [], f"{API}/findings?q=gvn&sort=-id&limit=2"
    while link:
        page = client.get(link).json()
        found, link = found + [item["pass"] for item in page["items"]], page["next"]
    assert found == ["gvn-hoist", "newgvn", "gvn"]


def test_triage_leaves_a_history(client, store):
    file(store, "a")
    file(store, "b")
    change = {"status": "reported", "upstream": "https://bugs.example/1"}
    assert client.patch(f"{API}/findings/1", json=change).json().items() >= change.items()
    assert client.post(f"{API}/findings/1/notes", json={"text": "Filed."}).status_code == 201
    assert client.post(f"{API}/findings/2/merge", json={"into": 1}).json()["merged_into"] == 1
    assert client.post(f"{API}/findings/1/merge", json={"into": 2}).status_code == 409
    assert client.post(f"{API}/findings/2/unmerge").json()["status"] == "new"
    history = client.get(f"{API}/findings/1/history").json()["items"]
    assert [event["kind"] for event in history] == "found status upstream note absorbed released".split()
    assert client.post(f"{API}/retest").json() == {"queued": 2}
    assert client.get(f"{API}/statistics").json()["findings"]["reported"] == 1


def test_bad_requests_are_explained(client, store):
    file(store)
    for path in (
        "findings/2",
        f"findings/{10**30}",
        "findings/1/artifacts/nothing",
        "jobs/-1",
        "campaigns/1",
    ):
        assert client.get(f"{API}/{path}").status_code == 404
    for query in ("q=%00", "sort=spec", "after=x", "limit=1001", "status=gone"):
        answer = client.get(f"{API}/findings?{query}")
        assert (answer.status_code, answer.json()["detail"].startswith(query.split("=")[0])) == (422, True)
    for sort in ("id", "hits", "last_seen"):
        assert client.get(f"{API}/findings?sort={sort}&after={'9' * 17}-1").json()["items"] == []
    broken = {"content": b"--x\r\nno header", "headers": {"Content-Type": "multipart/form-data; boundary=x"}}
    assert client.post(f"{API}/jobs", **broken).status_code in (400, 422)
    for body in ({"upstream": "javascript:alert(1)"}, {"status": "gone"}, {"id": 2}):
        assert client.patch(f"{API}/findings/1", json=body).status_code == 422


def test_a_finding_gives_its_case_its_reproducer_and_its_traces(client_with, sqlite_store):
    client, store = client_with(), sqlite_store
    file(store)
    assert client.get(f"{API}/findings/1/case.hlo").text == reduced().diagnosis.case.text
    assert client.get(f"{API}/findings/1/cases/1").text == reduced().diagnosis.case.text
    assert client.get(f"{API}/findings/1/traces").status_code == 404
    store.finish_study(
        claim(store, Kind.STUDY).id, study(FindingTask(PLANTED, diagnosis_of(store.finding(1))))
    )
    detail = client.get(f"{API}/findings/1").json()
    assert sum(cell["wrong"] for row in detail["grid"]["rows"] for cell in row) == detail["grid"]["wrong"] > 0
    assert {verdict for _, verdict in detail["study"]["settings"]} == {"agree", "wrong-result"}
    traces, everything = (
        zipfile.ZipFile(io.BytesIO(client.get(f"{API}/findings/1/{name}").content))
        for name in ("traces", "artifacts.zip")
    )
    assert "compilation.trace.pb" in traces.namelist()
    assert sorted(everything.namelist()) == sorted(detail["artifacts"])
    assert everything.getinfo("run.sh").external_attr >> 16 & 0o111


def test_an_upload_is_a_job_that_ends_in_a_finding(client, store):
    quoted = "".join(f"> {line}\r\n" for line in ["```", *EXAMPLE.read_text().splitlines(), "```"])
    link = client.post(f"{API}/jobs", files={"case": ("../a.hlo", quoted)}).headers["Location"]
    job = claim(store, Kind.UPLOAD)
    assert job.spec == PLANTED
    sent = from_file(store.uploaded_case(job))
    store.finish_upload(job.id, examined())
    assert client.get(link).json().items() >= {"state": "done", "finding_id": 1}.items()
    smaller = parse_case(client.get(f"{link}/case.hlo").text, "reduced").module
    assert smaller.instruction_count < sent.module.instruction_count


def test_an_upload_may_bring_its_inputs(client_with, sqlite_store):
    npz = arrays.to_npz({"arg0": np.array([3, -4], np.int8)})
    client_with().post(f"{API}/jobs", data={"case": SMALL}, files={"inputs": npz}).raise_for_status()
    assert queued_case(sqlite_store).inputs.row(0)[0].tolist() == [3, -4]


def test_an_upload_may_be_as_large_as_a_real_model(client, store):
    weights = np.arange(1 << 22, dtype=np.float32)
    chain = "".join(f"v{k + 1} = f32[] negate(v{k})\n" for k in range(6000))
    text = f"// {'.' * (1 << 20)}\nENTRY main {{\nw = f32[{weights.size}] parameter(0)\nv0 = f32[] constant(1)\n{chain}}}"
    npz = arrays.to_npz({"arg0": weights})
    link = client.post(f"{API}/jobs", data={"case": text}, files={"inputs": ("w.npz", npz)}).headers[
        "Location"
    ]
    assert np.array_equal(queued_case(store).inputs.row(0)[0], weights)
    sent = client.get(link).json()["sent"]
    assert (sent["inputs"]["name"], sent["inputs"]["size"], sent["instructions"]) == ("w.npz", len(npz), 6002)


@needs_xla
def test_an_upload_may_be_stablehlo_in_any_form(client_with, sqlite_store):
    export = (ROOT / "tests/fuzzer/case/forms/triple_plus_one.export").read_bytes()
    text = (ROOT / "tests/fuzzer/targets/xla/real/stablehlo_jit_text.mlir").read_bytes()
    for data in (export, from_export(export, "export").data, text):
        client_with().post(f"{API}/jobs", files={"case": data}).raise_for_status()
        assert "stablehlo." in original_of(queued_case(sqlite_store).module)


def test_an_empty_file_of_inputs_is_refused(client_with):
    answer = client_with().post(f"{API}/jobs", data={"case": SMALL}, files={"inputs": ("a.npz", b"")})
    assert answer.status_code == 422 and "is empty" in answer.text


def test_damaged_inputs_are_the_uploader_s_error(client_with):
    npz = arrays.to_npz({"arg0": np.array([3, -4], np.int8)}).replace(b"(2,), }", b"(2,    ")
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("arg0.npy", npz[npz.index(b"\x93NUMPY") : npz.index(b"PK\1\2")])
    answer = client_with().post(f"{API}/jobs", data={"case": SMALL}, files={"inputs": buffer.getvalue()})
    assert answer.status_code == 422 and "cannot read the inputs" in answer.text


@pytest.mark.parametrize(
    ("comment", "case", "target", "status", "message"),
    [
        ("", SMALL, "llvm:/usr", 422, "must be one of"),
        ("", SMALL, "xla:python3", 422, "must be one of"),
        ("", SMALL, "planted:../x", 422, "must be one of"),
        ("target: xla:/bin/true", SMALL, "", 422, "names its target by kind"),
        ('settings: {"flags": ["-load=x.so"]}', SMALL, "", 422, "not a listed flag"),
        ('settings: {"passes": "print<x>"}', SMALL, "", 422, "unlisted passes"),
        ("", SMALL.replace("[2]", "[999999999]"), "", 413, "512 MiB"),
        ("", SMALL.replace("parameter(0)", "negate(y)"), "", 422, "case:3:"),
        ("", "hello", "", 422, "case"),
    ],
)
def test_an_upload_is_only_data(client_with, sqlite_store, comment, case, target, status, message):
    text = f"// hlofuzz format: 1\n// hlofuzz {comment}\n{case}" if comment else case
    answer = client_with().post(f"{API}/jobs", data={"case": text, "target": target})
    assert answer.status_code == status and message in answer.json()["detail"]
    assert not sqlite_store.jobs()
