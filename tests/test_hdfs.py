"""Against a real HDFS, which these tests start: every plugin, faults and the client's traps."""

import gzip
import http.server
import json
import os
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import hdfs
import numpy as np
import pandas
import pytest
import requests
from commits import drafted, kill_at_each_change, version
from support import BIN, ROOT, command, public, refusal, run
from test_joint_files import assert_whole, in_small_parts

import harpist
from harpist import Chunks, Dense, Job, JobError, UserError
from harpist.io.storage import lease, remote
from harpist.io.storage.file import File
from harpist.io.storage.hdfs import address, connection
from harpist.io.storage.hdfs.storage import HdfsStorage
from harpist.io.storage.schemes import storage_for
from harpist.runtime.plugins.samples import resolve_sample

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def unanswered():
    """A command that waits out the real timeouts on a silent NameNode, while other tests run."""
    with socket.create_server(("127.0.0.1", 0)) as silent, ThreadPoolExecutor() as pool:
        host = f"127.0.0.1:{silent.getsockname()[1]}"
        yield host, pool.submit(command, "moments", f"webhdfs://{host}/t", status=75, timeout=60)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, unanswered):
    if not (shutil.which("javac") and shutil.which("mvn")):
        (pytest.fail if os.getenv("CI") else pytest.skip)("a real HDFS needs a JDK and Maven")
    home, script = tmp_path_factory.mktemp("hdfs"), ROOT / "scripts/local-hdfs.sh"
    try:
        url = run(script, "start", home, timeout=500).stdout.strip()
        _, standby, rpc = (home / "urls").read_text().split()
        web = url.replace("webhdfs", "http")
        client = hdfs.InsecureClient(web, timeout=60)
        yield SimpleNamespace(url=url, web=web, standby=standby, rpc=rpc, client=client, home=home)
    finally:
        run(script, "stop", home)


@pytest.fixture(autouse=True)
def fresh_connections():
    """A connection remembers which nodes an earlier test made fail."""
    connection._connected.cache_clear()


@pytest.fixture
def impatient(monkeypatch):
    """For requests that no retry can mend."""
    monkeypatch.setattr(remote, "RETRY_SECONDS", 0.2)


def assert_same(found, expected):
    assert list(found) == list(expected) and found.metrics == expected.metrics
    for name in found:
        a, b = found[name], expected[name]
        if isinstance(a, harpist.Frame):
            pandas.testing.assert_frame_equal(a.to_pandas(), b.to_pandas(), check_exact=True)
        else:
            np.testing.assert_equal(*(m.toarray() if hasattr(m, "nnz") else m for m in (a, b)))


def test_the_batch_gives_what_local_disk_gives_and_reruns_only_what_changed(cluster, tmp_path):
    for kind in ("text", "table", "ratings", "labelled"):
        (folder := tmp_path / "day" / kind / "dt=2026-01-31").mkdir(parents=True)
        for file in Path(resolve_sample(f"sample:{kind}")).iterdir():
            pandas.read_csv(file, nrows=300).to_csv(folder / file.name, index=False)
    cluster.client.upload("/day", str(tmp_path / "day"))

    def batch(root, *flags, under=()):
        variables = "--set", "date=2026-01-31", "--set", f"root={root}"
        words = "run", ROOT / "configs/hdfs-batch.toml", *variables, "-n", 2, *flags
        return run(*under, BIN / "harpist", *words, timeout=400)

    there = "hdfs:///day", "--hdfs-url", cluster.web
    assert batch(*there, "--dry-run").stdout.count("would run") == 7
    assert not cluster.client.status("/day/results", strict=False)
    assert f"HDFS is at {cluster.web}, by --hdfs-url." in batch(*there).stderr
    batch(tmp_path / "day", under=(BIN / "mpiexec", "-n", 2))  # One launch for all its jobs.
    local, on_hdfs = (f"{root}/day/results/dt=2026-01-31" for root in (tmp_path, cluster.url))
    names = os.listdir(local)
    assert len(names) == 7
    for name in names:
        assert_same(harpist.load(f"{on_hdfs}/{name}"), harpist.load(f"{local}/{name}"))
    for plugin, model, kind in (
        ("lda-infer", "topics", "text"),
        ("mf-predict", "ratings-model", "ratings"),
        ("linear-predict", "linear-model", "labelled"),
    ):
        found, expected = (
            harpist.run(
                plugin,
                f"{root}/{model}",
                f"{root}/../../{kind}",
                output=f"{root}/{plugin}",
                output_format="parquet",
                in_process=True,
            )
            for root in (on_hdfs, local)
        )
        assert_same(found, expected)

    assert batch(*there).stderr.count("is skipped") == 7
    cluster.client.write("/day/ratings/dt=2026-01-31/late.csv", "user,item,rating\nnew,film1,5\n")
    said = batch(*there, "--dry-run").stdout
    assert said.count("is skipped") == 5 and "late.csv changed" in said


