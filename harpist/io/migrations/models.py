"""Gives the models of format 1 an encoder, made from the files that they had in its place."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from harpist.io.data.columns import NumberedColumns, find_column
from harpist.io.data.matching import are_nameless
from harpist.io.migrations.previews import preview_of

Stored: TypeAlias = Any  # A `Result`, which lies in a layer above this one.

_UNSTORED_COLUMNS = 20  # A table without a header may have had so many more after the last number.


def added_values(manifest: Mapping[str, Any]) -> dict[str, Callable[[Stored], object]]:
    """Give what makes each value that today's models store, and this one did not."""
    files = manifest["files"].keys()
    if manifest["format"] > 1 or manifest.get("package", "harpist") != "harpist":
        return {}
    if {"schema.value.json", "means.npy", "coefficients.csv"} <= files:
        return {"encoder": _of_schema, "schema": _schema}
    preview = {"preview": preview_of} if "preview.value.json" in files else {}
    if "columns.csv" in files and (preview or "components.npy" in files):
        is_of_texts = "rarity.npy" in files
        return {**preview} if is_of_texts else {"encoder": _of_columns, "means": _means, **preview}
    if {"anchors.npy", "scaling.npy"} <= files and not manifest["options"].get("embed"):
        return {"encoder": _of_vectors, "means": _no_means}
    return {**preview}


def _schema(result: Stored) -> dict[str, object]:
    """What is left of a linear model's schema, without its columns."""
    schema = result["schema.value.json"]
    return {key: schema.get(key, False) for key in ("classes", "loss", "is_softmax")}


def _of_schema(result: Stored) -> dict[str, object]:
    """The encoder of a linear model, whose `schema` named its columns by role."""
    schema = result["schema.value.json"]
    columns, classes = schema["columns"], schema["classes"]
    names, numbers, prose = columns["all"], columns["numbers"], columns.get("prose")
    targets = [columns["target"], *columns.get("more_targets", ())]
    features = {*numbers, *columns["texts"], prose}
    layouts = [[n for n in names if n in features], [n for n in names if n not in targets], names]
    outputs = len(classes) if classes and len(classes) > 2 else len(targets)
    slopes = result["coefficients"]["coefficient"].reshape(outputs, -1)[:, 1:].any(axis=0)
    unused = [name for name, is_used in zip(numbers, slopes, strict=False) if not is_used]
    encoder = _encoder(result, numbers, unused, layouts if names else [], columns["first_index"])
    encoder["texts"] |= {
        "categories": dict(zip(columns["texts"], schema["categories"], strict=True)),
        "prose": [prose] if prose else [],
    }
    target = {"columns": targets, "classes": classes, "is_text": columns["target_is_text"]}
    return encoder | {"target": target}


def _of_columns(result: Stored) -> dict[str, object]:
    """The encoder of a model that stored only its numeric columns and their means."""
    return _of_names(result, result["columns"]["column"].tolist())


def _of_vectors(result: Stored) -> dict[str, object]:
    """The encoder of a flight of vectors, which named their columns if they were its input."""
    return _of_names(result, result.get("columns") or NumberedColumns(len(result["scaling"]))[:])


def _no_means(result: Stored) -> np.ndarray:
    """Such a flight kept none, and refused rows with gaps."""
    return np.full(len(result["scaling"]), np.nan)


def _of_names(result: Stored, names: list[str]) -> dict[str, object]:
    """The encoder of some numeric columns."""
    layouts: list[Sequence[str]] = [names]
    if are_nameless(names):
        last = max(int(name.removeprefix("column_")) for name in names)
        layouts += [NumberedColumns(last + more) for more in range(_UNSTORED_COLUMNS)]
    return _encoder(result, names, [], layouts, result.manifest.get("first_index"))


def _means(result: Stored) -> np.ndarray:
    """The means that were stored with the columns."""
    return result["columns"]["mean"]


def _encoder(
    result: Stored,
    numbers: list[str],
    unused: list[str],
    layouts: Sequence[Sequence[str]],
    first_index: int | None,
) -> dict[str, Any]:
    """An encoder of numbers alone. It knows no units or ranges, and forgives no other spelling."""
    id_column, names = result.options.get("id_column"), layouts[-1] if layouts else ()
    if id_column and (id_column.isdecimal() and int(id_column) <= len(names) and len(layouts) > 1):
        id_column = names[find_column(id_column, names, "--id-column")]
    return {
        "numbers": {
            "names": numbers,
            "unused": unused,
            "missing": result.options.get("missing") or [],
            "decimal": result.options.get("decimal") or ".",
            "units": None,
            "first_index": first_index,
        },
        "texts": {"dates": {}, "prose": [], "is_forgiving": False},
        "layouts": layouts,
        "target": None,
        "id_column": id_column,
        "kept": [],
    }
