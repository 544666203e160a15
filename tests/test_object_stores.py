"""Against moto's S3 server, which these tests start on the loopback address, with dummy keys."""

import gc
import gzip
import logging
import os
import socket
import sys
import threading
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pandas
import pytest
from commits import kill_at_each_change
from support import command
from test_joint_files import assert_whole, in_small_parts

import harpist
from harpist import File, Job, JobError, UserError
from harpist.io.results.output import Output
from harpist.io.storage import lease, remote, streams
from harpist.io.storage.objects import connection
from harpist.io.storage.schemes import storage_for

pytestmark = pytest.mark.slow

KEY, SECRET = "DUMMYKEYID0123", "dummy/secret+0123"


@pytest.fixture(scope="module", autouse=True)
def s3():
    """A client of the server. `s3.requests` has each request's method, path and range."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        import boto3
        from moto.server import DomainDispatcherApplication, create_backend_app
        from werkzeug.serving import make_server

        moto = DomainDispatcherApplication(create_backend_app)
        store = SimpleNamespace(requests=[], refuses=lambda method, path: None)

        def serve(request, respond):
            method, path = request["REQUEST_METHOD"], request["RAW_URI"]
            store.requests.append((method, path, request.get("HTTP_RANGE")))
            if not (code := store.refuses(method, path)):
                return moto(request, respond)
            request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
            respond({"AccessDenied": "403 No", "SlowDown": "503 Busy"}[code], [])
            body = f"<Error><Code>{code}</Code><Message>not for {KEY}</Message></Error>"
            return [body.encode()] * (method != "HEAD")

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = make_server("127.0.0.1", 0, serve, threaded=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        patch.setenv("AWS_ENDPOINT_URL", endpoint := f"http://127.0.0.1:{server.server_port}")
        store.client = client = boto3.client("s3", endpoint_url=endpoint)
        client.create_bucket(Bucket="data")
        store.put = lambda key, body: client.put_object(Bucket="data", Key=key, Body=body)
        store.get = lambda key: client.get_object(Bucket="data", Key=key)["Body"].read()
        store.keys = lambda prefix: [
            item["Key"].removeprefix(prefix)
            for item in client.list_objects_v2(Bucket="data", Prefix=prefix).get("Contents", [])
        ]
        yield store
        server.shutdown()


@pytest.fixture(autouse=True)
def impatient(s3, monkeypatch):
    monkeypatch.setattr(remote, "RETRY_SECONDS", 0.0)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr(s3, "refuses", s3.refuses)
    s3.requests.clear()


def test_workers_read_formats_and_write_a_result_whose_marker_comes_last(s3):
    frame = pandas.DataFrame({"x": np.arange(1000.0), "y": np.arange(1000) % 7})
    s3.put("in/", b"")  # The three ways in which tools mark a folder.
    s3.put("in", b"")
    s3.put("in/old_$folder$", b"")
    s3.put("in/a [1]+é#?.csv", frame.to_csv(index=False).encode())
    s3.put("in/b.parquet", frame.to_parquet())
    s3.put("in/deep/c.csv.gz", gzip.compress(frame.to_csv(index=False).encode()))
    s3.put("input-of-another.csv", b"x,y\n1,1\n")
    done = command("moments", "s3://data/in", "-n", 3, "-o", "s3://data/out/")
    written = [path for method, path, _ in s3.requests if method == "PUT" and ".lock" not in path]
    assert written[-1] == "/data/out/_SUCCESS"
    assert s3.keys("out") == ["/_SUCCESS", "/moments.csv", "/preview.value.json", "/result.json"]
    assert harpist.load("s3://data/out")["moments"]["sum"].tolist() == [3 * 499_500, 3 * 2997]
    assert "report.html" in command("report", "s3://data/out").stdout
    said = (
        done.stdout + done.stderr + (s3.get("out/result.json") + s3.get("out/report.html")).decode()
    )
    assert KEY not in said and SECRET not in said and "<html" in said
    assert harpist.run("moments", "S3://data/in/*.parq*", in_process=True).metrics["rows"] == 1000


def test_only_the_bytes_that_are_read_are_requested(s3):
    s3.put("ranged", content := os.urandom(3_000_000))
    with File.at("s3://data/ranged").open_raw() as stream:
        stream.seek(2_000_000)
        assert stream.read(100_000) == content[2_000_000:2_100_000]
        ranges = [span[6:].split("-") for method, _, span in s3.requests if method == "GET"]
        assert 100_000 <= sum(int(last) + 1 - int(first) for first, last in ranges) < 150_000
        s3.put("ranged", content[:1000])
        stream.seek(0)
        with pytest.raises(UserError, match="has changed"):
            stream.read(5000)


def test_listings_are_paged_fresh_and_agree_with_lookups(s3, monkeypatch):
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "4")
    storage, names = storage_for("s3://data"), [f"part-{n}" for n in range(10)]
    for name in names:
        s3.put(f"paged/{name}", name.encode())
    children = storage.children("s3://data/paged")
    assert sorted(children) == names
    assert sum("continuation-token" in path for _, path, _ in s3.requests) == 2
    found = storage.find("s3://data/paged/part-3")
    assert found == children["part-3"] and found.revision == children["part-3"].revision != ""
    s3.put("paged/late", b"1")
    s3.put("paged/part-3", b"PART-3")
    assert "late" in storage.names("s3://data/paged")
    assert storage.find("s3://data/paged/part-3").revision != found.revision
    s3.put("paged//hidden", b"1")
    with pytest.raises(OSError, match="//"):
        storage.names("s3://data/paged")


def test_removing_takes_a_name_literally(s3):
    for key in ("rm/a*/", "rm/a*/x/y", "rm/a*b", "rm/ab/z"):
        s3.put(key, b"")
    storage_for("s3://data").remove("s3://data/rm/a*")
    assert s3.keys("rm/") == ["a*b", "ab/z"]


def test_an_object_appears_only_if_its_writing_ends_well(s3, monkeypatch):
    monkeypatch.setattr("harpist.io.storage.objects.storage.PART_BYTES", 5 << 20)
    storage, large = storage_for("s3://data"), os.urandom(6 << 20)
    for content in (b"small", large):
        with pytest.raises(ZeroDivisionError), storage.create("s3://data/w/raised") as stream:
            stream.write(content)
            raise ZeroDivisionError
        storage.create("s3://data/w/dropped").write(content)
    s3.refuses = lambda method, path: "partNumber=1" in path and "AccessDenied"
    with storage.create("s3://data/w/refused") as stream, pytest.raises(PermissionError):
        stream.write(large)
    s3.refuses = lambda method, path: None
    del stream
    gc.collect()
    assert s3.keys("w/") == [] and "Uploads" not in s3.client.list_multipart_uploads(Bucket="data")
    with storage.create("s3://data/w/whole") as stream:
        stream.write(large)
    assert s3.get("w/whole") == large


def numbers(job: Job, *, first: int = 0, fails: bool = False):
    return {f"from_{first}": np.arange(first, 9), "last": object() if fails else 1}


def test_overwrite_keeps_the_old_result_until_the_new_one_is_written(s3):
    def write(**options):
        return harpist.run(numbers, output="s3://data/over", in_process=True, **options)

    write()
    with pytest.raises(UserError, match="pass --overwrite"):
        write(first=1)
    with pytest.raises(JobError, match="cannot be written"):
        write(first=1, fails=True, overwrite=True)
    assert s3.keys("over/") == ["_SUCCESS", "from_0.npy", "result.json"]
    s3.refuses = lambda *asked: asked == ("PUT", "/data/over/from_1.npy") and "AccessDenied"
    with pytest.raises(UserError, match="access is denied"):
        write(first=1, overwrite=True)
    assert harpist.load("s3://data/over")["from_1"][0] == 1
    s3.refuses = lambda *asked: None
    assert write(first=2, overwrite=True)["from_2"][0] == 2
    assert s3.keys("over/") == ["_SUCCESS", "from_2.npy", "result.json"]
    s3.put("over/mine.txt", b"x")
    with pytest.raises(UserError, match=r"also holds mine\.txt"):
        write(overwrite=True)


def test_a_kill_at_each_copy_and_delete_of_a_commit_leaves_a_whole_result():
    files = connection.place_at("s3://data").connection.files
    changes = [(files, "cp_file"), (files, "rm_file"), (streams._Upload, "close")]
    kill_at_each_change("s3://data/killed", changes, ["reader", "job", "guest"])


def test_rights_below_two_folders_are_enough(s3):
    def refuses(method, path):
        listed = parse_qs(urlsplit(path).query).get("prefix")
        key = listed[0] if listed else path.removeprefix("/data/")
        return not key.startswith(("mine/in/", "mine/out/")) and "AccessDenied"

    s3.put("mine/in/t.csv", b"a\n1\n")
    s3.refuses = refuses
    for named in ("s3://data/mine/in", "s3://data/mine/in/*.csv"):
        options = {"output": "s3://data/mine/out", "overwrite": True, "in_process": True}
        assert harpist.run("moments", named, **options)["rows"] == 1


def test_an_object_is_deleted_only_once_a_late_copy_is_whole(s3, monkeypatch):
    files = connection.place_at("s3://data").connection.files
    real = files.cp_file

    def as_azure_does(old, new):
        files.pipe_file(new, b"")
        threading.Timer(0.3, real, (old, new)).start()

    monkeypatch.setattr(files, "cp_file", as_azure_does)
    s3.put("late/old", b"content")
    storage_for("s3://data").rename("s3://data/late/old", "s3://data/late/new")
    assert s3.keys("late/") == ["new"] and s3.get("late/new") == b"content"


def test_all_parts_but_the_last_have_one_size_as_r2_demands(s3, monkeypatch):
    monkeypatch.setattr("harpist.io.storage.objects.storage.PART_BYTES", 5 << 20)
    with storage_for("s3://data").create("s3://data/parts") as stream:
        for megabytes in (3, 4, 5):
            stream.write(bytes(megabytes << 20))
    parts = (s3.client.head_object(Bucket="data", Key="parts", PartNumber=n) for n in (1, 2, 3))
    assert [part["ContentLength"] >> 20 for part in parts] == [5, 5, 2]


COUNTER = """
def counter(job, *, steps: int = 4):
    state = job.state(total=0)
    for step in job.steps(steps):
        state.total += step + 1
    return vars(state)
