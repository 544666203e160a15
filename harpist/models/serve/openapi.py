"""The OpenAPI description of the model that is being served. The page is made from it."""

import math
from contextlib import suppress
from typing import Any

from harpist import Result, UserError
from harpist.learn.encoder import Encoder
from harpist.models.plain import PlainModel, model_of
from harpist.models.serve.live import Loaded
from harpist.models.serve.methods import MAX_BATCH
from harpist.report.common import meaning_of
from harpist.version import __version__

_LISTED = 1000  # The most columns of a form, and the most categories of a column.
_UNSEEN = "test_", "holdout_"
_BASELINES = "popular", "recent"  # As in `test_popular_recall`.
_NO_SCORES = "loss", "log_loss", "rows", "users", "unknown"  # Those losses say little alone.

_REPLY = {"result": {}, "notes": {"type": "array", "items": {"type": "string"}}}
_HEALTH = {"status": {"const": "ok"}, "plugin": {"type": "string"}, "checksum": {"type": "integer"}}


def openapi_of(loaded: Loaded) -> dict[str, Any]:
    """Describe each route and, under `x-model`, what a person needs to use them."""
    result, legend = loaded.result, loaded.description.legend
    health = {
        "operationId": "health",
        "summary": "Say that the model is ready, and which it is.",
        "responses": {"200": _response("The model's plugin and checksum.", _HEALTH)},
    }
    paths = {f"/{name}": {"post": _operation(loaded, name)} for name in loaded.methods}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": result.declaration.title or f"A model of {result.plugin}",
            "description": loaded.description.purpose,
            "version": __version__,
        },
        "paths": paths | {"/health": paths.get("/health", {}) | {"get": health}},
        "x-model": {
            "checksum": loaded.checksum,
            "scores": _scores(loaded),
            "takes_texts": "vocabulary" in result and "encoder" not in result,
            "columns": _columns(result),
            "legend": [] if legend is None else [[*row.values()] for row in legend.records()],
        },
    }


def _operation(loaded: Loaded, name: str) -> dict[str, object]:
    """Describe a method's request and its replies. A very wide row is no example to read."""
    method = loaded.methods[name]
    content: dict[str, object] = {"schema": method.arguments.model_json_schema()}
    content |= (
        {} if method.example is None or loaded.width > MAX_BATCH else {"example": method.example}
    )
    return {
        "operationId": name,
        "summary": method.about,
        "requestBody": {"required": True, "content": {"application/json": content}},
        "responses": {
            "200": _response("What the method returned, and its doubts about the input.", _REPLY),
            "4XX": _response("What was wrong with the request.", {"error": {"type": "string"}}),
        },
    }


def _response(about: str, fields: dict[str, Any]) -> dict[str, object]:
    """Describe a JSON object that has all these fields."""
    schema = {"type": "object", "properties": fields, "required": [*fields]}
    return {"description": about, "content": {"application/json": {"schema": schema}}}


def _scores(loaded: Loaded) -> list[dict[str, object]]:
    """The metrics on rows that training did not see, and those that the model names."""
    metrics, phrases = loaded.result.metrics, loaded.result.declaration.metrics or {}
    unseen = [
        name
        for name in metrics
        if name.startswith(_UNSEEN) and name.partition("_")[2] not in _NO_SCORES
    ]
    compared = "holdout" if "holdout_loss" in metrics else "test"  # The rows of `baseline_*`.
    scores = {name: dict[str, float]() for name in [*unseen, *loaded.description.scores]}
    for name, value in metrics.items():
        part, _, rest = name.partition("_")
        kind, _, measure = rest.partition("_")
        if part == "baseline" and f"{compared}_{rest}" in unseen:
            scores[f"{compared}_{rest}"]["baseline"] = value
        elif kind in _BASELINES and f"{part}_{measure}" in unseen:
            scores[f"{part}_{measure}"][f"{kind} baseline"] = value
            del scores[name]
    return [
        {"name": name, "value": metrics[name], "baselines": it, "about": meaning_of(name, phrases)}
        for name, it in scores.items()
        if math.isfinite(metrics.get(name, math.nan))
    ]


def _columns(result: Result) -> list[dict[str, object]]:
    """The columns of a row, as far as the model tells them."""
    with suppress(UserError):  # A model need not answer for rows.
        model = model_of(result)
        if "encoder" in result:
            return _encoded_columns(model.encoder)
        if isinstance(model, PlainModel) and model.columns is not None:
            return [{"name": name, "kind": "number"} for name in model.columns]
    return []


def _encoded_columns(encoder: Encoder) -> list[dict[str, object]]:
    """What training saw in each column, in their order in a row without names."""
    numbers, texts = encoder.numbers, encoder.texts
    if len(encoder.inputs) > _LISTED:
        return []
    found: dict[str, dict[str, object]] = {name: {"kind": "number"} for name in numbers.names}
    if numbers.ranges is not None:
        for name, (low, high, _) in zip(numbers.names, numbers.ranges.T.tolist(), strict=True):
            found[name]["range"] = low, high
    found |= {name: {"kind": "duration"} for name in texts.durations}
    found |= {name: {"kind": "date"} for name in texts.dates}
    found |= {name: {"kind": "text"} for name in texts.prose}
    for name, known in texts.categories.items():
        found[name] = {"kind": "category", "count": len(known), "choices": known[:_LISTED]}
    names = encoder.inputs if encoder.layouts else encoder.feature_names()
    return [
        {"name": name, **found.get(key, {})}
        for name, key in zip(names, encoder.inputs, strict=True)
    ]
