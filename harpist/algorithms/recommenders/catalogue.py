"""Reads what a user knows of the items: their names, and lists of those to offer or leave out."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np

from harpist import File, Job, Names, Numbering, RawTable, TableOptions, UserError
from harpist.algorithms.recommenders.columns import ITEM_IDS, ITEM_NAMES, NONE, named_like
from harpist.algorithms.recommenders.scoring.side import Side
from harpist.learn.pairs.log import Log
from harpist.learn.spelling import spelled
from harpist.text import quoted, read_lines

_AreKnown = Callable[[list[str]], np.ndarray]  # Marks the ids that a model has.
_SEARCHED_COLUMNS, _MANY_IDS = 20, 10


class _ItemTable:
    """A table with a row for each item, of which every worker reads what it needs whole."""

    def __init__(self, job: Job, path: Path, flag: str, are_known: _AreKnown) -> None:
        try:
            self._job, self.table = job, RawTable(job, [File.at(path)], TableOptions())
        except UserError as error:
            raise UserError(f"{flag}: {error}") from error
        names = self.table.columns

        def likeness(column: int) -> tuple[bool, int]:
            known = int(are_known([*{names[column], *self.table.sample(column)}]).sum())
            return known > 0 and named_like(ITEM_IDS, names, [column]) is not None, known

        self.ids = max(range(min(len(names), _SEARCHED_COLUMNS)), key=likeness, default=0)
        # A first row of texts is easily taken for a header.
        self._lacks_header = self.table.has_header and are_known([names[self.ids]])[0]

    def read(self, *columns: int) -> list[list[str]]:
        """Return the cells of some columns, in the file's order."""
        texts = {column: Names() for column in columns}
        rows = self.table.chunks(texts=texts).whole()
        places = np.concatenate(self._job.allgather(rows.row_ids))
        found = []
        for (column, names), codes in zip(texts.items(), rows.codes.T, strict=True):
            cells = np.concatenate(self._job.allgather(np.array(names.texts(), object)[codes]))
            first = [self.table.columns[column]] if self._lacks_header else []
            found.append(first + cells[np.argsort(places)].tolist())
        return found


def listed_items(
    job: Job, items: Side, path: Path, flag: str, may_be_none: bool = False
) -> list[str]:
    """Read ids that stand one on each line or in a column of a table, and return the known ones.

    Even where there `may_be_none`, a long list without any is taken for a mistake.
    """

    def are_known(ids: list[str]) -> np.ndarray:
        return items.rows(ids) >= 0

    ids: list[str] | None = None
    with suppress(UserError):  # It may be Parquet or a workbook.
        ids = [*filter(None, read_lines(path, flag))]
    if ids is None or (ids and not are_known(ids).any()):
        try:
            table = _ItemTable(job, path, flag, are_known)
            ids = [*filter(None, table.read(table.ids)[0])]
        except UserError:
            if ids is None or len(ids) > 1:  # A header alone is an empty list.
                raise
    if ids and named_like(ITEM_IDS, ids[0].split(",")) is not None and not are_known(ids[:1])[0]:
        del ids[0]
    is_known = are_known(ids)
    unknown = [id for id, known in zip(ids, is_known, strict=True) if not known]
    if not is_known.any() and not (may_be_none and len(ids) < _MANY_IDS):
        such_as = f", such as {quoted(ids[0])}" if ids else ""
        raise UserError(
            f"{flag}: the model knows none of the items in {path}{such_as}. Its ids are like "
            f"{quoted(items.ids[0])}."
        )
    if unknown:
        job.note(f"Unknown items in {flag}: {len(unknown):,}, such as {quoted(unknown[0])}.")
    return [id for id, known in zip(ids, is_known, strict=True) if known]


def item_names(
    job: Job,
    log: Log,
    items: Numbering,
    given: Path | None,
    earlier: np.ndarray | None = None,
) -> np.ndarray | None:
    """Find each item's name, in the file or the column of --item-names or else in the log.

    `earlier` has a model's names of the first items. Only --item-names replaces those.
    """
    column = named_like(ITEM_NAMES, log.columns, log.others)
    if given is not None:
        # The flag's value arrives as a whole path, whatever was typed.
        ends = (c for c in log.others if str(given).lower().endswith(f"/{log.columns[c].lower()}"))
        column = next(ends, None)
        if column is None and str(given).endswith(f"/{NONE}"):
            return None
    if column is not None:
        names = _in_log(job, log, column, items, is_guess=given is None)
    else:
        names = None if given is None else _in_file(job, given, items)
    if earlier is not None:
        names = np.full(len(items), "", object) if names is None else names
        is_kept = names[: len(earlier)] == "" if given else earlier != ""
        np.copyto(names[: len(earlier)], earlier, where=is_kept)
    if names is not None and (nameless := int((names == "").sum())):
        job.note(f"Items without a name: {nameless:,}.")
    return names


def _in_file(job: Job, path: Path, items: Numbering) -> np.ndarray:
    """Read a table of ids and names. Of several rows for one item, the last counts."""
    numbers = {id: number for number, id in enumerate(items.texts())}

    def numbered(ids: list[str]) -> np.ndarray:
        return np.array([numbers.get(id, numbers.get(spelled(id), -1)) for id in ids], np.int64)

    file = _ItemTable(job, path, "--item-names", lambda ids: numbered(ids) >= 0)
    columns = file.table.columns
    others = [column for column in range(len(columns)) if column != file.ids]
    named = named_like(ITEM_NAMES, columns, others)
    if not (found := file.table.text_columns(others) if named is None else [named]):
        raise UserError(f"--item-names: {path} needs a column of ids and one of names")
    ids, texts = file.read(file.ids, found[0])
    if (rows := numbered(ids)).max() < 0:
        raise UserError(
            f"--item-names: {path} has none of the items, whose ids are like "
            f"{quoted(next(iter(numbers)))}"
        )
    job.note(f"Items' names are in {quoted(columns[found[0]])} of {path}.")
    names = np.full(len(items) + 1, "", object)
    names[rows] = [text.strip() for text in texts]
    return names[:-1]


def _in_log(job: Job, log: Log, column: int, items: Numbering, is_guess: bool) -> np.ndarray | None:
    """Give each item its commonest text. A guess is dropped if an item's rows seldom agree."""
    ids, texts = Names(), Names()
    chunks = log.chunks((), {log.item: ids, column: texts})
    keys = [np.ascontiguousarray(chunk.codes, np.int32).view(np.int64)[:, 0] for chunk in chunks]
    pairs, counts = np.unique(np.concatenate([np.empty(0, np.int64), *keys]), return_counts=True)
    id_codes, text_codes = pairs.view(np.int32).reshape(-1, 2).T
    cells = np.array([text.strip() for text in texts.texts()], object)[text_codes]
    tallies = Counter[tuple[int, str]]()
    for number, text, count in zip(
        *(each.tolist() for each in job.regroup_rows(items.of(ids)[id_codes], cells, counts)),
        strict=True,
    ):
        if number < len(items) and text not in log.missing_marks:
            tallies[number, text] += count
    best = dict(sorted(tallies, key=lambda key: (tallies[key], key[1])))  # The last one stays.
    agreeing = sum(tallies[key] for key in best.items())
    named, agreeing, rows = job.allreduce((len(best), agreeing, tallies.total()))
    if is_guess and (not named or 2 * (agreeing - named) < rows - named):
        return None
    job.note(f"Items' names are in {quoted(log.columns[column])}.")
    names = np.full(len(items), "", object)
    for number, text in chain.from_iterable(job.allgather([*best.items()])):
        names[number] = text
    return names
