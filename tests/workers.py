"""Runs tests on real MPI workers: all selected cases in one launch for each worker count.

    @on_workers
    def test_something(job, folder): ...

runs on 1, 2, 3 and 5 workers at once, with a folder that they share.
"""

import functools
import gc
import importlib
import os
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from unittest.mock import patch

import pytest

import harpist
from harpist.runtime.launch.mpiexec import worker_command, worker_environment
from harpist.runtime.plugins.settings import JobSettings

COUNTS = (1, 2, 3, 5)
TESTS = Path(__file__).parent
TIMEOUT = int(os.getenv("HARPIST_TEST_TIMEOUT", "900"))
SETTINGS = JobSettings(mpi=os.getenv("HARPIST_TEST_MPI", "bundled"))
YOUNG_OBJECTS = 200_000  # Between collections. At the usual 700, compiling takes a fifth longer.
_outcomes = {count: {} for count in COUNTS}


def on_workers(case=None, *, counts=COUNTS):
    if case is None:
        return functools.partial(on_workers, counts=counts)

    @pytest.mark.parametrize("workers", counts)
    def test(workers, request):
        if (name := f"{case.__module__}.{case.__name__}") not in _outcomes[workers]:
            selected = (item for item in request.session.items if count_of(item) == workers)
            names = [f"{item.module.__name__}.{item.originalname}" for item in selected]
            _launch(names[names.index(name) :], workers)
        outcome = _outcomes[workers][name]
        if outcome.startswith("skipped: "):
            pytest.skip(outcome.removeprefix("skipped: "))
        if outcome != "passed":
            pytest.fail(outcome, pytrace=False)

    test.case = case
    return test


def count_of(item):
    return item.callspec.params["workers"] if hasattr(item.function, "case") else None


def run_here(job, plugin, *inputs, **options):
    """A whole job on the workers of this launch. Every worker gets the result."""
    from harpist.collective.transport import Transport
    from harpist.runtime.plugins.preparation import prepare
    from harpist.runtime.plugins.signature import find_plugin
    from harpist.runtime.worker.execution import execute

    def prepared():
        groups = [[str(p) for p in g] if isinstance(g, list) else [str(g)] for g in inputs]
        return prepare(find_plugin(plugin), groups, options, tempfile.mkdtemp())

    request, transport = on_master(job, prepared), Transport(job.comm)
    try:
        execute(request, transport, lambda event: None)
    finally:
        transport.close()
        if job.rank == 0:
            request.output.abandon()
    job.barrier()
    return harpist.load(request.output.path)


def resumed(job, folder, plugin, *inputs, after, first_on=2, **options):
    """Stop a job on the first few workers once it has saved step `after`; resume it on all."""
    from harpist.runtime.checkpoints.keeper import Checkpoints

    class Stopped(Exception):
        pass

    def save_and_stop(self, manifest, must, save=Checkpoints._save):
        save(self, manifest, must)
        raise Stopped

    options |= {"output": folder / f"resumed-{first_on}"}
    some = job.comm.Split(job.rank < first_on)
    if job.rank < first_on:
        with (
            harpist.connect(some) as few,
            patch.object(Checkpoints, "_save", save_and_stop),
            pytest.raises(Stopped),
        ):
            run_here(few, plugin, *inputs, checkpoint_every=after, **options)
    job.barrier()
    result = run_here(job, plugin, *inputs, resume=True, **options)
    assert f"Resuming after step {after}." in result.notes
    return result


def on_master(job, action):
    """The master's result, or its `UserError`, on every worker."""
    try:
        outcome = action() if job.rank == 0 else None
    except harpist.UserError as error:
        outcome = error
    if isinstance(outcome := job.broadcast(outcome), harpist.UserError):
        raise outcome
    return outcome


def write(job, path, content):
    """The master's file, for all: names and bytes that hold a time can differ between workers."""
    data = content.encode() if isinstance(content, str) else content
    job.barrier()  # Someone may still be reading what is there.
    on_master(job, lambda: path.parent.mkdir(parents=True, exist_ok=True) or path.write_bytes(data))
    return job.broadcast(path)


def _launch(names, workers):
    """If a case ends the launch, the next test starts another for those that are left."""
    with tempfile.TemporaryDirectory() as scratch:
        paths = os.pathsep.join(map(str, [TESTS, *TESTS.parent.glob("examples/**/")]))
        # With two workers, the kernels check their indices.
        environment = {
            "PYTHONPATH": paths,
            "TMPDIR": scratch,
            "NUMBA_BOUNDSCHECK": str(int(workers == 2)),
        }
        try:
            done = subprocess.run(
                worker_command(workers, __file__, scratch, *names, settings=SETTINGS),
                env=worker_environment(SETTINGS) | environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=TIMEOUT,
            )
            log = done.stdout
        except subprocess.TimeoutExpired as expired:
            log = (expired.stdout or b"") + b"\nTimed out."
        found = {path.stem: path.read_text() for path in Path(scratch).glob("*.outcome")}
    is_explained = any(not text.startswith(("passed", "skipped")) for text in found.values())
    for name in [name for name in names if name not in found][: not is_explained]:
        found[name] = f"The launch ended in this case.\n{log.decode(errors='replace')[-4000:]}"
    _outcomes[workers] |= found


def _work(scratch, names):
    from mpi4py import MPI

    for module, _, case in (name.partition(".") for name in names):
        if module not in sys.modules:
            pytest.register_assert_rewrite(module)
        test = getattr(importlib.import_module(module), case)
        outcome, folder = scratch / f"{module}.{case}.outcome", scratch / module / case
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with harpist.connect() as job:
                try:
                    test.case(job, folder)
                except BaseException as error:
                    is_skip = isinstance(error, pytest.skip.Exception)
                    trace = f"On worker {job.rank}: {traceback.format_exc()}"
                    outcome.write_text(f"skipped: {error}" if is_skip else trace)
                    raise
        except BaseException:
            continue
        if MPI.COMM_WORLD.rank == 0:
            outcome.write_text("passed")


if __name__ == "__main__":
    gc.set_threshold(YOUNG_OBJECTS)
    _work(Path(sys.argv[1]), sys.argv[2:])
