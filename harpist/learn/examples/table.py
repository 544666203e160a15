"""A table with a column to predict, for a learner that streams its rows."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from harpist.io.options import TableOptions
from harpist.io.storage.file import File
from harpist.learn.encoder.reading import places_in, require_same_kind
from harpist.learn.examples.leaks import warn_of_leaks
from harpist.learn.examples.source import Columns, Source
from harpist.learn.examples.splitting import Split
from harpist.learn.examples.survey import MemoryCheck, Rounding, Survey, Surveyor
from harpist.learn.roles import LearnerOptions, Roles
from harpist.learn.roles.guessing import FEWEST_ROWS
from harpist.learn.roles.names import names_a_person
from harpist.runtime.inputs.raw_table import RawTable
from harpist.runtime.job.job import Job
from harpist.spill import SpillStore


class LabelledTable:
    """A table with a column to predict, of which only the start has been read.

    A learner calls `fit`, perhaps `split`, and then takes the `lots` of its `source`. All workers
    call each method together.

    Args:
        job: The running job.
        files: The table's files.
        options: How to read them, and the roles of their columns.

    Attributes:
        roles: The roles of its columns.
        source: Its rows, after `fit`.
    """

    source: Source

    def __init__(self, job: Job, files: list[File], options: LearnerOptions) -> None:
        self._job, self._options = job, options
        self._table = RawTable(job, files, TableOptions.like(options))
        self.roles = Roles(self._table, options)
        self._files: dict[str, object] = {}

    @classmethod
    def read(cls, job: Job, files: list[File], options: LearnerOptions) -> LabelledTable:
        """Open an input. Harpist calls this for a parameter of this type.

        Args:
            job: The running job.
            files: The input's files.
            options: The user's options.

        Returns:
            The table.
        """
        return cls(job, files, options)

    def fit(
        self,
        store: SpillStore,
        *,
        classifies: bool | None = None,
        also: Sequence[str] = (),
        in_small_pieces: bool = False,
        check: MemoryCheck | None = None,
        keeps_gaps: bool = False,
        rounds: Rounding = "never",
    ) -> Survey:
        """Read the rows, fit the encoder, and tell the user the roles.

        Args:
            store: Where the rows wait.
            classifies: Whether the target is a class. By default its values decide.
            also: More columns to read as text, such as that of `split`.
            in_small_pieces: Cut the rows finely, for a learner that shuffles the pieces.
            check: A function that refuses a model too large for memory. It gets the numbers of
                numeric columns, of categories, of their texts' bytes, and of outputs.
            keeps_gaps: Whether the learner has a rule of its own for missing cells, so that the
                user is not told that they count as the mean.
            rounds: When a large table may wait as float32, for a learner that computes in it:
                "never", "always", or "for classes", which is while the target has few values.

        Returns:
            What was learnt about the table.
        """
        job, table, roles = self._job, self._table, self.roles
        texts = dict.fromkeys([*roles.having("duration", "date", "category", "text"), *also])
        weight = next(iter(roles.having("weight")), None)
        columns = Columns(
            roles.having("number"), [*texts], roles.targets, roles.is_target_text, weight
        )
        places = {name: place for place, name in enumerate(table.columns)}
        self.source = Source(job, table, places, columns, table.first_index)
        surveyor = Surveyor(job, self.source, roles, store, in_small_pieces, rounds)
        self._survey = surveyor.survey(classifies, self._options.date_order, check, keeps_gaps)
        self._files = {**roles.told(job), **self._survey.encoder.files()}
        warn_of_leaks(job, self.source)
        return self._survey

    def unround(self, store: SpillStore) -> None:
        """Read the rows again if `fit` rounded them for classes, and the target is a number.

        Args:
            store: Where they wait.
        """
        if self._job.allreduce(int(self.source.is_narrowed)):
            for _ in self.source.stage(store, in_small_pieces=False):
                pass

    def column(self, name: str, flag: str) -> str:
        """Find a column that the user has named, or raise `UserError`.

        Args:
            name: Its name in any letter case, or its number from 1.
            flag: The option that named it.

        Returns:
            Its name in the table.
        """
        return self._table.columns[self._table.find(name, flag)]

    def split(self, share: float | None = None, by: str | None = None) -> Split:
        """Choose the rows to hold out, evenly from each class unless a column decides.

        Args:
            share: The share of the rows. By default a fifth, up to 100,000 rows.
            by: A `column` that `fit` has `also` read. Of dates, the latest rows are held out, and
                of any other, whole groups.

        Returns:
            The split.
        """
        rule = None
        if by is not None:
            is_date = by in self._survey.encoder.texts.dates
            is_date = is_date or self._table.kinds([self._table.find(by, "")]) == ["date"]
            rule = by, is_date, self._options.date_order
        split = Split(self._job, self.source, self._survey, share, rule)
        known = self._survey.encoder.texts.categories
        people = [n for n in known if names_a_person(n) and len(known[n]) >= FEWEST_ROWS]
        if split.share and by is None and people:
            self._job.note(
                f"Rows of one {people[0]!r} are both trained on and held out, so the scores hold "
                f"only for those that are known. For new ones, pass "
                f"--split-by {shlex.quote(people[0])}."
            )
        return split

    def alike(self, table: RawTable, store: SpillStore, in_small_pieces: bool = False) -> Source:
        """Read other rows that have the target, such as those of `--test`, after `fit`.

        Args:
            table: Their table.
            store: Where they wait.
            in_small_pieces: As for `fit`.

        Returns:
            Those rows, with this table's encoder.
        """
        encoder, roles = self._survey.encoder, self.roles
        require_same_kind(table, encoder)
        whole = [layout for layout in encoder.layouts if {*roles.targets} <= {*layout}]
        layouts = [[*encoder.inputs, *roles.targets], *whole] if table.has_header else whole
        places = places_in(
            table, layouts, [] if table.is_sparse else [*encoder.needed, *roles.targets]
        )
        numbers = () if table.is_sparse else encoder.numbers.used
        columns = Columns(numbers, encoder.texts.names, roles.targets, roles.is_target_text)
        source = Source(self._job, table, places, columns, encoder.numbers.first_index, is_new=True)
        source.encoder = encoder
        for _ in source.stage(store, in_small_pieces):
            pass
        return source

    def files(self) -> dict[str, object]:
        """Give what a learner must return with its model, after `fit`.

        Returns:
            The files of the encoder, and `roles`.
        """
        return self._files
