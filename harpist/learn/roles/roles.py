"""Decides the role of every column, and tells the user."""

from __future__ import annotations

from collections.abc import Sequence

from harpist.errors import UserError, listing
from harpist.io.data.frame import Frame
from harpist.io.data.matching import are_nameless
from harpist.learn.roles.guessing import PLAIN_CATEGORY, Guess, Role, by_type, guessed
from harpist.learn.roles.names import Meaning, meaning_of
from harpist.learn.roles.options import ColumnOptions, LearnerOptions
from harpist.runtime.inputs.raw_table import RawTable
from harpist.runtime.job.job import Job

_USUAL_TARGETS = ("target", "label", "class", "y")
_FEATURES: tuple[Role, ...] = ("number", "duration", "category", "date", "text")
_BY_FLAG = "it is named by --{}"
_HEADINGS: dict[Role, str] = {
    "target": "Target",
    "weight": "Weights",
    "id": "The rows' id, and no feature",
    "number": "Numbers",
    "duration": "Durations, in seconds",
    "category": "Categories",
    "date": "Dates, as a trend and seasons",
    "text": "Prose, read as words",
    "ignored": "Left out",
}


class Roles:
    """The role of each of a table's columns. All workers make it together.

    A sparse table has no named columns: all are numbers, and LIBSVM's labels are the target.

    Args:
        table: The table.
        options: What the user said. With `LearnerOptions` the table has a target, and every kind
            of column can be a feature. With `ColumnOptions` only numbers and booleans can.

    Attributes:
        targets: The columns to predict.
        is_target_text: Whether the target's values are texts.
        id: The column that names the rows, or None.
        kept: The columns that `--keep-columns` names.
        unused_categories: The columns of categories that are left out for not being numbers.
    """

    def __init__(self, table: RawTable, options: ColumnOptions) -> None:
        self._table, self._options = table, options
        self._roles, self._unused = dict[str, Guess](), dict[str, Guess]()
        self._flagged: set[str] = set()
        self.id: str | None = None
        self.targets, self.is_target_text = list[str](), False
        self.unused_categories: list[str] = []
        if table.is_sparse:
            self._check_sparse()
            self.kept, self._chosen = list[str](), list[str]()
            return
        if [*table.columns] == ["id", "topic", "weight"] and not options.columns:
            raise UserError(
                f"{table.path} has a row for each of a document's main topics. For a row for each "
                "document, pass the result's folder. To use these rows, name their --columns."
            )
        self.kept = self._named(options.keep_columns, "keep-columns")
        self._chosen = [table.columns[column] for column in table.chosen()]
        if isinstance(options, LearnerOptions):
            self._take_targets(options)
            self._assign("weight", options.weight_column, "weight-column")
            self._assign("text", options.text_column, "text-column")
            self._require_numeric(self.having("weight"), "weights")
        if options.id_column is not None:
            [self.id] = self._named([options.id_column], "id-column")
            if self.id not in self._chosen:
                self._roles.setdefault(self.id, Guess("id", _BY_FLAG.format("id-column")))
        self._take_features()

    def having(self, *roles: Role) -> list[str]:
        """List the columns that have any of some roles.

        Args:
            *roles: Of number, duration, category, date, text, id, target, weight and ignored.

        Returns:
            Their names, in the order of the table or of `--columns`.
        """
        order = dict.fromkeys([*self._chosen, *self._roles])
        return [name for name in order if name in self._roles and self._roles[name].role in roles]

    def change(self, column: str, role: Role, reason: str) -> None:
        """Give a column another role, for what reading all its rows has shown.

        Args:
            column: Its name.
            role: Its new role.
            reason: A clause that says why, such as "it is constant".
        """
        self._roles[column] = Guess(role, reason)

    def note_unused(self, column: str, reason: str) -> None:
        """Record that a numeric column has turned out to be constant or blank.

        It stays among the numbers, where it gets no weight, but the user is told that it is unused.

        Args:
            column: Its name.
            reason: A clause that says which.
        """
        self._unused[column] = Guess("ignored", reason)

    @property
    def merges_spellings(self) -> bool:
        """Whether `1` and `1.0`, or `true` and `TRUE`, become one category in training."""
        return self._options.detect_roles

    def is_named_category(self, column: str) -> bool:
        """Say whether `--categories` names a column.

        Args:
            column: Its name.

        Returns:
            True if it does.
        """
        return column in self._named(self._options.categories, "categories")

    def is_detected(self, column: str) -> bool:
        """Say whether a column's role is open to detection.

        Args:
            column: Its name.

        Returns:
            False if a flag gave the role, or turned detection off.
        """
        return self._options.detect_roles and column not in self._flagged

    def layouts(self) -> list[list[str]]:
        """List the orders that columns may have in new rows without a header.

        Returns:
            The features; all that the flags left; all but the targets; and all. Each comes once.
        """
        if self._table.is_sparse:
            return []
        names, features = list(self._table.columns), {*self.having(*_FEATURES)}
        given = {*self._chosen} - {*self.having("target", "weight")}
        found = (
            [name for name in self._chosen if name in features]
            if self._options.columns and not self.targets
            else [name for name in names if name in features],
            [name for name in names if name in features or name in given],
            [name for name in names if name not in self.targets],
            names,
        )
        return [list(layout) for layout in dict.fromkeys(map(tuple, found))]

    def told(self, job: Job) -> dict[str, Frame]:
        """Note the roles in a few lines.

        Args:
            job: The running job.

        Returns:
            The file `roles`, with `column, role, reason`. A sparse table has none.
        """
        if self._table.is_sparse:
            return {}
        shown = {name: self._roles[name] for name in self._table.columns if name in self._roles}
        shown |= self._unused
        for role, heading in _HEADINGS.items():
            groups: dict[str, list[str]] = {}
            for name, reason in ((n, it.reason) for n, it in shown.items() if it.role == role):
                is_plain = role not in ("id", "ignored") and (
                    role != "category" or reason == PLAIN_CATEGORY.reason
                )
                groups.setdefault("" if is_plain else f" ({reason})", []).append(name)
            most = 100 if role == "ignored" else 12
            if lines := [listing(names, most) + reason for reason, names in groups.items()]:
                job.note(f"{heading}: {'; '.join(lines)}.")
        roles, reasons = zip(*shown.values(), strict=True)
        columns = {
            "role": [role.replace("duration", "number") for role in roles],
            "reason": reasons,
        }
        return {"roles": Frame({"column": list(shown), **columns})}

    def _named(self, names: Sequence[str] | None, flag: str) -> list[str]:
        """Find the columns that a flag names."""
        return [self._table.columns[self._table.find(name, f"--{flag}")] for name in names or ()]

    def _assign(self, role: Role, name: str | None, flag: str) -> None:
        """Give a role to the column that a flag names, unless another flag has."""
        for column in self._named([name] if name else [], flag):
            if column in self._roles:
                raise UserError(
                    f"--{flag} names {column!r}, which has the role of {self._roles[column].role}. "
                    "The flags for roles must name different columns."
                )
            self._roles[column] = Guess(role, _BY_FLAG.format(flag))
            self._flagged.add(column)

    def _check_sparse(self) -> None:
        """Refuse what a sparse table cannot have."""
        table, options = self._table, self._options
        flags = [options.categories, options.numbers, options.keep_columns]
        if isinstance(options, LearnerOptions):
            self.targets = ["label"]
            flags += [options.text_column, options.target]  # type: ignore[list-item]
            if any(flags) or table.first_index is None:
                raise UserError(
                    f"{table.path} is sparse, so it must be LIBSVM, whose labels are the target"
                )
            if options.weight_column:
                if not options.weight_column.isdecimal():
                    raise UserError(
                        "in LIBSVM, --weight-column is the last index, which holds the weights"
                    )
                self.change(options.weight_column, "weight", _BY_FLAG.format("weight-column"))
        if any(flags):
            raise UserError(f"{table.path} is sparse, so it has no columns to name or to keep")

    def _take_targets(self, options: LearnerOptions) -> None:
        """Find the columns to predict."""
        names, target = self._table.columns, options.target
        usual = [name for name in names if name.lower() in _USUAL_TARGETS]
        usual = [name for name in usual if name.lower() != "y"] or usual  # It may be a coordinate.
        if target is None and len(usual) != 1:
            raise UserError(
                f"name a --target to predict. {self._table.path} has {listing(names, 20)}"
            )
        listed = [target] if isinstance(target, str) else target or usual
        # A name with a comma in it arrives in pieces.
        whole = [name for name in (",".join(listed), ", ".join(listed)) if name in names]
        self.targets = self._named(whole[:1] or listed, "target")
        for name in self.targets:
            self._assign("target", name, "target")
        if target is None:
            self.change(usual[0], "target", "it has a usual name for that")
        if len(self.targets) > 1:
            self._require_numeric(self.targets, "one of several targets")
        first = self.targets[0]
        self.is_target_text = self.is_named_category(first) or self._holds_text(first)

    def _holds_text(self, name: str) -> bool:
        """Whether a column holds anything but numbers."""
        return self._table.kinds([self._table.find(name, "")])[0] not in (
            "number",
            "blank",
            "duration",
        )

    def _require_numeric(self, names: list[str], purpose: str) -> None:
        """Refuse a column of text."""
        for name in filter(self._holds_text, names):
            raise UserError(f"column {name!r} holds text, but numbers are needed for {purpose}")

    def _take_features(self) -> None:
        """Give every other column its role: by a flag, or else by what it looks like."""
        table, options = self._table, self._options
        for role, flag in (("category", "categories"), ("number", "numbers")):
            for name in dict.fromkeys(self._named(getattr(options, flag), flag)):
                if name in self._chosen and name not in self.targets:
                    self._assign(role, name, flag)  # type: ignore[arg-type]
        places = {name: place for place, name in enumerate(table.columns)}
        free = [name for name in self._chosen if name not in self._roles]
        kinds = dict(zip(free, table.kinds([places[name] for name in free]), strict=True))
        elements = {table.columns[c] for columns in table.vectors.values() for c in columns}
        is_array = are_nameless(free) and table.format != "csv"
        may_be_id = len(free) > 1 and not options.columns
        for name, kind in kinds.items():
            if not options.detect_roles or name in elements or (is_array and kind == "number"):
                self._roles[name] = by_type(kind)
            else:
                cells = table.sample(places[name])
                self._roles[name] = guessed(name, kind, cells, not places[name], may_be_id)
        self._take_one_id()
        if not isinstance(options, LearnerOptions):
            self._take_only_numbers({name for name in free if kinds[name] == "boolean"})
        reason = "it is not in --columns" if options.columns else _BY_FLAG.format("exclude")
        for name in table.columns:
            if name not in self._roles and name not in table.vectors:
                is_flagged = options.columns or options.exclude
                self.change(name, "ignored", reason if is_flagged else "it only labels the rows")
        self.require_features()

    def _take_one_id(self) -> None:
        """Of several ids, keep the user's, or else the first that is named as one."""
        ids = sorted(self.having("id"), key=lambda name: meaning_of(name) is not Meaning.ID)
        self.id = self.id or next(iter(ids), None)
        for name in ids:
            if name != self.id:
                self.change(name, "ignored", "it is a further id")

    def _take_only_numbers(self, booleans: set[str]) -> None:
        """Leave out what is no number. True and false count as 1 and 0."""
        for name in self.having("number"):
            is_named = self._options.columns or name in self._flagged
            if name in (self._table.kept_before or ()) and not is_named:
                self.change(name, "ignored", "the earlier job only kept it")
        booleans -= {*(self._table.kept_before or ())}
        for name in self.having("category", "date", "text", "duration"):
            role, reason = self._roles[name]
            cells = self._table.sample(self._table.find(name, ""))
            is_asked = self._options.columns and self.is_detected(name)
            if name in booleans or (is_asked and all(cell.isdecimal() for cell in cells)):
                self.change(
                    name,
                    "number",
                    "it holds true and false" if name in booleans else _BY_FLAG.format("columns"),
                )
            else:
                self.change(name, "ignored", reason.partition(", which")[0])
                self.unused_categories += [name] * (role == "category")

    def require_features(self) -> None:
        """Raise `UserError` if no column is left to learn from."""
        if self._table.is_sparse or self.having(*_FEATURES):
            return
        left_out = [f"{name} ({self._roles[name].reason})" for name in self.having("ignored", "id")]
        purpose = f"left to predict {self.targets[0]!r} from" if self.targets else "of numbers"
        raise UserError(
            f"{self._table.path} has no column {purpose}."
            + f" Left out: {listing(left_out, 8, 200)}. See --numbers and --categories."
            * bool(left_out)
        )
