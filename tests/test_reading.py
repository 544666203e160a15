"""Tables read by several workers: nothing is lost or repeated, and faults name their place."""

import bz2
import gzip
import io
import lzma
import os
import time
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from workers import on_master, on_workers, write

from harpist import Dense, File, Sparse, UserError
from harpist.io.formats import text_part
from harpist.io.options import TableOptions
from harpist.io.storage.listing import list_files
from harpist.io.storage.local import LocalStorage
from harpist.runtime.inputs import scan
from harpist.runtime.inputs.changes import require_unchanged, watch
from harpist.runtime.inputs.tables import open_table

VALUES = np.round(np.random.default_rng(0).normal(size=(60, 4)), 3)
VALUES[np.random.default_rng(1).random(VALUES.shape) < 0.5] = 0
VALUES[0], VALUES[-1, 0] = [1.5, 2, 3, 4], 0.5


def opened(job, path, kind=Dense, **options):
    return open_table(job, list_files([str(path)], []), TableOptions(**options), {kind})


def gathered(job, chunks):
    """Everyone's rows in order of their ids, which must count from 0."""
    chunks = [chunk for share in job.allgather(list(chunks)) for chunk in share]
    rows = type(chunks[0]).concatenate(chunks)
    assert sorted(rows.row_ids) == list(range(len(rows)))
    return rows[np.argsort(rows.row_ids)]


def blocks_of(size):
    return patch.multiple(scan, BLOCK_BYTES=size, ROUND_BLOCKS=3)


def as_csv(values, header="a,b,c,d\n"):
    return (header + "".join(",".join(map(repr, row)) + "\n" for row in values.tolist())).encode()


def as_libsvm(values, first=1):
    rows = ([f"{c + first}:{v!r}" for c, v in enumerate(row) if v] for row in values.tolist())
    return "".join(" ".join(["-1", *row]) + "\n" for row in rows).encode()


def as_csr(values):
    matrix = scipy.sparse.csr_array(values)
    arrays = matrix.indptr + 1, matrix.indices + 1, matrix.data
    return "".join(",".join(map(repr, array.tolist())) + ",\n" for array in arrays).encode()


def saved(save):
    def encode(values):
        save(stream := io.BytesIO(), values)
        return stream.getvalue()

    return encode


ENCODINGS = {
    "csv": as_csv,
    "gzip": lambda values: gzip.compress(as_csv(values)),
    "bzip2": lambda values: bz2.compress(as_csv(values)),
    "xz": lambda values: lzma.compress(as_csv(values)),
    "zstd": lambda values: pa.compress(as_csv(values), "zstd", asbytes=True),
    "utf-16": lambda values: as_csv(values).decode().encode("utf-16"),
    "npy": saved(np.save),
    "npy by column": saved(
        lambda stream, values: np.save(stream, np.asfortranarray(values, ">f8"))
    ),
    "parquet": saved(lambda s, v: pq.write_table(pa.table(list(v.T), names=list("abcd")), s, 17)),
    "libsvm": as_libsvm,
    "libsvm from 0": lambda values: gzip.compress(as_libsvm(values, 0)),
    "csr": as_csr,
    "csr in gzip": lambda values: gzip.compress(as_csr(values)),
    "npz": saved(lambda stream, v: scipy.sparse.save_npz(stream, scipy.sparse.csr_array(v))),
    "npz by column": saved(
        lambda stream, v: scipy.sparse.save_npz(stream, scipy.sparse.csc_array(v))
    ),
}


@on_workers
def test_every_format_gives_the_same_rows_as_one_file_or_several(job, folder):
    for name, encode in ENCODINGS.items():
        for number, rows in {2: VALUES[:25], 9: VALUES[25:26], 10: VALUES[26:]}.items():
            write(job, folder / name / f"part-{number}", encode(rows))
        for skipped, content in {"part-5": "", "_SUCCESS": "x", ".part-2.crc": "x"}.items():
            write(job, folder / name / skipped, content)
        for path in (write(job, folder / f"{name}.one", encode(VALUES)), folder / name):
            with blocks_of(100):
                dense, sparse = opened(job, path), opened(job, path, Sparse)
                for rows in (dense, dense, [opened(job, path).whole()]):
                    np.testing.assert_array_equal(gathered(job, rows).values, VALUES, name)
                np.testing.assert_array_equal(gathered(job, sparse).values.toarray(), VALUES, name)


