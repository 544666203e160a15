"""A damaged compile cache is rebuilt, and one that cannot be written is done without."""

import importlib.util
import os
import shutil
import sys
import tempfile

import pytest
from support import run

from harpist import UserError, folders
from harpist.kernels import cache

SOURCE = "from harpist.kernels import kernel\n\n@kernel\ndef double(x):\n    return 2 * x\n"


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Imports a kernel anew, as a new process would, with a cache in tmp_path and nowhere else."""
    (source := tmp_path / "doubling.py").write_text(SOURCE)
    monkeypatch.setattr(folders, "_roots", lambda: [tmp_path / "cache"])

    def load():
        cache._folder.cache_clear()
        monkeypatch.setattr(cache._LockedCache, "_has_failed", False)
        spec = importlib.util.spec_from_file_location("doubling", source)
        monkeypatch.setitem(
            sys.modules, "doubling", module := importlib.util.module_from_spec(spec)
        )
        spec.loader.exec_module(module)
        return module.double

    yield load
    cache._folder.cache_clear()


def is_cached(double, argument=21):
    assert double(argument) == 2 * argument
    return double.stats.cache_hits.total() == 1


def flipped(data):
    """One bit changes inside the machine code, or else in the middle, so the pickle stays valid."""
    place = data.index(b"\x7fELF") + 66 if b"\x7fELF" in data else len(data) // 2
    return data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]


DAMAGE = {
    "empty": lambda data: b"",
    "cut": lambda data: data[: len(data) // 2],
    "garbage": lambda data: b"garbage\n" * 100,
    "flipped": flipped,
}


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_file_is_compiled_and_saved_again(fresh, tmp_path, pattern):
    assert not is_cached(fresh()) and is_cached(fresh())
    [file] = tmp_path.rglob(pattern)
    for name, damage in DAMAGE.items():
        file.write_bytes(damage(file.read_bytes()))
        assert not is_cached(fresh()) and is_cached(fresh()), name


def test_code_for_other_argument_types_is_never_loaded(fresh, tmp_path):
    fresh()(21)
    [index], [data] = tmp_path.rglob("*.nbi"), tmp_path.rglob("*.nbc")
    for_integers = data.read_bytes()
    index.unlink()
    fresh()(0.25)
    data.write_bytes(for_integers)  # As if the disk filled up between the index and the data.
    assert not is_cached(fresh(), 0.25)


def test_a_lock_that_cannot_be_made_is_done_without(fresh, tmp_path):
    double = fresh()
    double._cache._lock_path.mkdir()
    assert not is_cached(double) and is_cached(fresh())


@pytest.mark.parametrize("pattern", ["cache", "cache/kernels/*", "cache/kernels/*/*/"])
def test_a_folder_that_cannot_be_made_is_done_without_and_told(fresh, tmp_path, caplog, pattern):
    early = fresh()
    [folder] = tmp_path.glob(pattern)
    shutil.rmtree(folder)
    folder.write_text("in the way")
    assert not is_cached(early) and not is_cached(fresh()) and not is_cached(fresh())
    assert caplog.text.count("are not being saved") == 3
    assert not list(tmp_path.rglob("*.nb[ic]"))  # Not in __pycache__ either.


def test_a_disk_that_takes_no_more_bytes_is_done_without(tmp_path):
    (tmp_path / "doubling.py").write_text(SOURCE)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    code = f"{limit}; from doubling import double; print(double(21), double(0.25))"
    environment = os.environ | {"HARPIST_CACHE": str(tmp_path / "cache")}
    done = run(sys.executable, "-B", "-c", code, cwd=tmp_path, env=environment)
    assert done.stdout == "42 0.5\n" and done.stderr.count("are not being saved") == 1
    assert not list(tmp_path.rglob("*.tmp.*"))


def test_with_every_folder_read_only_the_error_says_what_to_set(monkeypatch):
    def refuse(*_, **__):
        raise OSError(30, "Read-only file system")

    def find_none():
        raise FileNotFoundError("No usable temporary directory found")

    monkeypatch.setattr(folders.Path, "mkdir", refuse)
    monkeypatch.setattr(tempfile, "gettempdir", find_none)
    with pytest.raises(UserError, match="set HARPIST_CACHE"):
        folders.cache_folder("samples")
