"""What the reports of `boost` and `forest` add to the common sections."""

from pathlib import Path

from harpist import Result
from harpist.learn.encoder import Encoder
from harpist.learn.report import class_sections, importance_sections
from harpist.report import Section, mark

_FEWEST_POINTS = 3  # Of a curve. Fewer are bars.


def sections(result: Result) -> list[Section]:
    """Return the columns' importance and effects, how each class fares, and the trees kept."""
    about = "Each column's share in how much the trees' splits lowered the loss."
    found = [*importance_sections(result, about), *_effects(result), *class_sections(result)]
    if any("holdout_loss" in row for row in result.history):
        kept = int(result.metrics["trees"])
        found.append(mark(f"{kept:,} kept", kept))
    return found


def _effects(result: Result) -> list[Section]:
    """Draw a curve for each leading column of numbers, and bars for one of categories."""
    effects, texts, columns = result["effects"], Encoder.saved_in(result).texts, []
    coded = {name for _, name, _ in texts.category_columns()}
    for name in dict.fromkeys(effects["column"].tolist()):
        rows = effects[effects["column"] == name]
        pairs = list(zip(rows["value"].tolist(), rows["effect"].tolist(), strict=True))
        unit = ", the trend in years" * (name in texts.dates) + ", in seconds" * (
            name in texts.durations
        )
        if name in texts.categories:
            pairs.sort(key=lambda pair: -pair[1])
        if name in coded or len(pairs) < _FEWEST_POINTS:
            columns.append({"name": name + unit, "bars": pairs})
        else:
            points = [(float(value), effect) for value, effect in pairs]
            columns.append({"name": name + unit, "points": points})
    what, schema = "prediction", result["schema"]
    if classes := schema["classes"]:
        what = f"probability of the class {classes[schema['positive'] if len(classes) == 2 else 0]}"
    about = (
        f"How far the mean {what} moves if every row is given that value, and all else stays. "
        "Of categories, the commonest are shown."
    )
    script, title = Path(__file__).with_suffix(".js"), "What the leading columns do"
    return [Section("effects", title, {"columns": columns}, script, about)] if columns else []
