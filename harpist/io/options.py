"""What a user may say about a table, where detection would be wrong or in doubt."""

from dataclasses import dataclass
from typing import Annotated, Literal

from harpist.errors import UserError

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}


@dataclass(frozen=True, kw_only=True)
class DialectOptions:
    separator: Annotated[str | None, "between fields: a character, ::, tab or space"] = None
    header: Annotated[bool | None, "whether the first row names the columns"] = None
    skip_lines: Annotated[int | None, "lines to pass over at the top of each file"] = None
    skip_footer: Annotated[int | None, "lines to pass over at the end, not counting empty ones"] = (
        None
    )
    decimal: Annotated[Literal[".", ","] | None, "the decimal mark"] = None
    quote: Annotated[str, "the quote character, or none"] = '"'
    missing: Annotated[list[str] | None, "further spellings of a missing value"] = None
    bad_values: Annotated[Literal["error", "missing"], "what text in a numeric column is"] = "error"

    def __post_init__(self) -> None:
        for flag, sign in (("--separator", self.separator_sign), ("--quote", self.quote_sign)):
            sign = ":" if (flag, sign) == ("--separator", "::") else sign
            if sign and (len(sign) > 1 or not sign.isascii() or sign.isalnum() or sign in "\r\n"):
                raise UserError(f"{flag} must be one punctuation character, not {sign!r}")
        for flag, lines in (("--skip-lines", self.skip_lines), ("--skip-footer", self.skip_footer)):
            if lines is not None and lines < 0:
                raise UserError(f"{flag} must be at least 0, not {lines}")

    @property
    def separator_sign(self) -> str | None:
        return _SEPARATORS.get(self.separator or "", self.separator)

    @property
    def quote_sign(self) -> str:
        return "" if self.quote == "none" else self.quote


@dataclass(frozen=True, kw_only=True)
class DocumentOptions(DialectOptions):
    format: Annotated[
        Literal["text", "csv", "jsonl", "parquet", "orc", "ldac", "uci", "harp"] | None,
        "the input's format, if detection is in doubt",
    ] = None
    document: Annotated[Literal["file", "line"] | None, "what a document is in plain text"] = None
    text_column: Annotated[str | None, "the column with the text (default: text)"] = None
    id_column: Annotated[str | None, "the column that names each document (default: id)"] = None
    keep_columns: Annotated[list[str] | None, "columns to carry into the output"] = None


@dataclass(frozen=True, kw_only=True)
class RatingOptions(DialectOptions):
    format: Annotated[
        Literal["csv", "parquet", "orc", "npy", "npz"] | None,
        "the input's format, if detection is in doubt",
    ] = None
    user_column: Annotated[str | None, "by name or number (default: by its name, or the first)"] = (
        None
    )
    item_column: Annotated[str | None, "likewise, or the second"] = None
    rating_column: Annotated[str | None, "likewise, or the third"] = None


@dataclass(frozen=True, kw_only=True)
class TableOptions(DialectOptions):
    format: Annotated[
        Literal["csv", "parquet", "orc", "npy", "npz", "libsvm", "csr"] | None,
        "the input's format, if detection is in doubt",
    ] = None
    columns: Annotated[list[str] | None, "read only these columns, by name or number"] = None
    exclude: Annotated[list[str] | None, "leave out these columns"] = None
    id_column: Annotated[str | None, "the column that names each row"] = None
    first_index: Annotated[Literal[0, 1] | None, "the first column's number in LIBSVM"] = None
