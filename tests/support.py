"""The public data, and the command as a user runs it."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
_DATA = ROOT.parent / "shared" / "data"


def public(name):
    if not _DATA.is_dir():
        (pytest.fail if os.getenv("CI") else pytest.skip)(f"the public data is not in {_DATA}")
    return _DATA / name


def run(*command, status=0, timeout=180, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=timeout, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def eventually(condition, seconds=60):
    """Wait for what another process does. The limit is for a hang, and not for a slow machine."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"waited {seconds} s in vain"
        time.sleep(0.05)


def have_ended(pids):
    def is_running(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False

    return not any(map(is_running, pids))


def command(*words, **options):
    return run(BIN / "harpist", *words, **options)


def install(site, *packages):
    """Build packages with this environment's hatchling, and install them alone into a folder."""
    flags = "--no-deps", "--no-index", "--no-build-isolation", "--target", site
    run(sys.executable, "-m", "pip", "install", *flags, *packages)


def refusal(*words, **options):
    """The one message of a command that blames the user's input."""
    done = command(*words, status=2, **options)
    assert done.stdout == "" and "Traceback" not in done.stderr
    assert done.stderr.count("harpist: ") == 1, done.stderr
    return done.stderr[done.stderr.index("harpist: ") :]