def test_formats_globs_and_side_files_are_read_in_place(cluster, standing):
    frame = pandas.read_csv(public("tables/penguins.csv"))
    files = {
        "a.parquet": frame.to_parquet(),
        "b.orc": frame.to_orc(),
        "c.gz": gzip.compress(frame.to_csv(index=False).encode()),
        "d": b"",
    }
    for name, content in {**files, "e.csv._COPYING_": b"junk"}.items():
        cluster.client.write(f"/formats/{name}", content or iter(()))
    result = standing.run("moments", f"{cluster.url}/form*s/*", workers=3)
    assert result["moments"]["sum"] == pytest.approx(3 * frame.sum(numeric_only=True).to_numpy())
    assert any("still being copied" in note for note in result.notes)
    with pytest.raises(UserError, match="has no _SUCCESS"):
        harpist.run("moments", f"{cluster.url}/formats", require_success=True)
    for name, text in {
        "docs/a": "red fish",
        "docs/sub/b": "blue fish",
        "words": "fish\nred",
    }.items():
        cluster.client.write(f"/side/{name}", text)
    side = f"{cluster.url}/side"
    corpus = standing.run("corpus", f"{side}/docs", vocabulary=f"{side}/words", workers=3)
    assert corpus["documents"]["id"].tolist() == ["a", "sub/b"]
    assert corpus["counts"].toarray().tolist() == [[1, 1], [1, 0]]


def test_addresses_come_from_hadoops_and_hdfsclis_settings_with_failover(
    cluster, tmp_path, impatient
):
    cluster.client.write("/address/t.csv", "a\n1\n2\n")
    nodes = {"one": cluster.standby, "two": cluster.url}  # The standby is asked first.
    settings = {
        "fs.defaultFS": "hdfs://prod",
        "dfs.nameservices": "prod",
        "dfs.ha.namenodes.prod": "one,two",
    }
    for node, url in nodes.items():
        settings[f"dfs.namenode.rpc-address.prod.{node}"] = "127.0.0.1:8020"
        settings[f"dfs.namenode.http-address.prod.{node}"] = "0.0.0.0:" + url.rpartition(":")[2]
    entries = "".join(
        f"<property><name>{k}</name><value>{v}</value></property>" for k, v in settings.items()
    )
    (tmp_path / "hdfs-site.xml").write_text(f"<configuration>{entries}</configuration>")
    (tmp_path / "cli").write_text(
        f"[global]\ndefault.alias = dev\n[dev.alias]\nurl = {cluster.web}\n"
    )
    for variable, value, urls in (
        ("HADOOP_CONF_DIR", tmp_path, ["hdfs://", "hdfs://prod"]),
        ("HDFSCLI_CONFIG", tmp_path / "cli", ["hdfs://", cluster.rpc]),
    ):
        for url in urls:
            shown = command(
                "doctor", f"{url}/address", env=os.environ | {variable: str(value)}
            ).stdout
            assert (
                f"by {value if 'CLI' in variable else variable}." in shown
                and "read 1 byte" in shown
            )
    cluster.client.makedirs("/empty")
    assert "wrote one" in command("doctor", f"{cluster.url}/empty").stdout
    with pytest.raises(JobError, match=r"no NameNode among .* is active"):
        File.at(f"{cluster.standby}/address/t.csv")


