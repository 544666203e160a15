"""Checks that a model gives a row one answer: by the command, in Python and in the service."""

import csv
import json
import re
import warnings
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from harpist import Documents, Frame, Job, JobError, Model, RawTable, Result, UserError, run
from harpist.errors import DataWarning
from harpist.io.data.arrow import spell
from harpist.io.options import DocumentOptions, TableOptions
from harpist.models.plain import model_of
from harpist.registry import PLUGINS, registered
from harpist.runtime.in_memory import Data
from harpist.runtime.plugins.options import OptionValue, options_of

Rows = list[dict[str, Any]]

_ROWS, _ALONE = 40, 4  # How many of the input's rows are tried; how many of them one by one.
_TOLERANCE = 1e-5


def require_one_answer(
    result: Result, data: Data, options: dict[str, OptionValue], folder: Path
) -> None:
    """Apply a result's model to the first rows of its input in every way, and compare."""
    try:
        model = model_of(result)
        kind, reader = (DocumentOptions, _texts) if model.takes_texts else (TableOptions, _table)
        known = {option.name for option in options_of(kind)} - {"columns", "exclude", "id_column"}
        read = run(
            reader, data, in_process=True, quiet=True, **{k: options[k] for k in known & {*options}}
        )
    except (UserError, JobError):
        return  # It has no model for rows, or its input is no dense table and no texts.
    column = result.options.get("text_column") or "text"
    rows = [{column: text} for text in read["rows"]] if model.takes_texts else read["rows"]
    if not isinstance(result.model, Model):
        try:
            model.apply(rows)
        except Exception:
            return  # A class of the plugin's own may take other rows than those of training.
    require_agreement(result, rows, folder)


def require_agreement(result: Result, rows: Rows, folder: Path) -> None:
    """Raise AssertionError if any way of applying a model answers otherwise than `apply` does."""
    model = model_of(result)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        expected = model.apply(rows)
        for way, answer in _answers(result, rows, folder):
            require_same(answer, expected, way)
        alone = [model.apply([row]) for row in rows[:_ALONE]]
        require_same(
            Frame.concatenate(alone), expected[: sum(map(len, alone))], "for each row alone"
        )


def require_same(found: Frame, expected: Frame, way: str) -> None:
    """Compare two answers, but for their ids."""
    for name in (name for name in expected if name != "id"):
        is_same = name in found.columns and len(found) == len(expected)
        if is_same and expected[name].dtype.kind == "f":
            scale = np.abs(np.nan_to_num(expected[name])).max(initial=0)
            is_same = np.allclose(
                found[name].astype(float), expected[name], 0, _TOLERANCE * scale, equal_nan=True
            )
        elif is_same:
            is_same = [*map(spell, found[name].tolist())] == [*map(spell, expected[name].tolist())]
        if not is_same:
            theirs = found[name][:8] if name in found.columns else "nothing"
            raise AssertionError(
                f"the model's {name!r} is {theirs} {way}, but {expected[name][:8]} by `apply` on a "
                "list of dicts"
            )


def _answers(result: Result, rows: Rows, folder: Path) -> Iterator[tuple[str, Frame]]:
    """Yield the model's answer by each way in that is installed."""
    import pyarrow as pa

    model, table = model_of(result), pa.Table.from_pylist(rows)
    yield "on an Arrow table", model.apply(table)
    if find_spec("pandas"):
        yield "on a frame of pandas", model.apply(table.to_pandas())
    if find_spec("polars"):
        import polars

        yield "on a frame of Polars", model.apply(polars.from_arrow(table))
    if find_spec("pydantic"):
        from harpist.models.serve.live import Loaded
        from harpist.models.serve.methods import methods_of

        served = Loaded(result, methods_of(result))
        first = next(iter(served.methods["apply"].arguments.model_fields))
        records = json.loads(served.answer("apply", {first: json.loads(_as_json(rows))}))["result"]
        yield "in the service", Frame({name: [row[name] for row in records] for name in records[0]})
    if result.origin or result.plugin in registered(PLUGINS):  # Workers can then find the model.
        for suffix, write in _WRITERS.items():
            write(rows, path := folder / f"rows.{suffix}")
            written = run("predict", result, path, in_process=True, quiet=True)
            yield f"by the command on {suffix}", _written_answer(written)


def _written_answer(written: Result) -> Frame:
    """Find the table of answers in a result of `predict`."""
    if "scores" in written and "predictions" not in written:
        return Frame({f"score_{n}": it for n, it in enumerate(written["scores"].T, 1)})
    return written["predictions" if "predictions" in written else next(iter(written))]


def _as_json(rows: Rows) -> str:
    """Write rows as JSON, with dates and durations as text."""
    return json.dumps(rows, default=spell)


def _write_csv(rows: Rows, path: Path) -> None:
    """Write rows as Python's own module does."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def _write_parquet(rows: Rows, path: Path) -> None:
    """Write rows with their types."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.Table.from_pylist(rows), path)


def _write_workbook(rows: Rows, path: Path) -> None:
    """Write rows as a sheet. A cell cannot hold a list, nor can a text be a formula."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book = Workbook()
    for cells in [list(rows[0]), *(row.values() for row in rows)]:
        plain = (spell(c) if isinstance(c, list) else c for c in cells)
        book.active.append(
            [ILLEGAL_CHARACTERS_RE.sub(" ", c) if isinstance(c, str) else c for c in plain]
        )
    for cell in (cell for row in book.active for cell in row if cell.data_type == "f"):
        cell.data_type = "s"
    book.save(path)


_WRITERS: dict[str, Callable[[Rows, Path], object]] = {
    "csv": _write_csv,
    "parquet": _write_parquet,
    "json": lambda rows, path: path.write_text(_as_json(rows)),
    "xlsx": _write_workbook,
}


def _table(job: Job, table: RawTable) -> dict[str, Rows]:
    """A plugin that returns a table's first rows."""
    from harpist import Names

    if table.is_sparse:
        raise UserError("sparse rows have no other spelling")
    chosen = table.chosen()
    texts = {column: Names() for column in table.text_columns(chosen)}
    padded = (c for c in chosen if any(re.match(r"0\d", cell) for cell in table.sample(c)))
    texts |= {column: Names() for column in padded}
    numbers = [c for c in chosen if c not in texts and table.columns[c] not in table.units]
    texts |= {column: Names() for column in chosen if column not in numbers}
    chunk = table.chunks(numbers, texts).whole()[:_ROWS]
    columns = {
        c: [None if v != v else v for v in it.tolist()]
        for c, it in zip(numbers, chunk.values.T, strict=True)
    }
    for (column, names), codes in zip(texts.items(), chunk.codes.T, strict=True):
        columns[column] = [text or None for text in np.array(names.texts(), object)[codes]]
    return {
        "rows": [{table.columns[c]: columns[c][row] for c in chosen} for row in range(len(chunk))]
    }


def _texts(job: Job, documents: Documents) -> dict[str, list[str]]:
    """A plugin that returns the first texts that are not blank."""
    from scipy.sparse import csr_array

    if documents.has_counts or documents.result is not None:
        raise UserError("counts have no other spelling")
    found: list[str] = []

    def keep(texts: list[bytes]) -> csr_array:
        found.extend(" ".join(text.decode().split()) for text in texts[:_ROWS] if text.strip())
        return csr_array((len(texts), 0), dtype=np.int32)

    documents.count(keep)
    return {"rows": found[:_ROWS]}
