"""An installed package adds formats, a storage and a sample by entry point."""

import contextlib
import gzip
import json
import os
import re
import sys
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from support import ROOT, command, refusal, run
from test_reading import blocks_of, gathered, opened
from workers import on_master, on_workers, write

import harpist
from harpist import DocumentOptions, Documents, Names, Ratings, RawTable, TableOptions, UserError
from harpist.io.options import RatingOptions
from harpist.io.storage.listing import list_files
from harpist.io.storage.schemes import storage_for
from harpist.runtime.plugins.samples import resolve_sample

PACKAGE = '''
import json, os, shutil
from harpist import Dense, Job
from harpist.io.formats import Format
from harpist.io.storage import Entry, Storage

class Lists(Format):
    """A line `#lists`, then a JSON list of names, then one for each row."""

    def recognises(self, file, head):
        return head.startswith(b"#lists")

    def read(self, file, options, columns):
        with file.open() as stream:
            lines = [line for line in stream.read().splitlines() if line != b"#lists"]
        names = json.loads(lines[0])
        for line in lines[1 + (options.skip_lines or 0) :]:
            cells = json.loads(line)
            row = cells if isinstance(cells, dict) else dict(zip(names, cells))
            yield {name: [row[name]] for name in row if columns is None or name in columns}

class Feather(Format):
    description = "an Arrow file"

    def recognises(self, file, head):
        return head.startswith(b"ARROW1")

    def read(self, file, options, columns):
        import pyarrow as pa

        with file.open_raw() as stream:
            yield pa.ipc.open_file(stream).read_all()

class Clumsy(Lists):
    def recognises(self, file, head):
        raise KeyError("oops")

def local(url):
    return os.path.join(os.path.dirname(__file__), "buckets", url.partition("://")[2])

class ReadOnly(Storage):
    def find(self, path):
        if not os.path.exists(at := local(path)):
            return None
        return Entry(path, os.path.getsize(at), os.path.getmtime(at), os.path.isdir(at))

    def names(self, folder):
        return os.listdir(local(folder))

    def open(self, path, size=None):
        return open(local(path), "rb")

class Box(ReadOnly):
    def create(self, path):
        return open(local(path), "wb")

    def make_folder(self, path):
        os.makedirs(local(path), exist_ok=True)

    def rename(self, path, to):
        os.rename(local(path), local(to))

    def remove(self, path):
        if os.path.isdir(local(path)):
            shutil.rmtree(local(path))
        elif os.path.exists(local(path)):
            os.remove(local(path))

def counting(folder):
    (folder / "n.csv").write_text("n\\n1\\n" + os.getenv("LAST_NUMBER", "2") + "\\n")

def total(job: Job, table: Dense):
    state = job.state(total=0.0)
    for step in job.steps(4):
        if step == 3 and os.getenv("STOP_EARLY"):
            raise RuntimeError("stopped")
        state.total += job.allreduce(table.values.sum())
    return {"total": state.total, "sums": table.per_row(sum=table.values.sum(axis=1))}
'''
ENTRY_POINTS = """
[harpist.formats]
lists = addon:Lists
feather = addon:Feather
clumsy = addon:Clumsy
broken = absent_module:Format
logfmt = manual:Logfmt
[harpist.storage]
box = addon:Box
fixed = addon:ReadOnly
lost = absent_module:Storage
[harpist.samples]
counting = addon:counting
squares = manual:squares
lost = absent_module:sample
[harpist.plugins]
total = addon:total
"""


