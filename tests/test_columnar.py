"""Typed columns are read from their buffers, and threads change nothing about what is read."""

import csv
import gzip
import io
import pickle
import zipfile
from collections import Counter
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.sparse import csr_array
from scipy.special import expit
from workers import on_workers, write

from harpist import Dense, Names, RawTable, UserError
from harpist.algorithms.moments import column_sums, group_sums
from harpist.algorithms.moments.keys import Groups
from harpist.algorithms.sgd.linear.batch.logistic import add_logistic
from harpist.algorithms.sgd.linear.batch.rows import Batch
from harpist.io.data.buffers import as_coded_cells
from harpist.io.data.names import Encoder
from harpist.io.options import TableOptions
from harpist.io.parsing.cells import CodedCells
from harpist.io.parsing.records import BadData, Records, Syntax
from harpist.io.storage.listing import list_files
from harpist.kernels.columns import Columns
from harpist.learn.quantiles import finder
from harpist.runtime.inputs import scan

ROWS = 900


def read(job, path, threads, numbers, texts):
    """This worker's chunks, read in blocks of about 30 rows, and the texts of their codes."""
    names = {column: Names() for column in texts}
    with patch.object(job, "threads", threads), patch.object(scan, "BLOCK_BYTES", 500):
        table = RawTable(job, list_files([str(path)], []), TableOptions())
        return list(table.chunks(numbers, names)), list(names.values())


def zipped(content):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("notes.csv", content)
    return stream.getvalue()


def in_order(job, chunks, names):
    """All workers' numbers and texts, in the order of the input."""
    texts = [np.array(each.texts(), object) for each in names]
    mine = [
        Dense(
            c.values,
            c.row_ids,
            names=np.column_stack([t[codes] for t, codes in zip(texts, c.codes.T, strict=True)]),
        )
        for c in chunks
    ]
    rows = Dense.concatenate([chunk for share in job.allgather(mine) for chunk in share])
    rows = rows[np.argsort(rows.row_ids)]
    assert rows.row_ids.tolist() == list(range(len(rows)))
    return rows.values, rows.names.T.tolist()


@pytest.mark.parametrize("rows", [0, 1, 63, 200])
def test_slices_of_columns_with_nulls_become_the_rows_that_python_sees(rows):
    random = np.random.default_rng(rows)
    columns = [
        pa.array(random.integers(-(2**31), 2**31, 300), mask=random.random(300) < share)
        .cast(kind, safe=False)
        .slice(offset, rows)
        for offset, kind in enumerate(["double", "float", "int64", "int32"])
        for share in (0, 0.3, 1)
    ]
    strided = random.normal(size=(rows, 2)).astype(np.float32)[:, 1]
    expected = np.array([*(column.to_pylist() for column in columns), strided], float).T
    values, some = Columns([*columns, strided], rows), np.arange(rows)[::-7]
    np.testing.assert_array_equal(np.asarray(values), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(values)), expected)
    np.testing.assert_array_equal(values[some, 2:9], expected[some, 2:9])


@pytest.mark.parametrize(
    ("add_by_group", "tolerance"), [(group_sums.add, 1e-9), (column_sums.add_by_group, 1e-11)]
)
def test_columns_are_summed_in_place_as_numpy_sums_their_rows(add_by_group, tolerance):
    """One column starts with an outlier, which costs digits if it stays the centre."""
    random = np.random.default_rng(0)
    cells = random.integers(-3, 4, (30_000, 4)) + np.array([1e9, 0, 0, 0])
    cells[0, 1], cells[:15_000, 2], cells[random.random(30_000) < 0.2, 0] = 1e7, np.nan, np.nan
    kinds, groups = ["double", "int64", "float", "int32"], random.integers(0, 3, 30_000)
    columns = [pa.array(c, from_pandas=True).cast(k) for c, k in zip(cells.T, kinds, strict=True)]
    lots = [Columns([column[n : n + 11_000] for column in columns], 11_000) for n in (0, 11_000)]
    sums, rows = np.zeros((4, len(group_sums.FIELDS), 4)), np.array([0, 0, 0, 30_000])
    for lot, members in zip(
        [*lots, cells[22_000:]], np.split(groups, [11_000, 22_000]), strict=True
    ):
        add_by_group(lot, members, sums, rows)
        column_sums.add(lot, sums[3])
    found, parts = (
        group_sums.statistics(sums, rows),
        [*(cells[groups == n] for n in range(3)), cells],
    )
    for name, twin in {
        "missing": lambda part: np.isnan(part).sum(axis=0),
        "nonzero": lambda part: (abs(part) > 0).sum(axis=0),
        "minimum": lambda part: np.nanmin(part, axis=0),
        "maximum": lambda part: np.nanmax(part, axis=0),
        "sum_squares": lambda part: np.nansum(part**2, axis=0),
        "mean": lambda part: np.nanmean(part, axis=0),
        "variance": lambda part: np.nanvar(part, axis=0, ddof=1),
    }.items():
        np.testing.assert_allclose(found[name], np.concatenate([*map(twin, parts)]), tolerance)