def test_faults_end_soon_and_name_their_likely_cause(cluster, unanswered, impatient):
    cluster.client.write("/private/t.csv", "a\n1\n", permission="600")
    cluster.client.write("/locked/inner/t.csv", "a\n1\n")
    cluster.client.set_permission("/locked", "700")
    guest = {"env": os.environ | {"HADOOP_USER_NAME": "guest"}}
    for path in ("/private/t.csv", "/locked/inner/t.csv"):
        said = refusal("moments", cluster.url + path, **guest)
        assert (
            path in said and "Permission denied: user=guest" in said and "HADOOP_USER_NAME" in said
        )
    assert "cannot write the output" in refusal(
        "moments", "sample:table", "-o", f"{cluster.url}/private/out", **guest
    )
    assert "RPC port" in refusal("moments", f"web{cluster.rpc}/private")
    assert "Did you mean private" in refusal("moments", f"{cluster.url}/privte")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(JobError, match=r"NameNode at http://127.0.0.1:\d+ refuses connections"):
            File.at(f"webhdfs://127.0.0.1:{closed.getsockname()[1]}/t")
    host, waiting = unanswered
    assert f"{host} does not answer in time" in waiting.result().stderr


def test_a_delegation_token_is_used_and_never_shown(cluster, tmp_path):
    cluster.client.write("/token/t.csv", "a\n1\n")
    asked = {"op": "GETDELEGATIONTOKEN", "user.name": cluster.client.status("/")["owner"]}
    token = requests.get(f"{cluster.web}/webhdfs/v1/", asked, timeout=60).json()["Token"][
        "urlString"
    ]
    done = command(
        "moments",
        f"{cluster.url}/token",
        "-o",
        tmp_path,
        env=os.environ | {"HARPIST_HDFS_TOKEN": token},
    )
    assert token not in done.stderr + (tmp_path / "result.json").read_text()
    assert token not in refusal("moments", f"{cluster.url}/token?delegation={token}")


def in_parts(content):
    return (content[start : start + 300_000] for start in range(0, len(content), 300_000))


def test_the_clients_traps(cluster, monkeypatch):
    storage, root = storage_for(cluster.url), f"{cluster.url}/traps"
    monkeypatch.setattr("harpist.io.storage.hdfs.storage.WRITTEN_BYTES", 700_000)
    content, odd = os.urandom(2_000_000), f"{root}/#LATEST/a b%20?+é;&"
    with storage.create(odd) as stream:
        stream.writelines(in_parts(content))
    with storage.open(odd) as stream:
        assert stream.read() == content and stream.read() == b""
        assert stream.seek(3_000_000) and stream.read(5) == b""
    assert (
        storage.names(f"{root}/#LATEST") == ["a b%20?+é;&"] and storage.find(odd + "/below") is None
    )

    storage.make_folder(f"{root}/taken")
    with pytest.raises(FileExistsError):
        storage.rename(f"{root}/#LATEST", f"{root}/taken")
    with pytest.raises(OSError, match="Unable to rename"):
        storage.rename(f"{root}/absent", f"{root}/new")

    def lose_an_answer(*signs):
        """That to the first request whose URL has all these signs."""
        real, lost = requests.adapters.HTTPAdapter.send, []

        def send(adapter, request, **options):
            response = real(adapter, request, **options)
            if not lost and all(sign in request.url for sign in signs):
                lost.append(response)
                raise requests.ReadTimeout
            return response

        monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", send)
        return lost

    renamed = lose_an_answer("op=RENAME")
    storage.rename(f"{root}/#LATEST", f"{root}/moved")
    appended = lose_an_answer("op=APPEND", "namenoderpcaddress")  # Only a DataNode is told that.
    with storage.create(f"{root}/twice") as stream:
        stream.writelines(in_parts(content))
    assert renamed and appended and sorted(storage.names(root)) == ["moved", "taken", "twice"]
    assert File.at(f"{root}/twice").open_raw().read() == content


def test_an_erasure_coded_file_is_written_though_it_refuses_appends(cluster, monkeypatch):
    cluster.client.makedirs("/coded")
    policy = {"ecpolicy": "XOR-2-1-1024k", "user.name": cluster.client.status("/")["owner"]}
    for path, operation in (("", "ENABLEECPOLICY"), ("coded", "SETECPOLICY")):
        url = f"{cluster.web}/webhdfs/v1/{path}"
        requests.put(url, params=policy | {"op": operation}, timeout=60).raise_for_status()
    monkeypatch.setattr("harpist.io.storage.hdfs.storage.WRITTEN_BYTES", 700_000)
    with storage_for(cluster.url).create(url := f"{cluster.url}/coded/file") as stream:
        stream.writelines(in_parts(content := os.urandom(2_500_000)))
    assert cluster.client.status("/coded/file")["ecPolicy"] == "XOR-2-1-1024k"
    assert File.at(url).open_raw().read() == content


