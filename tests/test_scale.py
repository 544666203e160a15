"""The planning and the watching, driven with 4,096 simulated workers."""

import os
import resource
import socket
import threading
import time
from multiprocessing.connection import wait
from types import SimpleNamespace

import numpy as np
import pytest

from harpist import JobError
from harpist.collective.rotation import Rings
from harpist.runtime import machine
from harpist.runtime.inputs.plan import Reports, cut_rounds
from harpist.runtime.launch.hub import Hub, relay
from harpist.runtime.launch.watch import Watch, WorkerDied
from harpist.runtime.plugins.settings import JobSettings
from harpist.runtime.worker.link import (
    DONE,
    JOINED,
    LEFT,
    RELAY,
    Address,
    Beat,
    Hello,
    Order,
    connect,
)

WORKERS, HOSTS = 4096, 64
ORDER = Order(b"job", [], "", [], True)


def test_the_shares_cover_every_row_once_and_wrong_guesses_are_mended_together():
    """Rows are 100 bytes long. One worker in fifty first guesses a false start."""
    sizes = np.random.default_rng(0).integers(0, 10**7, 300) * 100
    spans = [*((0, size) for size in sizes), None]
    parts = [SimpleNamespace(span=span, bulk=1) for span in spans]
    quiet = SimpleNamespace(show_reading=lambda *_: None)
    jobs = (SimpleNamespace(rank=rank, parts=quiet) for rank in range(WORKERS))
    rounds = [*zip(*(cut_rounds(job, parts, WORKERS, 1 << 24, 1) for job in jobs), strict=True)]
    ends, rows = np.zeros((2, len(parts)), np.int64)
    assert len(rounds) == 3
    for shares in rounds:
        assert max(map(len, shares)) < 4  # What one worker has to plan.
        reads = [(r.part, r.start, r.stop, n) for n, share in enumerate(shares) for r in share]
        part, start, stop, rank = np.array(reads).T
        first, end = -(-start // 100) * 100, -(-stop // 100) * 100
        is_false = (rank % 50 == 7) & (start > 0)
        guess, counts = np.where(first < stop, first + is_false, -1), (end - first) // 100
        none = 0 * counts
        reports = Reports(part, start, stop, rank, guess, end, counts, counts, none, is_false, none)
        assert reports.wrong_guesses(ends) == {n: first[n] for n in np.flatnonzero(is_false)}
        assert reports._replace(first=guess - is_false, has_fault=none).wrong_guesses(ends) == {}
        assert (rows[part] + reports.before(counts) == first // 100).all()
        np.add.at(rows, part, counts)
        np.maximum.at(ends, part, end)
    assert rows[:-1].tolist() == (sizes // 100).tolist()


def test_every_worker_has_its_place_in_two_rings():
    hosts = [f"host {rank % HOSTS}" for rank in range(WORKERS)]
    rank, seen = 5, []
    for _ in range(HOSTS):  # A partition's way, shortened to one look at each host.
        rings = Rings.of(hosts, rank)
        assert Rings.of(hosts, rings.after).before == rank and hosts[rings.after] == hosts[rank]
        seen.append(hosts[rank])
        rank = Rings.of(hosts, rings.before).remote_after
    assert rank == 5 and sorted(seen) == sorted(set(hosts))
    assert Rings.of(hosts[1:], 0) is Rings.of(["a", "b"], 0) is Rings.of(["a", "a"], 0) is None


def follow(watch, until):
    deadline = time.monotonic() + 60
    while not until():
        assert time.monotonic() < deadline
        wait([watch.hub.fileno()], 0.05)
        watch.hear()
        watch.check()


def connected(watch, address, hellos):
    """Connecting takes a thread, as the watcher must answer meanwhile."""
    channels = []
    threading.Thread(target=lambda: channels.extend(connect(address, h) for h in hellos)).start()
    follow(watch, lambda: len(channels) == len(hellos))
    return channels


@pytest.fixture
def watch(monkeypatch):
    monkeypatch.setattr(machine, "addresses", lambda interface: ["127.0.0.1"])
    settings = JobSettings(stall_timeout=60, interface="lo")
    watch = Watch(WORKERS, settings, is_remote=True)
    watch.begin(settings, print)
    watch.hub.tell(ORDER)
    yield watch
    watch.close()


@pytest.mark.parametrize("ending", ["done", "died", "frozen", "host lost"])
def test_the_watcher_needs_a_socket_a_host_and_names_the_worker_at_fault(watch, ending):
    files = len(os.listdir("/dev/fd"))
    relays = connected(watch, watch.address, [Hello(RELAY, 0, "", False)] * HOSTS)
    workers = [Hello(rank, rank, f"host{rank % HOSTS}", False) for rank in range(WORKERS)]

    def send(event, but=None):
        for number, channel in enumerate(relays):
            channel.send([(hello, event) for hello in workers[number::HOSTS] if hello != but])

    send(JOINED)
    follow(watch, lambda: len(watch.workers) == WORKERS)
    assert len(os.listdir("/dev/fd")) - files <= 2 * HOSTS  # Both ends are in this process.
    assert all(channel.recv() == ORDER for channel in relays)
    if ending == "done":
        send(DONE)
        follow(watch, lambda: watch.is_done)
    elif ending == "frozen":
        watch.begin(JobSettings(stall_timeout=3), print)
        with pytest.raises(JobError, match=r"^worker 4000 \(process 4000 on host32\) gave no"):
            follow(watch, lambda: send(Beat("a line", 0, 0), but=workers[4000]) or time.sleep(0.2))
    else:
        relays[32].send([(workers[4000], LEFT)]) if ending == "died" else relays[32].close()
        with pytest.raises(WorkerDied) as death:
            follow(watch, lambda: False)
        assert death.value.worker.hello.rank == (4000 if ending == "died" else 32)


def test_a_relay_passes_orders_down_and_deaths_up_and_ends_with_the_watcher(watch, tmp_path):
    [upstream] = connected(watch, watch.address, [Hello(RELAY, 0, "", False)])
    local = Address([f"{watch._folder.path}/relay"], 0, watch.address.key, 6)
    hub = Hub(socket.create_server(local.places[0], family=socket.AF_UNIX), local, 64)
    (thread := threading.Thread(target=relay, args=(hub, upstream), daemon=True)).start()
    channels = connected(watch, local, [Hello(rank, rank, "a", False) for rank in range(64)])
    assert all(channel.recv() == ORDER for channel in channels)
    channels[9].send(Beat("line 9", 0, 0))
    follow(watch, lambda: 9 in watch.workers and watch.workers[9].beat.place == "line 9")
    channels[9].close()
    with pytest.raises(WorkerDied):
        follow(watch, lambda: False)
    watch.hub.close()
    thread.join(30)
    with pytest.raises(EOFError):
        channels[0].recv()


def test_one_host_may_have_more_workers_than_the_usual_limit_on_files_allows():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= limits[1] < 4096:
        pytest.skip("the hard limit on files is too low")
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
    watch = Watch(600, JobSettings(), is_remote=False)
    try:
        watch.begin(JobSettings(), print)
        hellos = [Hello(rank, 0, "", is_pulse) for rank in range(600) for is_pulse in (True, False)]
        for channel in (channels := connected(watch, watch.address, hellos))[1::2]:
            channel.send(DONE)
        follow(watch, lambda: watch.is_done)
        assert len(channels) == 1200
    finally:
        watch.close()
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
