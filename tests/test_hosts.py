"""Several hosts, and machines that are short of something."""

import os
import subprocess
import sys

import pytest
from namespaces import ip, linked_hosts, sent
from support import BIN, ROOT, eventually, run

import harpist
from harpist import UserError
from harpist.runtime.plugins.settings import JobSettings, hosts_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def privileged():
    if subprocess.run(
        "unshare --net --mount true && ip -V", shell=True, capture_output=True
    ).returncode:
        pytest.skip("namespaces need root and iproute2")


@pytest.fixture
def hosts(privileged, tmp_path):
    with linked_hosts(tmp_path) as made:
        made.harpist = lambda *words, env=(), **options: run(
            *made.prefix, BIN / "harpist", *words, *made.flags, env=made.env | dict(env), **options
        )
        yield made


def run_every_algorithm(names):
    with harpist.Session(3, hosts=names, interface="wire") as session:
        for plugin, kind, options, metric, (low, high) in [
            ("moments", "table", {}, "rows", (100_000, 100_000)),
            ("lda", "text", {"iterations": 30}, "log_likelihood", (-9, -6)),
            ("lda", "text", {"iterations": 30, "sync": "nomad"}, "log_likelihood", (-9, -6)),
            ("mf", "ratings", {"rank": 16, "epochs": 30}, "train_rmse", (0.3, 0.7)),
            ("linear", "labelled", {"epochs": 3}, "train_accuracy", (0.72, 0.9)),
            ("flock", "text", {"generations": 30}, "clusters", (3, 40)),
        ]:
            before = sent(names[2])
            result = session.run(plugin, f"sample:{kind}", **options)
            assert low <= result.metrics[metric] <= high, (plugin, result.metrics)
            assert [worker["host"] for worker in result.profile] == names
            assert sent(names[2]) - before > result.profile[2]["bytes"] / 2 > 0


def test_every_algorithm_runs_across_three_hosts(hosts):
    code = f"import test_hosts; test_hosts.run_every_algorithm({hosts.names})"
    run(*hosts.prefix, sys.executable, "-c", code, cwd=ROOT / "tests", env=hosts.env, timeout=600)


def test_rotation_in_two_levels_runs_across_hosts_and_leaves_no_relay(hosts, tmp_path):
    (tmp_path / "p.py").write_text("""
import os, numpy as np, harpist
def lap(job):
    table = harpist.Table("concat")
    for id in (2 * job.rank, 2 * job.rank + 1):
        table[id] = [np.zeros(250_000)]
    for partition in job.rotation(table):
        partition.data.append(os.uname().nodename[-1])
    rows = np.arange(job.rank, 600_000, job.size)
    ways = job.allgather("".join(table[2 * job.rank][1:]))
    return {"ways": ways, "rows": harpist.Frame({"row": rows}, order=rows)}
""")
    hosts.flags[1] = ",".join(f"{name}:2" for name in hosts.names)
    before = sent(hosts.names[2])
    hosts.harpist("run", f"{tmp_path}/p.py:lap", "-o", tmp_path / "out")
    result = harpist.load(tmp_path / "out")
    assert result["ways"] == [way for way in ("aabbcc", "bbccaa", "ccaabb") for _ in range(2)]
    assert result["rows"]["row"].tolist() == list(range(600_000))
    assert sent(hosts.names[2]) - before > 24e6
    eventually(hosts.are_idle)


def test_an_input_that_differs_between_hosts_is_refused(hosts, tmp_path):
    for name, text in {"data": "a\n1\n", "other": "a\n2\n"}.items():
        (tmp_path / name).write_text(text)
    swap = f"[[ $HOSTNAME$(hostname) == *c ]] && mount --bind {tmp_path}/other {tmp_path}/data"
    said = hosts.harpist("moments", tmp_path / "data", env={"ON_HOST": swap}, status=2).stderr
    assert f"data differs between {hosts.names[0]} and {hosts.names[2]}" in said


def test_a_cut_link_ends_in_an_error(hosts, tmp_path):
    (tmp_path / "p.py").write_text(
        "def loop(job):\n    while True:\n        job.barrier()\n        job.note('looping')"
    )
    words = [
        *hosts.prefix,
        BIN / "harpist",
        "run",
        f"{tmp_path}/p.py:loop",
        *hosts.flags,
        "--stall-timeout",
        "3",
    ]
    with subprocess.Popen(words, env=hosts.env, stderr=subprocess.PIPE, text=True) as launcher:
        try:
            assert "looping\n" in launcher.stderr
            ip("-n", hosts.names[2], "link", "set", "wire", "down")
            assert launcher.wait(60) == 75
        finally:
            launcher.kill()
        assert f"on {hosts.names[2]}) gave no heartbeat" in launcher.stderr.read()
    eventually(hosts.are_idle)  # The worker that was cut off ends by itself.


def test_a_read_only_install_and_home_and_a_tiny_dev_shm_work(privileged, tmp_path):
    limits = "mount -t tmpfs -o size=4m none /dev/shm"
    for folder in (ROOT, tmp_path):
        limits += f" && mount --bind {folder} {folder} && mount -o remount,ro,bind {folder}"
    job = f"{BIN}/harpist lda sample:text --iterations 2 -n 3"
    done = run(
        "unshare",
        "--mount",
        "sh",
        "-c",
        f"{limits} && {job}",
        env=os.environ | {"HOME": str(tmp_path)},
    )
    assert "topic_count: 20" in done.stdout


def test_open_mpi_gets_the_sites_settings_and_passes_on_what_workers_need(tmp_path):
    (mock := tmp_path / "mpiexec").write_text(
        '#!/bin/sh\n[ "$1" = --version ] && echo Open MPI && exit\n'
        f'echo "$@" > {tmp_path}/words; env > {tmp_path}/env\n'
    )
    mock.chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "MPI4PY_LIBMPI": "unused"}
    needed = ["OMPI_MCA_btl", "PMIX_MCA_gds", "KRB5CCNAME", "REQUESTS_CA_BUNDLE", "NO_PROXY"]
    needed += ["no_proxy", "AWS_SECRET_ACCESS_KEY", "GOOGLE_APPLICATION_CREDENTIALS"]
    env |= dict.fromkeys([*needed, "OMPI_MCA_orte_hnp_uri", "PMIX_RANK"], "dummy")
    env |= {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "1"}
    run(BIN / "harpist", "moments", "sample:table", "-n", 2, "--mpi", "system", env=env, status=1)
    words, seen = (tmp_path / "words").read_text(), (tmp_path / "env").read_text().splitlines()
    assert "-x HARPIST_LAUNCHER -n 2" in words and "dummy" not in words
    assert {line[:-6] for line in seen if line.endswith("=dummy")} == set(needed)
    assert all(f"-x {name} " in words for name in needed)


def test_hosts_are_listed_as_for_either_mpi(tmp_path):
    (path := tmp_path / "hosts").write_text("# racks\r\nb slots=4  # fast\r\n\r\nc\r\nc\r\n")
    assert hosts_of(JobSettings(hosts=["a:2"], hostfile=path)) == [("a", 2), ("b", 4), ("c", 2)]
    with pytest.raises(UserError, match="a host is NAME"):
        hosts_of(JobSettings(hosts=["-oProxyCommand=x"]))


def test_a_host_that_cannot_be_reached_is_worth_retrying(hosts):
    ip("netns", "delete", hosts.names[2])
    outcome = hosts.harpist("moments", "sample:table", status=75)
    assert f"{hosts.names.pop()} cannot be reached" in outcome.stderr
    eventually(hosts.are_idle)
