"""What the reports of `boost` and `forest` add to the common sections."""

from pathlib import Path

from harpist import Result
from harpist.learn.encoder import Encoder
from harpist.learn.report import Verdict, class_sections, importance_sections
from harpist.report import Section, late_change, left_out, mark

_FEWEST_POINTS = 3  # Of a curve. Fewer are bars.
_SETTLED = 0.001  # The share by which the loss may still fall in the last tenth of the trees.


def sections(result: Result) -> list[Section]:
    """Return the columns' importance and effects, how each class fares, and the trees kept."""
    about = "Each column's share in how much the trees' splits lowered the loss."
    found = [
        _conclusion(result),
        *importance_sections(result, about),
        *_effects(result),
        *class_sections(result),
    ]
    if any("holdout_loss" in row for row in result.history):
        kept = int(result.metrics["trees"])
        found.append(mark(f"{kept:,} kept", kept))
    return found


def _conclusion(result: Result) -> Section:
    """Say how good the trees are, whether more would help, and what to try."""
    verdict, trees = Verdict(result), int(result.metrics["trees"])
    losses = [row["holdout_loss"] for row in result.history if "holdout_loss" in row]
    if result.plugin == "forest":
        advice = "That is usual for a forest; try" if verdict.overfits else "Try"
        advice += " `harpist boost`, which often does better."
        return verdict.conclusion(f"The forest grew to tree {trees:,}", advice)
    if not losses:
        advice = "With `--holdout 0.2`, the held-out rows would choose the number of trees."
        return verdict.conclusion(f"Boosting went on to tree {trees:,}", advice)
    best = losses.index(min(losses)) + 1
    if trees == len(losses) and late_change(losses) < -_SETTLED:
        training = f"The held-out loss was still falling at tree {trees:,}"
        return verdict.conclusion(training, f"Try `--trees {4 * trees}`.")
    advice = "More trees would hardly help; " + (
        "try a higher `--min-rows` or fewer `--leaves`, or add rows."
        if verdict.overfits
        else "try more `--leaves`, or add columns."
    )
    return verdict.conclusion(f"The held-out loss was lowest at tree {best:,}", advice)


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
        "Of categories, the commonest are shown. "
    )
    leading = {*effects["column"].tolist()} & {*result["importance"]["column"].tolist()}
    about = (about + left_out(len(leading), len(result["importance"]), "columns")).rstrip()
    script, title = Path(__file__).with_suffix(".js"), "What the leading columns do"
    return [Section("effects", title, {"columns": columns}, script, about)] if columns else []