@on_workers
def test_a_cut_at_any_offset_loses_and_repeats_nothing(job, folder):
    """Some cells hold what looks like rows, so that guesses go wrong."""
    names = [
        "plain",
        "two\nlines",
        'say "hi"',
        '\n1,"x",2\n3,y,4\n',
        "",
        ",\r\n,",
        '"\n"',
        "x\r" * 9,
    ] * 2
    cells = ['"' + name.replace('"', '""') + '"' for name in names]
    for line_end in ("\n", "\r\n", "\r"):
        lines = [
            "a,name,b",
            *(f"{n},{cell},-{n}.5" for n, cell in enumerate(cells)),
            "",
            '16,5" nail,-16.5',
        ]
        text = line_end.join(lines).encode()
        for path in (write(job, folder / "t", text), write(job, folder / "z", gzip.compress(text))):
            chunks = opened(job, path, id_column="name")
            for size in (1, 7, 30) if line_end == "\r\n" else (5, 1000):
                with blocks_of(size), patch.object(text_part, "_OVERRUN_BYTES", 2):
                    rows = gathered(job, chunks)
                assert rows.values.tolist() == [[n, -n - 0.5] for n in range(17)]
                assert rows.ids.tolist() == [*names, '5" nail']


@on_workers
def test_one_file_is_shared_among_the_workers(job, folder):
    values = np.random.default_rng(0).random((3000, 4))
    for name in ("csv", "gzip", "npy", "parquet", "libsvm", "csr"):
        with blocks_of(2000):
            rows = opened(job, write(job, folder / name, ENCODINGS[name](values))).whole()
        assert 0.7 < len(rows) * job.size / len(values) < 1.3, name


@on_workers
def test_a_worker_without_rows_still_knows_the_columns(job, folder):
    rows = opened(job, write(job, folder / "t", "id,x,y\n007,1,2\n"), id_column="id").whole()
    assert rows.values.shape[1:] == (2,) and rows.columns == ["x", "y"]
    assert job.allreduce(rows.ids.tolist(), "concat") == ["007"]


@on_workers
def test_faults_name_the_true_line_whoever_reads_them(job, folder):
    rows = [f'{n},"two\nlines",{n}\n' if n % 10 == 0 else f"{n},x,{n}\n" for n in range(10_000)]
    line = 2 + 9000 + 900
    faults = {
        "1,x,oops\n": "column 'b' holds 'oops'",
        "1,x\n": "2 fields, but the table has 3 columns: '1,x'",
        "1,x,2,3\n": "4 fields",
        '1,"open,2\n': "a quote",
    }
    for bad_row, problem in faults.items():
        text = "".join(
            ["a,name,b\n", *rows[:9000], bad_row, *rows[9000:], "later,x,fault\n"]
        ).encode()
        for name, content in {"t.csv": text, "t.gz": gzip.compress(text)}.items():
            with pytest.raises(UserError, match=f"{name}, line {line:,}: .*{problem}"):
                opened(job, write(job, folder / name, content)).whole()


@on_workers(counts=(1, 3))
def test_an_endless_line_or_quote_is_refused(job, folder):
    for rest, problem in {
        "1," + "9" * 400_000: "longer than the limit",
        '1,"' + "x\n" * 200_000: "not closed",
    }.items():
        text = ("a,b\n" + "1,2\n" * 50_000 + rest).encode()
        for content in (text, gzip.compress(text)):
            with (
                patch.object(text_part, "MAX_RECORD_BYTES", 50_000),
                blocks_of(10_000),
                pytest.raises(UserError, match=f"line 50,002: .*{problem}"),
            ):
                opened(job, write(job, folder / "t", content)).whole()


@on_workers
def test_a_column_that_the_sample_does_not_settle_is_settled_by_the_whole(job, folder):
    text = "whole,late,words,never\n" + "1,,,\n" * 5000 + "2.1,2.1,hello,\n"
    rows = gathered(job, opened(job, write(job, folder / "t", text)))
    assert rows.columns == ["whole", "late", "never"] and "words" in "".join(
        job.broadcast(job.parts.log.notes)
    )
    np.testing.assert_array_equal(rows.values[-2:], [[1, np.nan, np.nan], [2.1, 2.1, np.nan]])