def test_a_dictionary_gives_codes_only_to_the_texts_that_occur_and_in_their_order():
    indices = pa.array([0, 4, None, 2, 4, 3, 5, 1], pa.int8())
    column = pa.DictionaryArray.from_arrays(indices, ["cut", "b", "", None, "b", "a", "unused"])
    cells, encoder = as_coded_cells(column[1:]), Encoder()
    assert isinstance(cells, CodedCells)
    assert encoder.encode(cells, 10).tolist() == [0, 1, 1, 0, 1, 2, 0]
    assert encoder.cells().texts() == ["b", "", "a"]
    assert encoder.tallies[:3].tolist() == [[3, 10], [3, 11], [1, 15]]


@pytest.mark.parametrize("code", [-1, 2])
def test_a_code_outside_its_dictionary_is_refused(code):
    with pytest.raises(BadData, match="1, 'a code is not in its dictionary"):
        as_coded_cells(pa.DictionaryArray.from_arrays([0, code], ["a", "b"], safe=False))


def test_groups_of_several_columns_keep_their_numbers_as_the_table_grows():
    random, groups = np.random.default_rng(0), Groups({name: Names() for name in "abc"})
    known = {}
    for rows in (1, 5, 300, 2, 5000):
        codes = random.integers(0, 12, (rows, 4), np.int32)
        expected = [known.setdefault(tuple(row[:3]), len(known)) for row in codes.tolist()]
        assert groups.of(codes).tolist() == expected and len(groups) == len(known)