def half_written(job: Job, *, fails: bool = False):
    return {"first": np.arange(9) + fails, "second": object() if fails else 1}


def test_a_result_appears_whole_or_not_at_all(cluster):
    output = f"{cluster.url}/whole/result"
    for earlier in (False, True):
        with pytest.raises(JobError, match="cannot be written"):
            harpist.run(f"{__file__}:half_written", output=output, overwrite=True, fails=True)
        assert cluster.client.list("/whole") == ["result"] * earlier
        assert not earlier or harpist.load(output)["first"][0] == 0
        harpist.run(half_written, output=output, overwrite=True, in_process=True)


def test_a_kill_at_each_change_of_a_commit_leaves_a_whole_result(cluster):
    changes = [(hdfs.Client, name) for name in ("write", "rename", "delete")]
    kill_at_each_change(f"{cluster.url}/killed", changes, ["reader", "job", "guest"])


def test_a_result_is_no_more_open_than_the_one_it_replaced(cluster):
    result = harpist.run(version, number=0, in_process=True)
    drafted(f"{cluster.url}/closed", result).commit()
    cluster.client.set_permission("/closed/same.npy", "640")
    cluster.client.set_owner("/closed/same.npy", group="auditors")
    drafted(f"{cluster.url}/closed", result).commit()
    status = cluster.client.status("/closed/same.npy")
    assert (status["permission"], status["group"]) == ("640", "auditors")


def test_hdfs_joins_the_workers_parts(cluster):
    assert_whole(harpist.run(in_small_parts, workers=2, output=f"{cluster.url}/joint"), 300)
    assert len(cluster.client.list("/joint")) == 5
    query = {"op": "GETFILEBLOCKLOCATIONS"}
    blocks = requests.get(f"{cluster.web}/webhdfs/v1/joint/dense.npy", query, timeout=60).json()
    assert len(blocks["BlockLocations"]["BlockLocation"]) == 2  # One of each worker's.


def test_the_lock_keeps_out_a_second_holder(cluster, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.1)
    storage, path = storage_for(cluster.url), f"{cluster.url}/lock"
    with storage.lock(path) as first, storage.lock(path) as second:
        assert first and not second
    assert storage.find(path) is None


