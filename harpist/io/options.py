"""What a user may say about an input, where detection would be wrong or in doubt.

The text in each annotation is the option's `--help`.
"""

from dataclasses import dataclass, fields
from typing import Annotated, Literal, Self

from harpist.errors import UserError
from harpist.registry import FORMATS, AlsoRegistered, Formerly

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_QUOTES = {"none": "", "double": '"', "backslash": '"'}
_FORMAT_HELP = "the input's format, if it is not detected; installed packages may add others"


@dataclass(frozen=True, kw_only=True)
class DialectOptions:
    """How delimited text is written. Every reader has these; `TableOptions` explains them."""

    separator: Annotated[str | None, "what separates fields: a character, ::, tab or space"] = None
    header: Annotated[bool | None, "whether the first row names the columns"] = None
    skip_lines: Annotated[int | None, "how many lines to skip at the top of each file"] = None
    skip_footer: Annotated[
        int | None, "how many filled lines to skip at the end of each file; 0 keeps a row of totals"
    ] = None
    decimal: Annotated[Literal[".", ","] | None, "the decimal mark"] = None
    quote: Annotated[
        str, "the quote character, none, or how quotes are escaped: double or backslash"
    ] = '"'
    missing: Annotated[list[str] | None, "more spellings of a missing value"] = None
    bad_values: Annotated[
        Literal["error", "missing"], "whether text in a numeric column is an error or is missing"
    ] = "error"
    encoding: Annotated[str | None, "the text's encoding, such as utf-8 or cp1251"] = None
    sheet: Annotated[str | None, "a workbook's sheet, by name or number"] = None

    def __post_init__(self) -> None:
        for flag, sign in (("--separator", self.separator_sign), ("--quote", self.quote_sign)):
            sign = ":" if (flag, sign) == ("--separator", "::") else sign
            if sign and (len(sign) > 1 or not sign.isascii() or sign.isalnum() or sign in "\r\n"):
                raise UserError(f"{flag} must be one punctuation character, not {sign!r}")
        for flag, lines in (("--skip-lines", self.skip_lines), ("--skip-footer", self.skip_footer)):
            if lines is not None and lines < 0:
                raise UserError(f"{flag} must be at least 0, not {lines}")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise UserError(
                f"--encoding must be a name such as utf-8 or cp1251, not {self.encoding!r}"
            ) from None

    @classmethod
    def like(cls, other: "DialectOptions") -> Self:
        """Convert another reader's options, for an input that may be read in either way.

        Args:
            other: Those options.

        Returns:
            Options of this class, with the other's values wherever both have the same name.
        """
        names = [field.name for field in fields(cls) if hasattr(other, field.name)]
        return cls(**{name: getattr(other, name) for name in names})

    @property
    def separator_sign(self) -> str | None:
        """The separator itself, where the user gave a name such as `tab`."""
        return _SEPARATORS.get(self.separator or "", self.separator)

    @property
    def quote_sign(self) -> str:
        """The quote character, or an empty string if there is none."""
        return _QUOTES.get(self.quote, self.quote)


@dataclass(frozen=True, kw_only=True)
class DocumentOptions(DialectOptions):
    """How to read documents. None means to detect it. A column is given by name or by number.

    It also has the fields of `TableOptions` from `separator` on.

    Attributes:
        format: The name of a built-in or registered format.
        document: Whether each file or each line of plain text is a document.
        text_column: The column that holds the text. By default it is `text`.
        id_column: The column that names each document. By default it is `id`, if there is one.
        keep_columns: Columns to copy into the output.
    """

    format: Annotated[
        Literal["text", "csv", "json", "jsonl", "parquet", "orc", "ldac", "uci", "harp"] | None,
        _FORMAT_HELP,
        AlsoRegistered(FORMATS),
    ] = None
    document: Annotated[
        Literal["file", "line"] | None, "whether each file or each line of plain text is a document"
    ] = None
    text_column: Annotated[str | None, "the column with the text (default: text)"] = None
    id_column: Annotated[str | None, "the column that names each document (default: id)"] = None
    keep_columns: Annotated[list[str] | None, "columns to copy into the output"] = None


@dataclass(frozen=True, kw_only=True)
class RatingOptions(DialectOptions):
    """How to read ratings. None means to detect it. A column is given by name or by number.

    It also has the fields of `TableOptions` from `separator` on.

    Attributes:
        format: The name of a built-in or registered format.
        user_column: The column of users. By default one so named; without a header, the first.
        item_column: The column of items. By default one so named; without a header, the second.
        rating_column: The column of ratings or weights, or `none`. It is found likewise, third.
        by_position: Whether columns without a usual name are taken in order under a header too.
    """

    format: Annotated[
        Literal["csv", "json", "jsonl", "parquet", "orc", "npy", "npz"] | None,
        _FORMAT_HELP,
        AlsoRegistered(FORMATS),
    ] = None
    user_column: Annotated[
        str | None, "the users' column (default: one so named; without a header, the first)"
    ] = None
    item_column: Annotated[
        str | None, "the items' column (default: one so named; without a header, the second)"
    ] = None
    rating_column: Annotated[
        str | None,
        "the ratings' column, or none (default: one so named; without a header, the third)",
    ] = None
    by_position: Annotated[
        bool, "take columns without a usual name in order, even under a header", Formerly(True)
    ] = False


@dataclass(frozen=True, kw_only=True)
class TableOptions(DialectOptions):
    """How to read a table. None means to detect it. A column is given by name or by number.

    Attributes:
        format: The name of a built-in or registered format.
        columns: The only columns to read.
        exclude: Columns to leave out.
        id_column: The column that names each row.
        first_index: Whether the columns of a LIBSVM file count from 0 or from 1.
        separator: What lies between fields: one character, `::`, `tab` or `space`.
        header: Whether the first row names the columns.
        skip_lines: How many lines to skip at the top of each file.
        skip_footer: How many lines to skip at the end of each file, not counting empty ones. With
            0, even a row of totals is data.
        decimal: The decimal mark.
        quote: The quote character, `none`, or how `"` is escaped: `double` or `backslash`.
        missing: Spellings of a missing value, besides the usual ones.
        bad_values: Whether text in a numeric column is an error or a missing value.
        encoding: The name of the text's encoding.
        sheet: A workbook's sheet, by its name or its number from 1.
    """

    format: Annotated[
        Literal["csv", "json", "jsonl", "parquet", "orc", "npy", "npz", "libsvm", "csr"] | None,
        _FORMAT_HELP,
        AlsoRegistered(FORMATS),
    ] = None
    columns: Annotated[list[str] | None, "read only these columns, by name or number"] = None
    exclude: Annotated[list[str] | None, "leave out these columns"] = None
    id_column: Annotated[str | None, "the column that names each row"] = None
    first_index: Annotated[
        Literal[0, 1] | None, "whether the columns of a LIBSVM file count from 0 or from 1"
    ] = None
