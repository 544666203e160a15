"""Real sshd and Open MPI across network namespaces, and a real Slurm of one node.

They run only with HARPIST_TEST_CLUSTER=1, as root, with Debian's openssh-server, openmpi-bin,
slurmctld, slurmd, slurm-client and munge. Each starts its own daemons inside its namespaces.
"""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from namespaces import ip, linked_hosts
from support import BIN, ROOT, eventually, run

import harpist
from harpist.runtime import machine

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not os.getenv("HARPIST_TEST_CLUSTER"), reason="set HARPIST_TEST_CLUSTER=1"),
]

PLUGIN = """
import os, time, harpist

def count(job, rows: harpist.Dense, *, steps: int = 3):
    state = job.state(total=0)
    for step in job.steps(steps):
        state.total += job.allreduce(len(rows))
        open("stepping", "w").close()
        time.sleep(0.2 * os.path.exists("slow"))
    from harpist.collective.transport import library
    return {"total": state.total, "library": [library()]}
"""
SLURM = """
ClusterName=test
SlurmctldHost=node(10.77.0.1)
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
AuthInfo=socket={folder}/munge.socket,cred_expire=5
SchedulerParameters=sched_interval=1,batch_sched_delay=0
NodeName=node NodeAddr=10.77.0.1 CPUs=4
PartitionName=all Nodes=node Default=YES
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "p.py").write_text(PLUGIN)
    monkeypatch.chdir(tmp_path)


def on_host(host, name, *words):
    """The command that runs these words in a namespace, with a host name and a /run of its own."""
    setup = f"""hostname {name}; mount -t tmpfs none /run; mkdir /run/sshd
        echo "127.0.0.1 localhost {name}" > /run/hosts; mount --bind /run/hosts /etc/hosts
        exec "$@"
    """
    return ["ip", "netns", "exec", host, "unshare", "--uts", "sh", "-c", setup, "-", *words]


@contextmanager
def daemon(command, is_ready, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            eventually(lambda: process.poll() is not None or is_ready())
            assert process.poll() is None
            yield process
        finally:
            process.terminate()


def succeeds(*command, **options):
    return lambda: not subprocess.run(command, capture_output=True, **options).returncode


@pytest.fixture
def ssh_hosts(tmp_path):
    """Three hosts, each with an sshd that takes one throwaway key."""
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key := tmp_path / "key")
    (known := tmp_path / "known").write_text(f"10.77.0.* {Path(f'{key}.pub').read_text()}")
    (ssh := tmp_path / "bin/ssh").parent.mkdir()
    client = f"{shutil.which('ssh')} -F none -i {key} -o UserKnownHostsFile={known}"
    ssh.write_text(f'#!/bin/sh\nexec {client} -o BatchMode=yes "$@"\n')
    ssh.chmod(0o755)
    sshd = "/usr/sbin/sshd", "-D", "-f", os.devnull, "-h", str(key), "-oPidFile=none"
    sshd += f"-oAuthorizedKeysFile={key}.pub", "-oStrictModes=no", "-oPasswordAuthentication=no"
    with linked_hosts(tmp_path) as hosts, ExitStack() as stack:
        addresses, hosts.daemons = [f"10.77.0.{n}" for n in (1, 2, 3)], []
        for name, address in zip(hosts.names, addresses, strict=True):
            answers = succeeds(*hosts.prefix, ssh, address, "true")
            hosts.daemons.append(stack.enter_context(daemon(on_host(name, name, *sshd), answers)))
        env = hosts.env | {"HYDRA_LAUNCHER_EXEC": str(ssh), "OMPI_MCA_plm_rsh_agent": str(ssh)}
        env["OMPI_MCA_plm_rsh_no_tree_spawn"] = "1"

        def count(*flags, **options):
            where = "--hosts", ",".join(addresses), "--interface", "wire"
            words = BIN / "harpist", "run", "p.py:count", "sample:table", *where, *flags
            return run(*on_host(hosts.names[0], hosts.names[0], *words), env=env, **options)

        def has_only_daemons():
            pids = {int(pid) for name in hosts.names for pid in ip("netns", "pids", name).split()}
            return pids <= {each.pid for each in hosts.daemons}

        hosts.count, hosts.has_only_daemons = count, has_only_daemons
        yield hosts


@pytest.mark.parametrize(("mpi", "library"), [("bundled", "MPICH"), ("system", "Open MPI")])
def test_a_job_runs_on_every_core_by_ssh_and_a_lost_host_leaves_nothing(ssh_hosts, mpi, library):
    ssh_hosts.count("--mpi", mpi, "-o", "out")
    result = harpist.load("out")
    assert result.metrics["total"] == 300_000 and library in result["library"][0]
    assert sorted({worker["host"] for worker in result.profile}) == ssh_hosts.names
    assert result.workers * result.threads == 3 * machine.cores()
    ssh_hosts.daemons[2].terminate()
    ssh_hosts.daemons[2].wait()
    assert "10.77.0.3 cannot be reached" in ssh_hosts.count("--mpi", mpi, status=75).stderr
    eventually(ssh_hosts.has_only_daemons)


@pytest.fixture
def slurm(tmp_path):
    """Runs one of Slurm's commands against a cluster of one node."""
    (tmp_path / "slurm.conf").write_text(SLURM.format(folder=tmp_path))
    (tmp_path / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1")  # Nothing here uses it.
    (tmp_path / "spool").mkdir()
    (key := tmp_path / "munge.key").write_bytes(os.urandom(128))
    key.chmod(0o600)
    env = os.environ | {"SLURM_CONF": f"{tmp_path}/slurm.conf"}
    env |= {"PATH": f"{BIN}:{os.environ['PATH']}"}
    files = [f"--{kind}-file={tmp_path}/munge.{kind}" for kind in ("key", "pid", "seed")]
    munged = "munged", "--foreground", "--force", f"--socket={tmp_path}/munge.socket", *files
    with linked_hosts(tmp_path, 1) as hosts, ExitStack() as stack:
        node = on_host(hosts.names[0], "node")

        def ask(*words):
            return run(*node, *words, env=env).stdout.strip()

        for words, is_ready in (
            (munged, (tmp_path / "munge.socket").exists),
            (("slurmctld", "-D"), succeeds(*node, "sinfo", env=env)),
            (("slurmd", "-D"), lambda: ask("sinfo", "-ho", "%t") == "idle"),
        ):
            stack.enter_context(daemon([*node, *words], is_ready, env=env))
        yield ask


def test_slurm_requeues_a_signalled_job_which_resumes(slurm):
    Path("slow").touch()
    words = "run", "p.py:count", "sample:table", "--steps", 900, "-o", "out"
    script = ROOT / "scripts/slurm-job.sh"
    job = slurm("sbatch", "--parsable", "--cpus-per-task=1", "-o", "log", script, *words)
    eventually(Path("stepping").exists)
    slurm("scancel", "--signal=TERM", job)  # As Slurm does before the time limit.
    eventually(lambda: "saved after step" in Path("log").read_text())
    Path("slow").unlink()
    eventually(Path("out/_SUCCESS").exists, 180)
    result = harpist.load("out")
    assert result.metrics["total"] == 900 * 100_000 and (result.workers, result.threads) == (2, 1)
    assert any(note.startswith("Resuming after step") for note in result.notes)
    eventually(lambda: not slurm("squeue", "-h"))