@on_workers(counts=(1, 3))
def test_files_are_matched_by_column_name_and_must_agree(job, folder):
    write(job, folder / "1.csv", "a,b\n1,2\n")
    write(job, folder / "2.csv", " B ;A\n4;3\n")
    write(job, folder / "3.csv", "a,b\n")
    assert gathered(job, opened(job, folder)).values.tolist() == [[1, 2], [3, 4]]
    for content, problem in {
        "a,c\n1,2\n": "lacks b and adds c",
        "1,2,3\n": "has 3, not 2",
        "1 1:2\n": "LIBSVM",
    }.items():
        with pytest.raises(UserError, match=f"4.csv.*{problem}"):
            opened(job, write(job, folder / "4.csv", content).parent)


@on_workers(counts=(1, 2))
def test_columns_are_chosen_by_name_or_number(job, folder):
    for name in ("csv", "parquet", "npy", "libsvm"):
        path = write(job, folder / name, ENCODINGS[name](VALUES))
        np.testing.assert_array_equal(
            gathered(job, opened(job, path, columns=["4", "2"])).values, VALUES[:, [3, 1]]
        )
        np.testing.assert_array_equal(
            gathered(job, opened(job, path, exclude=["1"])).values, VALUES[:, 1:]
        )
    assert opened(job, folder / "csv", columns=["C", "a"]).columns == ["c", "a"]
    with pytest.raises(UserError, match=r"no column 'e'.*a, b, c, d"):
        opened(job, folder / "csv", columns=["e"])


@on_workers(counts=(1, 3))
def test_libsvm_keeps_labels_and_names_bad_entries(job, folder):
    path = write(job, folder / "t", "# about\n+1 qid:3 3:1.5 1:2 # note\n-1\n2.5 2:NA\n")
    rows = gathered(job, opened(job, path, Sparse))
    assert rows.labels.tolist() == [1, -1, 2.5]
    np.testing.assert_array_equal(rows.values.toarray(), [[2, 0, 1.5], [0, 0, 0], [0, np.nan, 0]])
    faults = {
        "2:x": "not a number",
        "7": "index:value",
        "1:3": "repeats",
        "0:1": "--first-index 0",
        "99999999999:1": "limit",
    }
    for entry, problem in faults.items():
        with pytest.raises(UserError, match=f"line 30,001: '{entry}' .*{problem}"):
            opened(job, write(job, path, "1 1:1\n" * 30_000 + f"1 1:1 {entry}\n")).whole()


@on_workers(counts=(1,))
def test_damaged_files_are_named(job, folder):
    damaged = {
        name: ENCODINGS[name](VALUES)[:-20]
        for name in ("gzip", "bzip2", "xz", "zstd", "npy", "parquet", "npz", "csr")
    }
    damaged |= {
        "csr columns": b"1,3,4\n1,1,2\n5,6,7,\n8\n",
        "utf-16": ENCODINGS["utf-16"](VALUES)[:-1],
    }
    for name, content in damaged.items():
        with pytest.raises(UserError, match=name):
            opened(
                job, write(job, folder / name, content), format="csr" if "columns" in name else None
            ).whole()
    with pytest.raises(UserError, match="--format csv or --format csr"):
        opened(job, write(job, folder / "t", "1,2,4\n1,1,2\n5,6,7\n"))


@on_workers(counts=(1, 3))
def test_parquet_nulls_and_types(job, folder):
    from decimal import Decimal

    columns = {
        "i": [1, None, 3],
        "flag": [True, False, None],
        "money": [Decimal("0.10")] * 3,
        "name": list("abc"),
    }
    on_master(job, lambda: pq.write_table(pa.table(columns), folder / "t"))
    rows = gathered(job, opened(job, folder / "t", id_column="name"))
    np.testing.assert_array_equal(rows.values, [[1, 1, 0.1], [np.nan, 0, 0.1], [3, np.nan, 0.1]])
    assert rows.ids.tolist() == list("abc")