"""


def test_a_killed_job_resumes_from_a_checkpoint_whose_manifest_came_last(s3, tmp_path):
    (tmp_path / "p.py").write_text(COUNTER)
    counter = f"{tmp_path}/p.py:counter"
    words = "run", counter, "-o", "s3://data/count", "--checkpoint-every", 1, "-n", 2
    command(*words, env=os.environ | {"HARPIST_FAULT": "kill-writing"}, status=75)
    first = [path for method, path, _ in s3.requests if method == "PUT" and "step-1/" in path]
    assert first[-1].endswith("/checkpoint.json")
    left = s3.keys("count.checkpoints/loop-1-")
    assert "step-1/checkpoint.json" in left and "step-2/worker-1.npz" not in left
    result = harpist.run(counter, output="s3://data/count", resume=True, in_process=True)
    assert result["total"] == 10 and "step 1" in " ".join(result.notes)
    assert s3.keys("count.checkpoints") == []
    longer = harpist.run(counter, output="s3://data/count", resume=True, steps=5, in_process=True)
    assert longer["total"] == 15


def test_the_lock_keeps_out_a_second_job_and_outlasts_no_holder(s3, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.1)
    first, second = (Output("s3://data/locked", False) for _ in range(2))
    with first.exclusively():
        [name] = s3.keys("locked/")
        with pytest.raises(JobError, match="another job is writing"), second.exclusively():
            pass
    assert s3.keys("locked/") == []
    s3.put(f"locked/{name}", b"another-host 1 0")
    monkeypatch.setattr(lease, "STALE_SECONDS", 0.1)
    with second.exclusively():
        assert s3.get(f"locked/{name}").startswith(os.uname().nodename.encode())


@pytest.mark.parametrize(
    ("path", "output", "message"),
    [
        ("s3://absent/t.csv", None, "the bucket absent does not exist"),
        ("s3://data/e/tabel.csv", None, "does not exist. Did you mean table.csv"),
        ("s3://data/e/table.csv", "s3://absent/out", "the bucket absent does not exist"),
        ("s3://data/e/table.csv", "s3://absent", "the bucket absent does not exist"),
        ("s3://data/e/table.csv", "s3://data/", "is a bucket; name a folder"),
        ("s3://data/e/denied.csv", None, "access is denied .* AWS_ACCESS_KEY_ID"),
        ("s3://data/e/table.csv", "s3://data/e/denied", "cannot write .* access is denied"),
        (f"s3://{KEY}:{SECRET}@data/e/table.csv", None, "no key"),
        (f"s3://data/e/table.csv?X-Amz-Credential={KEY}", None, "no key"),
        ("s3://data/e/table.csv", f"s3://{KEY}@data/out", "no key"),
        ("s3:///table.csv", None, "one bucket's name"),
        ("ftp://127.0.0.1/table.csv", None, "ftp:// is not supported.* s3://"),
    ],
)
def test_refusals_name_their_cause_and_no_key(s3, path, output, message):
    s3.put("e/table.csv", b"a\n1\n")
    s3.refuses = lambda method, path: "denied" in path and "AccessDenied"
    with pytest.raises(UserError, match=message) as caught:
        harpist.run("moments", path, output=output, in_process=True)
    assert KEY not in str(caught.value) and SECRET not in str(caught.value)


def test_doctor_tries_a_bucket(s3):
    s3.put("doctor/t.csv", b"a\n")
    assert "read 1 byte of s3://data/doctor/t.csv" in command("doctor", "s3://data/doctor").stdout


def test_missing_credentials_and_packages_are_named(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(UserError, match=r"Unable to locate credentials.*AWS_PROFILE"):
        File.at("s3://data/t.csv")
    monkeypatch.setenv("AWS_PROFILE", "unused")  # So that no earlier connection is used.
    for scheme, package, wanted in [
        ("s3", "s3fs", r"'\.\[s3\]'"),
        ("gs", "gcsfs", "gcsfs"),
        ("az", "adlfs", "adlfs"),
    ]:
        monkeypatch.setitem(sys.modules, package, None)
        with pytest.raises(UserError, match=f"pip install {wanted}"):
            File.at(f"{scheme}://data/t.csv")


def test_a_busy_store_is_asked_again_and_an_unreachable_one_is_worth_retrying(s3, monkeypatch):
    s3.put("busy", b"abc")
    s3.refuses = lambda method, path: len(s3.requests) < 4 and "SlowDown"
    with monkeypatch.context() as patch:
        patch.setattr(remote, "RETRY_SECONDS", 30.0)
        assert File.at("s3://data/busy").size == 3
    monkeypatch.setattr(connection, "TIMEOUTS", (0.3, 0.3))
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as silent:
        closed.bind(("127.0.0.1", 0))
        for server, cause in ((closed, "Could not connect"), (silent, "timeout")):
            monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.getsockname()[1]}")
            with pytest.raises(JobError, match=f"unreachable.*{cause}") as caught:
                harpist.run("moments", "s3://data/busy", in_process=True)
            assert caught.value.status == 75


@pytest.mark.parametrize("is_refused", [False, True])
def test_the_store_joins_the_workers_parts_or_else_the_master_does(s3, monkeypatch, is_refused):
    if not is_refused:  # Else the parts are too small for it.
        monkeypatch.setattr("moto.s3.models.S3_UPLOAD_PART_MIN_SIZE", 1000)
    url = f"s3://data/joint-{is_refused}"
    result = harpist.run(in_small_parts, workers=2, output=url)
    parts = {method for method, path, _ in s3.requests if "/.sparse.npz." in path}
    assert "PUT" in parts and ("GET" in parts) == is_refused
    assert len(s3.keys(f"joint-{is_refused}")) == 5
    assert_whole(result, 300)
