"""Several hosts on one machine, as network namespaces on a bridge, which talk by TCP alone."""

import os
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

from support import eventually

# In place of ssh: each host gets its own network and name, and perhaps its own view of a file.
_SSH = """#!/bin/bash
while [[ $1 == -* ]]; do shift; done
host=$1; shift
exec ip netns exec $host unshare --uts bash -c "hostname $host; eval \\"\\$ON_HOST\\"; $*"
"""


def ip(*words):
    return subprocess.run(
        ["ip", *words], check=True, capture_output=True, text=True, timeout=30
    ).stdout


def sent(name):
    """How many bytes a host has put on its link."""
    return int(ip("netns", "exec", name, "cat", "/sys/class/net/wire/statistics/tx_bytes"))


def is_up(name):
    """Whether a host's links count as running, which takes them a moment."""
    links = ip("-n", name, "-brief", "link", "show", "type", "veth").splitlines()
    return all(link.split()[1] == "UP" for link in links)


@contextmanager
def linked_hosts(folder, count=3):
    """Gives their `names`, the `prefix` that runs a command on the first, its `flags` and `env`."""
    *names, switch = (f"harpist{os.getpid()}{letter}" for letter in "abcdefgh"[:count] + "s")
    (ssh := folder / "ssh").write_text(_SSH)
    ssh.chmod(0o755)
    try:
        for name in [switch, *names]:
            ip("netns", "add", name)
            ip("-n", name, "link", "set", "lo", "up")
        ip("-n", switch, "link", "add", "bridge", "up", "type", "bridge")
        for number, name in enumerate(names):
            ip(
                "-n",
                name,
                "link",
                "add",
                "wire",
                "type",
                "veth",
                "peer",
                f"port{number}",
                "netns",
                switch,
            )
            ip("-n", switch, "link", "set", f"port{number}", "master", "bridge", "up")
            ip("-n", name, "address", "add", f"10.77.0.{number + 1}/24", "dev", "wire")
            ip("-n", name, "link", "set", "wire", "up")
        eventually(lambda: all(map(is_up, [switch, *names])))
        settings = {
            "HYDRA_LAUNCHER": "ssh",
            "HYDRA_LAUNCHER_EXEC": str(ssh),
            "UCX_TLS": "tcp,self",
            "FI_PROVIDER": "tcp",
        }
        yield SimpleNamespace(
            names=names,
            prefix=["ip", "netns", "exec", names[0]],
            flags=["--hosts", ",".join(names), "--interface", "wire"],
            env=os.environ | settings,
            are_idle=lambda: not any(ip("netns", "pids", name) for name in names),
        )
    finally:
        for name in [switch, *names]:
            subprocess.run(["ip", "netns", "delete", name], capture_output=True, timeout=30)