def edit_in_place(path, old, new):
    """Keeps the size and the modification time."""
    before = path.stat()
    time.sleep(0.02)  # The clock of file times ticks every few milliseconds.
    path.write_bytes(path.read_bytes().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def after_all(job, action):
    job.barrier()
    on_master(job, action)


@on_workers
def test_a_file_that_changes_between_passes_is_named_on_every_worker(job, folder):
    text, path = b"a,b\n" + b"1,2\n" * 50, folder / "in/2"
    write(job, folder / "in/1", text)
    for content, change, problem in [
        (text, lambda: path.write_bytes(text + b"3,4\n"), "changed"),
        (text, lambda: path.write_bytes(text[:30]), "changed"),
        (text, lambda: edit_in_place(path, b"1,2", b"3,4"), "changed"),
        (text, lambda: edit_in_place(path, b"1,2", b"1,x"), "changed"),  # Not "is not a number".
        (text, path.unlink, "was deleted"),
        (gzip.compress(text), lambda: path.write_bytes(gzip.compress(text)[:-9]), "changed"),
        (gzip.compress(text), path.unlink, "was deleted"),
        (ENCODINGS["parquet"](VALUES), lambda: path.write_bytes(text), "changed"),
    ]:
        write(job, path, content)
        chunks = opened(job, path if content.startswith(b"PAR1") else folder / "in")
        chunks.whole()
        after_all(job, change)
        with pytest.raises(UserError, match=f"in/2 {problem}"):
            chunks.whole()


@on_workers
def test_a_file_that_is_replaced_in_the_middle_of_a_pass_is_named(job, folder):
    path = write(job, folder / "t", "a,b\n" + "1,2\n" * 500)
    other = write(job, folder / "other", "a,b\n" + "3,4\n" * 500)
    with blocks_of(20), pytest.raises(UserError, match="/t changed while the job was running"):
        for number, _ in enumerate(opened(job, path)):
            if number == job.rank == 0:
                other.replace(path)


@on_workers
def test_without_strictness_only_sizes_and_times_count(job, folder):
    path = write(job, folder / "t", "a\n1\n")
    files = [File.at(path), File(str(folder), 0, 0, is_folder=True)]
    after_all(job, lambda: edit_in_place(path, b"1", b"2"))
    require_unchanged(job, files, is_strict=False)
    after_all(job, lambda: os.utime(path, (1, 1)))
    with pytest.raises(UserError, match="/t changed"):
        require_unchanged(job, files, is_strict=False)


@on_workers
def test_a_copy_on_another_host_is_compared_with_itself(job, folder):
    path = write(job, folder / "t", "a\n1\n")
    files = [replace(File.at(path), modified=1.0, revision="other", host="the launcher's")]
    watch(job, files)
    require_unchanged(job, files, is_strict=True)
    after_all(job, lambda: edit_in_place(path, b"1", b"2"))
    with pytest.raises(UserError, match="/t changed"):
        require_unchanged(job, files, is_strict=True)


@on_workers
def test_the_workers_share_the_look_ups_of_urls(job, folder):
    files = {url: File(url, 1, 1.0) for url in (f"file:///part-{n}" for n in range(100))}
    with patch.object(LocalStorage, "find", side_effect=files.get) as find:
        require_unchanged(job, files.values(), is_strict=True)
    counts = job.allgather(find.call_count)
    assert sum(counts) == 100 and min(counts) > 0


def test_folders_and_globs_are_listed_in_natural_order(tmp_path):
    for name in (
        "b/part-10.csv",
        "b/part-2.csv",
        "a[1].csv",
        "b/_tmp/x.csv",
        "b/c/.hidden.csv",
        "b/c/x.txt",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b/c/loop").symlink_to(tmp_path / "b")

    def listed(pattern):
        return [file.name for file in list_files([str(tmp_path / pattern)], [])]

    assert listed("") == ["a[1].csv", "x.txt", "part-2.csv", "part-10.csv"]
    assert listed("b/*.csv") == ["part-2.csv", "part-10.csv"]
    assert listed("**/*.csv") == ["a[1].csv", "part-2.csv", "part-10.csv"]
    assert listed("a[1].csv") == ["a[1].csv"]
    with pytest.raises(UserError, match="named twice"):
        list_files([str(tmp_path), str(tmp_path / "b")], [])