@contextmanager
def mock(content, answer):
    """For faults that the real one cannot be made to show. `answer(handler, body)` ends an OPEN."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            query = dict(pair.split("=") for pair in self.path.partition("?")[2].split("&"))
            status = {"length": len(content), "modificationTime": 0, "type": "FILE"}
            is_open = query["op"] == "OPEN"
            body = (
                content[int(query["offset"]) :][: int(query["length"])]
                if is_open
                else json.dumps({"FileStatus": status}).encode()
            )
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(answer(query, body) if is_open else body)

    with serving(Handler) as url:
        yield url


@contextmanager
def serving(handler):
    handler.log_message = lambda *_: None
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"webhdfs://127.0.0.1:{server.server_port}/file"
        server.shutdown()


def test_a_write_on_a_slow_link_may_take_longer_than_every_timeout(monkeypatch):
    monkeypatch.setattr(connection, "TIMEOUTS", (1.0, 1.0))
    monkeypatch.setattr(connection, "UPLOAD_TIMEOUTS", (1.0, 10.0))
    content, arrived = os.urandom(12 << 20), []

    class Throttled(http.server.BaseHTTPRequestHandler):
        def do_PUT(self):
            if self.path == "/datanode":
                arrived.append(body := bytearray())
                while piece := self.rfile.read(min(len(content) - len(body), 1 << 16)):
                    body += piece
                    time.sleep(0.015)  # 4 MB/s
            self.send_response(201 if self.path == "/datanode" else 307)
            self.send_header("Location", f"http://{self.headers['Host']}/datanode")
            self.end_headers()

    with serving(Throttled) as url, storage_for(url).create(url) as stream:
        stream.write(content)
    assert arrived == [content]


def test_a_plain_403_points_to_kerberos():
    class Guarded(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403, "GSSException: No valid credentials provided")

    with serving(Guarded) as url, pytest.raises(UserError, match=r"status 403.*Kerberos \(kinit"):
        File.at(url)


def test_hadoops_settings_may_include_other_files(tmp_path, monkeypatch):
    def write(name, *parts):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        opening = '<configuration xmlns:xi="http://www.w3.org/2001/XInclude">'
        (tmp_path / name).write_text(f"{opening}{''.join(parts)}</configuration>")

    setting = "<property><name>{}</name><value>{}</value></property>".format
    include, port = '<xi:include href="{}"/>'.format, "dfs.namenode.http-address"
    fallback = f"<xi:fallback>{setting('fs.defaultFS', 'hdfs://127.0.0.1')}</xi:fallback>"
    write("core-site.xml", f'<xi:include href="absent.xml">{fallback}</xi:include>')
    write("hdfs-site.xml", setting(port, "0.0.0.0:1"), include("site/a.xml"))
    write("site/a.xml", include("b.xml"))
    write("site/b.xml", include((tmp_path / "c d.xml").as_uri()))
    write("c d.xml", setting(port, "0.0.0.0:2"))
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    assert address.locate("hdfs:///x")[0] == "webhdfs://127.0.0.1:2/x"
    for href, message in {"a.xml": "includes itself", "gone.xml": "includes gone.xml"}.items():
        write("site/b.xml", include(href))
        with pytest.raises(UserError, match=message):
            address.locate("hdfs:///x")


def test_a_short_body_is_resumed_at_its_offset_and_errors_hide_the_token(monkeypatch, impatient):
    monkeypatch.setenv("HARPIST_HDFS_TOKEN", "secret")
    content, asked = os.urandom(1_000_000), []
    with mock(content, lambda query, body: asked.append(query) or body[: 1 << 17]) as url:
        assert File.at(url).open_raw().read(len(content)) == content
    assert [int(query["offset"]) for query in asked[:8]] == list(range(0, len(content), 1 << 17))
    assert asked[0]["delegation"] == "secret"
    with (
        mock(content, lambda query, body: b"") as url,
        pytest.raises(JobError, match="broke off") as caught,
    ):
        File.at(url).open_raw().read()
    assert "secret" not in str(caught.value)


def test_a_proxy_that_is_in_the_way_is_named(monkeypatch, impatient):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        for name, value in {
            "http_proxy": f"http://{address}",
            "no_proxy": "",
            "NO_PROXY": "",
        }.items():
            monkeypatch.setenv(name, value)
        with pytest.raises(JobError, match="NO_PROXY"):
            File.at(f"webhdfs://{address}/t")


def received():
    """The bytes that this process's requests to HDFS ask for from now on."""
    real, sizes = HdfsStorage.fetch, []
    HdfsStorage.fetch = lambda *arguments: sizes.append(arguments[-1]) or real(*arguments)
    return sizes


def counted_sum(job: Job, *, url: str, order: str = ""):
    from harpist.runtime.plugins.readers import reader_for

    sizes, total = received(), 0
    for number, chunk in enumerate(reader_for(Chunks[Dense]).read(job, [File.at(url)])):
        total += chunk.values.sum()
        if order and job.rank == number == 0:
            open(order, "w").close()
            while os.path.exists(order):
                time.sleep(0.05)
    return dict(zip(("total", "bytes"), job.allreduce((total, sum(sizes))), strict=True))


def test_workers_read_only_their_own_bytes_and_outlive_a_datanode(cluster, standing):
    """This one comes last, as it leaves the cluster with one DataNode."""
    rows = b"".join(b"%d,%d.25\n" % (n, n % 1000) for n in range(70_000))
    cluster.client.write("/large.csv", (rows for _ in range(115)))
    size, url = 115 * len(rows), f"{cluster.url}/large.csv"
    expected = 115 * sum(n + n % 1000 + 0.25 for n in range(70_000))
    found = standing.run(f"{__file__}:counted_sum", url=url, workers=3).metrics
    assert found["total"] == expected and 1e8 < size <= found["bytes"] <= 1.1 * size
    order = cluster.home / "stop-datanode"
    assert (
        standing.run(f"{__file__}:counted_sum", url=url, order=order, workers=3)["total"]
        == expected
    )