@on_workers(counts=(1, 3))
def test_row_groups_with_other_dictionaries_or_none_give_the_texts_that_were_written(job, folder):
    random = np.random.default_rng(0)
    words = [f"word {row // 200 + n}" for row, n in enumerate(random.integers(0, 3, ROWS))]
    words[300:450] = [None] * 150  # All of a row group.
    words[450:600] = [f"once {row}" for row in range(150)]  # Too many to be kept as codes.
    words[7::50] = [None] * 18
    numbers = [None if row % 7 == 0 else row // 100 for row in range(ROWS)]
    strings = {kind: pa.array(words, kind) for kind in ("string", "large_string", "string_view")}
    digits = [None if number is None else str(number) for number in numbers]
    table = pa.table({"number": numbers, "digits": digits, **strings})
    with pq.ParquetWriter(stream := io.BytesIO(), table.schema) as writer:
        for first in range(0, ROWS, 150):
            writer.write_table(table.slice(first, 150))
            writer.write_table(table.slice(0, 0))
    path = write(job, folder / "words.parquet", stream.getvalue())
    for threads in (1, 3):
        chunks, names = read(job, path, threads, [0, 1], [0, 2, 3, 4])
        values, texts = in_order(job, chunks, names)
        np.testing.assert_array_equal(values, np.array([numbers, numbers], float).T)
        assert texts == [[cell or "" for cell in cells] for cells in [digits, *[words] * 3]]
        counts = Counter(dict(zip(names[1].texts(), names[1].counts.tolist(), strict=True)))
        assert all(counts.values()) and sum(job.allgather(counts), Counter()) == Counter(texts[1])


@on_workers(counts=(1, 3))
def test_threads_read_the_same_rows_in_the_same_order_and_find_the_first_fault(job, folder):
    """The quoted texts look like rows, so that many guesses of a row's start are wrong."""
    notes = ["1,x\n" * (row % 40 * (row % 9 == 0)) + "end" for row in range(ROWS)]
    lines = ["n,note\n", *(f'{row},"{note}"\n' for row, note in enumerate(notes))]
    faulty = [*lines[:700], "oops,a\n", *lines[700:800], "worse,b\n", *lines[800:]]
    line = 1 + "".join(lines[:700]).count("\n")
    for name, encode in {"csv": bytes, "csv.gz": gzip.compress, "zip": zipped}.items():
        path = write(job, folder / f"notes.{name}", encode("".join(lines).encode()))
        wrong = write(job, folder / f"wrong.{name}", encode("".join(faulty).encode()))
        for threads in (2, 5):
            chunks, names = read(job, path, threads, [0], [1])
            firsts = [chunk.row_ids[0] for chunk in chunks]
            values, [texts] = in_order(job, chunks, names)
            assert firsts == sorted(firsts)
            assert values[:, 0].tolist() == list(range(ROWS)) and texts == notes
            with pytest.raises(UserError, match=f"line {line:,}: column 'n' holds 'oops'"):
                read(job, wrong, threads, [0], [1])


def test_fields_get_one_code_only_if_they_are_the_same_text():
    random = np.random.default_rng(0)
    few = ["", "a", "a ", '"a"', "1234567", "12345678", "123456789", "\x08", "\x011234567"]
    few += [f"2024-01-01 {hour:02}:00:00Z" for hour in range(24)] + ['"say ""a"""']
    few += ["x" * place + "y" + "x" * (69 - place) for place in range(70)]
    for texts in (few, [str(n) * (n % 5) for n in range(30_000)]):  # More than there are slots.
        cells = random.choice(np.array(texts, object), 40_000).tolist()
        records = Records.of("".join(f"x,{cell}\n" for cell in cells).encode(), Syntax())
        [coded, xs] = CodedCells.of_fields(records, records.firsts[:-1], [1, 0])
        assert xs.texts() == ["x"] * len(cells) and len(xs.few.bounds) == 1
        assert coded.texts() == [row[0].strip() if row else "" for row in csv.reader(cells)]
        assert texts is not few or len(coded.few.bounds) < 10_000


@on_workers(counts=(1, 3))
def test_quantiles_of_values_that_repeat_are_numpys_on_any_threads(job, folder):
    random, shares = np.random.default_rng(0), [0, 0.1, 0.11, 0.5, 0.9, 1]
    normal = random.normal(size=(30_000, 7))
    values = np.where(random.random(normal.shape) < [0, 0.1, 0.5, 0.9, 1, 0, 0], 0, normal)
    values[:, 5], values[::3, 6] = random.integers(0, 10, len(values)), np.nan
    facts = (~np.isnan(values)).sum(axis=0), np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    for threads, sample in ((1, values[::3]), (3, values[::3]), (3, None)):
        cells = finder.QuantileFinder()
        for chunk in np.array_split(values, 10)[job.rank :: job.size]:
            cells.keep(chunk)
        with patch.object(job, "threads", threads), patch.object(finder, "SORTED_CELLS", 1000):
            found = cells.find(job, shares, *facts, None if job.rank else sample)
        np.testing.assert_allclose(found, np.nanquantile(values, shares, axis=0).T, 1e-14)


def test_the_logistic_kernel_matches_its_twin():
    random = np.random.default_rng(0)
    dense, targets = random.normal(size=(200, 16)).astype("f4"), random.integers(0, 2, (200, 1))
    counts, sparse = random.choice([0, 1, 1, 1, 2.5], 200), random.random((200, 3)).round()
    batch = Batch(dense, csr_array(sparse), targets.astype(float), counts, np.zeros(200))
    for scale in (0, 1, 300):
        weights, gradient = scale * random.normal(size=20), np.zeros(20)
        margins = np.hstack([dense, sparse, np.ones((200, 1))]) @ weights
        loss, slopes = add_logistic(batch, counts, weights, gradient)
        expected = counts * (expit(margins) - targets[:, 0])
        assert loss == pytest.approx(counts @ np.logaddexp(0, margins * (1 - 2 * targets[:, 0])))
        np.testing.assert_allclose(slopes[:, 0], expected, atol=1e-4)
        np.testing.assert_allclose(gradient, [*expected @ dense, 0, 0, 0, 0], atol=1e-3)
