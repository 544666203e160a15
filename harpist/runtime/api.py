"""Running jobs from Python."""

import os
import shutil
import sys
import tempfile
import traceback
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from harpist.errors import FAILED, UserError
from harpist.io.data.frame import Frame
from harpist.runtime.console import Console
from harpist.runtime.job.job import Job
from harpist.runtime.job.parts import JobParts
from harpist.runtime.launch.joining import abort
from harpist.runtime.launch.launcher import launch
from harpist.runtime.plugins.preparation import prepare
from harpist.runtime.plugins.request import Request
from harpist.runtime.plugins.signature import find_plugin
from harpist.runtime.result import Result, load


def run(
    plugin: str | Callable[..., Any], /, *inputs: Any, in_process: bool = False, **options: Any
) -> Result:
    """Run a plugin, given as a function or by name, in child processes, and return its result.

    An input is a path or a list of paths, an array, a data frame, a SciPy matrix or a `Result`.
    The options are the plugin's and Harpist's own, such as `workers`, `output` and `seed`.
    With `in_process`, one worker runs in the caller, where a debugger can reach it.
    """
    found, scratch = find_plugin(plugin), tempfile.mkdtemp(prefix="harpist-")
    try:
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            groups = [_paths(value, f"{folder}/input-{n}") for n, value in enumerate(inputs, 1)]
            for name in (option.name for option in found.named_inputs):
                if options.get(name) is not None:
                    options[name] = _paths(options[name], f"{folder}/{name}")
            request = prepare(found, groups, options, scratch)
            if request.settings.output:
                request = replace(request, contents=_checksums(folder))
            with Console(request.settings.quiet, shows_summary=False) as console:
                (_run_here if in_process else launch)(request, console)
        result = load(request.output.path, found.function)
    except BaseException:
        shutil.rmtree(scratch)
        raise
    if request.settings.output:
        shutil.rmtree(scratch)
    else:
        weakref.finalize(result, shutil.rmtree, scratch, ignore_errors=True)
    return result


@contextmanager
def connect(comm: Any = None, *, seed: int = 0, threads: int = 1) -> Iterator[Job]:
    """A job on the workers of an mpi4py communicator, or of the whole world.

    An exception that leaves the block on only some of them would hang the rest, so it is
    printed and aborts the program. One that all raise is raised as usual.
    """
    from harpist.collective.transport import Transport

    transport = Transport(comm)
    with Console(quiet=False, shows_summary=False) as console:
        try:
            job = Job(JobParts(transport, console), seed, threads)
            yield job
            with job.parts.gate.call("the end of harpist.connect", label="barrier"):
                pass
        except BaseException:
            if len(failed := transport.raise_alarm()) < transport.size:
                if transport.rank == failed[0]:
                    print(traceback.format_exc(), end="", file=sys.stderr, flush=True)
                abort(transport, failed, FAILED)
            raise
        finally:
            transport.close()


def _run_here(request: Request, console: Console) -> None:
    if request.settings.workers not in (None, 1):
        raise UserError("in_process=True runs one worker, so leave out `workers`")
    from harpist.collective.transport import Transport
    from harpist.runtime.worker.execution import execute

    transport = Transport.alone()
    try:
        with request.output.exclusively():
            if not request.is_done(console):
                execute(request, transport, console, None)
    finally:
        transport.close()
        request.output.discard()


def _paths(value: Any, stem: str) -> list[str]:
    """Data in memory goes through a file, so that workers read it as they would any other."""
    if isinstance(value, Result):
        return [value.path]
    if isinstance(value, str | os.PathLike):
        return [os.fspath(value)]
    if isinstance(value, list | tuple) and value and isinstance(value[0], str | os.PathLike):
        return [os.fspath(path) for path in value]
    if hasattr(value, "tocsr"):
        from scipy.sparse import save_npz

        save_npz(f"{stem}.npz", value.tocsr(), compressed=False)
        return [f"{stem}.npz"]
    if isinstance(value, Frame | dict) or hasattr(value, "iloc") or hasattr(value, "schema"):
        return [_save_frame(value, f"{stem}.parquet")]
    try:
        array = (
            np.ma.filled(value.astype(float), np.nan) if np.ma.isMA(value) else np.asarray(value)
        )
        np.save(f"{stem}.npy", array.astype(float) if array.dtype.hasobject else array)
    except (TypeError, ValueError) as error:
        raise UserError(f"cannot use a {type(value).__name__} as an input: {error}") from error
    return [f"{stem}.npy"]


def _checksums(folder: str) -> dict[str, int]:
    sums = dict.fromkeys((os.path.join(folder, name) for name in os.listdir(folder)), 0)
    for path in sums:
        with open(path, "rb") as file:
            while piece := file.read(1 << 20):
                sums[path] = zlib.crc32(piece, sums[path])
    return sums


def _save_frame(frame: Any, path: str) -> str:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        if hasattr(frame, "iloc"):
            frame = (frame.to_frame() if frame.ndim == 1 else frame).rename(columns=str)
            table = pa.Table.from_pandas(frame, preserve_index=any(frame.index.names))
        elif isinstance(frame, Frame):
            table = pa.table({name: frame[name] for name in frame})
        else:
            table = pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise UserError(f"cannot use the data frame as an input: {error}") from error
    rows = max(1024, (1 << 21) // max(1, table.num_columns))
    pq.write_table(table, path, rows, compression="none", use_dictionary=False)
    return path