def install(site, version=1):
    """A package with its dist-info, whose module `manual` is the code in docs/extending.md."""
    (info := site / f"addon-{version}.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: addon\nVersion: {version}\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    (site / "addon.py").write_text(PACKAGE)
    page = (ROOT / "docs/extending.md").read_text()
    (site / "manual.py").write_text("".join(re.findall(r"(?s)```python\n(.*?)```", page)))
    (site / "buckets/b").mkdir(parents=True)
    return site


@contextlib.contextmanager
def installed(job, folder):
    site = on_master(job, lambda: install(folder / "site"))
    with patch.object(sys, "path", [str(site), *sys.path]):
        yield


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return install(tmp_path_factory.mktemp("site"))


def environment(site, **more):
    return os.environ | {"PYTHONPATH": str(site), **more}


def lists(*rows):
    return "#lists\n" + "".join(json.dumps(row) + "\n" for row in rows)


def files(*paths):
    return list_files([*map(str, paths)], [])


def notes(job):
    return " ".join(job.broadcast(job.parts.log.notes))


@on_workers
def test_a_format_gives_a_table_of_numbers_ids_and_texts(job, folder):
    rows = [[f"r{n}", n, f"{n}.5" if n % 7 else "NA", "ab"[n % 2]] for n in range(40)]
    rows[3][1], rows[4][1] = None, -999
    expected = np.array([[n, n + 0.5 if n % 7 else np.nan] for n in range(40)])
    expected[[3, 4], 0] = np.nan
    names = ["name", "x", "y", "kind"]
    whole = write(job, folder / "whole", lists(names, *rows))
    write(job, folder / "parts/1", gzip.compress(lists(names, *rows[:30]).encode()))
    write(job, folder / "parts/2", lists(names))
    write(job, folder / "parts/3", lists(names[::-1], *(row[::-1] for row in rows[30:39])))
    write(job, folder / "parts/4", "name,x,y,kind\nr39,39,39.5,b\n")
    with installed(job, folder), blocks_of(20):
        for path in (whole, folder / "parts"):
            table = gathered(job, opened(job, path, id_column="name", missing=["-999"]))
            np.testing.assert_array_equal(table.values, expected)
            assert table.columns == ["x", "y"] and table.ids.tolist() == [row[0] for row in rows]
        assert "the lists format" in notes(job) and "broken" not in notes(job)

        assert all(job.allgather(len(opened(job, whole).whole())))
        assert gathered(job, opened(job, whole, skip_lines=38)).values[:, 0].tolist() == [38, 39]
        kinds = Names()
        share = RawTable(job, files(whole), TableOptions()).chunks([1], {3: kinds}).whole()
        assert [kinds.texts()[c] for c in share.codes[:, 0]] == ["ab"[n % 2] for n in share.row_ids]


@on_workers(counts=(1, 3))
def test_arrow_types_decide_which_columns_are_numbers(job, folder):
    count = 30_000  # The column `late` is null throughout the sample.
    table = pa.table(
        {
            "n": np.arange(count),
            "code": pa.array(["1", "2"] * (count // 2)).dictionary_encode(),
            "day": pa.array(np.arange(count).astype("datetime64[D]")),
            "late": [None] * (count - 1) + ["2.5"],
        }
    )
    with pa.ipc.new_file(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write(table)
    path = write(job, folder / "t", sink.getvalue().to_pybytes())
    with installed(job, folder):
        rows = gathered(job, opened(job, path, id_column="day"))
        assert rows.columns == ["n", "late"] and rows.ids[31] == "1970-02-01"
        np.testing.assert_array_equal(rows.values[-2:], [[count - 2, np.nan], [count - 1, 2.5]])
        assert gathered(job, opened(job, path, columns=["code"])).values.sum() == 1.5 * count
    assert "1 file: an Arrow file" in notes(job)


@on_workers
def test_a_format_gives_ratings(job, folder):
    rows = [[n % 5 + 1, 100 + n % 3, f"u{n}"] for n in range(30)]
    path = write(job, folder / "r", lists(["stars", "film", "user"], *rows, ["?!", 1, "x"]))
    with installed(job, folder), blocks_of(20):
        with pytest.raises(UserError, match=r"/r, row 31: column 'stars' needs .* '\?!'"):
            Ratings.read(job, files(path), RatingOptions())
        mine = Ratings.read(job, files(path), RatingOptions(bad_values="missing"))
    users, items = mine.user_names.texts(), mine.item_names.texts()
    for row, value, item, user in zip(
        mine.row_ids, mine.values, mine.items, mine.users, strict=True
    ):
        assert [value, int(items[item]), users[user]] == rows[row]
    assert job.allreduce(len(mine)) == 30 and "drops 1 row. The first is in" in notes(job)


@on_workers
def test_a_format_gives_documents(job, folder):
    import scipy.sparse

    def lengths(texts):
        return scipy.sparse.csr_array([[len(text)] for text in texts])

    def read(*paths):
        options = DocumentOptions(text_column="body", keep_columns=["year"])
        return Documents(job, files(*paths), options).count(lengths)

    names, rows = ["id", "body", "year"], [[f"d{n}", "x" * (n + 1), 1990 + n] for n in range(20)]
    write(job, folder / "in/a", lists(names, *rows[:15]))
    write(job, folder / "in/b", lists(names, *rows[15:]))
    with installed(job, folder), blocks_of(20):
        counts, kept = read(folder / "in")
        assert job.allreduce(len(kept)) == 20
        assert counts.toarray().ravel().tolist() == (kept.order + 1).tolist()
        assert kept["id"].tolist() == [f"d{n}" for n in kept.order]
        assert kept["year"].tolist() == [str(1990 + n) for n in kept.order]
        with pytest.raises(UserError, match="/bad, row 21: column 'body' holds 7, which is not"):
            read(write(job, folder / "bad", lists(names, *rows, ["d", 7, 0])))
        with pytest.raises(UserError, match="/plain: --text-column: there is no column"):
            read(folder / "in/a", write(job, folder / "plain", "some text\n"))


@on_workers
def test_errors_in_a_format_name_the_file_and_the_row_on_every_worker(job, folder):
    good = lists(["a", "b"], *([n, 0.5] for n in range(20)), [1, "2"])
    with installed(job, folder), blocks_of(20):
        for last, message in {
            '[1, "x"]': "/t, row 22: column 'b' holds 'x', which is not a number",
            "[1, 2": "/t as the lists format, after row 21: Expecting",
            '{"a": 1}': "/t as the lists format, after row 21: its columns change from a, b to a",
        }.items():
            with pytest.raises(UserError, match=message):
                opened(job, write(job, folder / "t", good + last)).whole()
        path = write(job, folder / "t", good + "[1, Infinity]")
        with pytest.raises(UserError, match="/t, row 22: column 'b' must hold finite numbers"):
            RawTable(job, files(path), TableOptions()).chunks([0, 1]).whole()


@on_workers(counts=(1, 2))
def test_a_broken_format_is_mentioned_only_when_it_may_matter(job, folder):
    cannot = "The format 'broken' .* cannot be loaded: ModuleNotFoundError"
    with installed(job, folder):
        plain = write(job, folder / "t.csv", "a\n1\n")
        assert gathered(job, opened(job, plain)).values.tolist() == [[1]]
        assert "format" not in notes(job)
        with pytest.raises(UserError, match=f"t.csv. {cannot}"):
            opened(job, plain, format="broken")
        with pytest.raises(UserError, match=f"binary file.*{cannot}.*'clumsy' failed.*oops"):
            opened(job, write(job, folder / "t.bin", b"\0\1\2" * 9))
        opened(job, write(job, folder / "t.broken", "a\n1\n"))
        assert re.search(f"{cannot}.*t.broken is read without it", notes(job))


@pytest.mark.slow
def test_the_command_takes_a_registered_format_by_name(site, tmp_path):
    (path := tmp_path / "log").write_text("seconds=1 host=a\nseconds=2.5\n")  # Not recognised.
    options = {"env": environment(site)}
    command("total", path, "--format", "logfmt", "-n", 2, "-o", tmp_path / "out", **options)
    assert harpist.load(tmp_path / "out").metrics == {"total": 4 * 3.5}
    assert "Did you mean logfmt?" in refusal("total", path, "--format", "logfnt", **options)


def test_the_interfaces_import_no_heavy_library():
    code = """
import sys, harpist.io.formats, harpist.io.storage
print(sorted({"numba", "numpy", "pyarrow"} & set(sys.modules)))
"""
    assert run(sys.executable, "-c", code).stdout == "[]\n"


@pytest.mark.slow
def test_a_storage_holds_inputs_checkpoints_and_results(site):
    (folder := site / "buckets/b/in").mkdir()
    (folder / "1.csv").write_text("a,b\n" + "1,2\n" * 10)
    (folder / "2.csv.gz").write_bytes(gzip.compress(b"a,b\n30,40\n"))
    words = "total", "box://b/in/*.csv*", "-o", "box://b/out/", "--checkpoint-every", 1
    command(*words, "-n", 2, status=1, env=environment(site, STOP_EARLY="1"))
    resumed = command(*words, "--resume", "-n", 1, env=environment(site))
    assert "Resuming after step 3." in resumed.stderr
    code = "import harpist; r = harpist.load('box://b/out'); print(r['total'], *r['sums']['sum'])"
    shown = run(sys.executable, "-c", code, env=environment(site)).stdout
    assert [*map(float, shown.split())] == [400, *[3] * 10, 70]
    assert sorted(os.listdir(site / "buckets/b")) == ["in", "out"]


def test_what_a_storage_cannot_do_is_explained(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    (site / "buckets/one.csv").write_text("a\n1\n")
    assert harpist.run("total", "fixed://one.csv", in_process=True).metrics == {"total": 4}
    for path, output, message in [
        ("fixed://one.csv", "fixed://b/new", "read-only .ReadOnly has no make_folder"),
        ("fixed://one.csv", "box://absent", "box://absent: the bucket does not exist"),
        ("fixed://absent", None, "fixed://absent does not exist"),
        ("lost://b/x", None, "storage for lost:// .* cannot be loaded: ModuleNotFoundError"),
        ("other://b/x", None, "other:// is not supported.* box://"),
    ]:
        with pytest.raises(UserError, match=message):
            harpist.run("total", path, output=output, in_process=True)


def test_the_default_lock_keeps_out_a_second_holder_until_the_first_has_gone(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr("harpist.io.storage.lease.RENEW_SECONDS", 0.1)
    storage, path = storage_for("box://lock"), "box://lock"
    with storage.lock(path) as first, storage.lock(path) as second:
        assert first and not second
    ended = run(sys.executable, "-c", "import os; print(os.getpid(), end='')").stdout
    (site / "buckets/lock").write_text(f"{os.uname().nodename} {ended}")
    with storage.lock(path) as third:
        assert third
    assert not storage.find(path)


def test_a_sample_is_cached_for_one_version_of_its_package(site, tmp_path, monkeypatch):
    command("sample", "squares", tmp_path / "squares", env=environment(site))
    assert (tmp_path / "squares/squares.csv").read_text().endswith("999,998001\n")
    assert "cannot be loaded" in refusal("sample", "lost", tmp_path / "x", env=environment(site))

    def last_number(site, number):
        monkeypatch.syspath_prepend(site)
        monkeypatch.setenv("LAST_NUMBER", number)
        with open(os.path.join(resolve_sample("sample:counting"), "n.csv")) as file:
            return file.read().split()[-1]

    monkeypatch.setenv("HARPIST_CACHE", str(tmp_path / "cache"))
    newer = install(tmp_path / "newer", version=2)
    assert [last_number(site, "5"), last_number(site, "6"), last_number(newer, "7")] == [*"557"]
    with pytest.raises(UserError, match="Did you mean counting"):
        resolve_sample("sample:countin")
