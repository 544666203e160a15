"""Kills a commit at each of its changes to a storage in turn, and looks for a whole result."""

import gc
import io
import itertools
import os
import threading
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pytest

import harpist
from harpist.io.results.output import Output
from harpist.io.storage.schemes import storage_for

STATE = "_state/a", "_state/b"


class Killed(BaseException):
    pass


def version(job, *, number: int):
    return {"same": np.array([number]), f"only_{number}": [str(number)]}


def drafted(path, result):
    """An output whose draft holds a copy of a result, and a folder."""
    (output := Output(path, overwrite=True)).begin()
    state = [(name, io.BytesIO(b"%d" % result.options["number"])) for name in STATE]
    for name, source in itertools.chain(result.stored_files(), state):
        if name != "_SUCCESS":
            with output.create(name) as stream:
                stream.write(source.read())
    return output


def dies_at(last, output, changes):
    """Commit, but let none of these functions work once they made `last` changes. Says if it died.

    A call that fails is no change: how often a request is tried again varies from run to run.
    """
    made, turn = [], threading.RLock()  # An object store makes changes on several threads.

    def mortal(function):
        def change(*arguments, **options):
            with turn:
                if len(made) >= last:
                    raise Killed
                made.append(outcome := function(*arguments, **options))
                return outcome

        return change

    with pytest.MonkeyPatch.context() as patching:
        for owner, name in changes:
            patching.setattr(owner, name, mortal(getattr(owner, name)))
        gc.disable()  # Collecting an earlier result would delete its files.
        try:
            output.commit()
        except Killed:
            return True
        finally:
            gc.enable()
    return False


def whole_version(path):
    result = harpist.load(path)
    number = result.options["number"]
    assert result["same"].tolist() == [number] and result[f"only_{number}"] == [str(number)]
    return number


def kill_at_each_change(path, changes, visitors):
    """After each kill, the next visitor comes: a reader, a job, or a guest who cannot write."""
    storage, kept, current = storage_for(path), [], 0
    results = [harpist.run(version, number=n, in_process=True) for n in (0, 1)]
    drafted(path, results[current]).commit()
    for last, visitor in enumerate(itertools.cycle(visitors)):
        output = drafted(path, results[1 - current])
        has_died = dies_at(last, output, changes)
        if visitor == "job":
            with output.exclusively():
                pass
        denied = patch.object(type(storage), "lock", side_effect=PermissionError)
        with denied if visitor == "guest" else nullcontext():
            found = whole_version(path)
        kept.append(found == current)
        if visitor == "guest" or kept[-1]:
            with output.exclusively():
                pass
        names = {name for name in storage.names(path) if visitor != "reader" or name[0] != "."}
        assert names == {"_SUCCESS", "_state", "result.json", "same.npy", f"only_{found}.txt"}
        for name in STATE:
            with storage.open(os.path.join(path, name), 1) as stream:
                assert stream.read() == b"%d" % found
        if not has_died:
            break
        current = found
    assert kept[0] and kept == sorted(kept, reverse=True) and kept.count(False) > 8, kept
