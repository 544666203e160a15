"""Turns a request's body into a method's arguments, and refuses those that would cost too much."""

import re
from collections.abc import Mapping
from itertools import islice

from pydantic import ValidationError
from pydantic_core import from_json
from starlette.exceptions import HTTPException

from harpist.models.serve.live import Loaded
from harpist.models.serve.methods import MAX_BATCH

MAX_CONTAINERS = 250_000  # Lists and objects. Each takes 2 bytes in JSON, and up to 200 in Python.
MAX_KEYS = 50_000  # The different ones in all rows, beyond the width. Each is matched by name.
MAX_PRODUCT = 200_000  # The rows times a whole number, such as `top`.
MAX_CELLS = 5_000_000  # The rows times the model's width. An empty row is as wide as any.

_TEXT = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')


def arguments_in(body: bytes, loaded: Loaded, name: str) -> dict[str, object]:
    """Check a body, and return the arguments that it gives for the method of this name."""
    try:
        parsed = loaded.methods[name].arguments.model_validate(_parsed(body))
    except ValidationError as error:
        raise HTTPException(422, _worded(error)) from None
    given = {key: value for key, value in parsed if key in parsed.model_fields_set}
    _require_bounded(given, loaded.width, loaded.description.costly)
    return given


def _require_bounded(given: dict[str, object], width: int, costly: Mapping[str, int]) -> None:
    """Refuse what multiplies the work. The first argument is a list of rows, or their columns."""
    first, batch = next(iter(given.items()), ("", None))
    columns = batch.values() if isinstance(batch, dict) else [batch]
    rows = max((len(column) for column in columns if isinstance(column, list)), default=1)
    for name, value in given.items():
        if isinstance(value, int) and rows * value > MAX_PRODUCT:
            raise HTTPException(422, f"{name}: times the {first}, it is over {MAX_PRODUCT:,}")
        if value and rows > costly.get(name, rows):
            raise HTTPException(422, f"{name}: it takes at most {costly[name]:,} rows at a time")
    if rows > (most := max(1, MAX_CELLS // width)):
        raise HTTPException(422, f"{first}: a model {width:,} cells wide takes {most:,} at a time")
    records = (row for row in batch if isinstance(row, dict)) if isinstance(batch, list) else ()
    if len(set().union(*records)) > width + MAX_KEYS:
        raise HTTPException(422, f"{first}: they have over {MAX_KEYS:,} different keys")


def _parsed(body: bytes) -> dict[str, object]:
    """Read a JSON object. What is cut off here is too long, and so is refused anyway."""
    if _containers(body) > MAX_CONTAINERS and _containers(_TEXT.sub(b"", body)) > MAX_CONTAINERS:
        raise HTTPException(413, f"the body has over {MAX_CONTAINERS:,} lists and objects")
    try:
        found = from_json(body or b"{}")
    except ValueError as error:
        raise HTTPException(400, f"the body: Invalid JSON: {error}") from None
    if not isinstance(found, dict):
        raise HTTPException(422, "the body: Input should be an object")
    return {name: _cut(it) if isinstance(it, dict) else it for name, it in _cut(found).items()}


def _containers(text: bytes) -> int:
    """Count the opening brackets."""
    return text.count(b"[") + text.count(b"{")


def _cut(entries: dict[str, object]) -> dict[str, object]:
    """Keep one entry more than is allowed. Pydantic would word an error for each of the rest."""
    return dict(islice(entries.items(), MAX_BATCH + 1))


def _worded(error: ValidationError) -> str:
    """Name one field's fault. Of a union's alternatives, the one that went furthest tells most."""
    faults = error.errors(include_url=False, include_context=False, include_input=False)
    worst = max(faults, key=lambda it: (len(it["loc"]), not it["type"].endswith("_type")))
    place = "".join(f"[{part}]" for part in worst["loc"][1:] if isinstance(part, int))
    return f"{str(worst['loc'][0])[:100]}{place}: {worst['msg']}"
