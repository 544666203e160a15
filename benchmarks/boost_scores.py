"""The test loss of `boost` on its defaults, against CatBoost and LightGBM, and what each took."""

import statistics
import time

import catboost
import lightgbm
import pandas
from harness import CORES, HARPIST, begin, duration, row, run, sized
from labelled import CLASSES, NUMBERS, frames, on_defaults
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

# From Holzmüller and others, "Better by default": the rate, the leaves, their rows, and the sample.
TUNED = {True: (0.04, 50, 40, 0.75), False: (0.05, 100, 3, 0.7)}


def peers(name: str) -> tuple[dict[str, float], float]:
    """Return each peer's test loss, and the seconds of CatBoost's fit."""
    (rows, labels), (new, truth) = frames(name)
    if has_classes := name not in NUMBERS:
        labels, truth = ((column == labels.max()).astype(int) for column in (labels, truth))

    def loss(model: object, new: pandas.DataFrame) -> float:
        if has_classes:
            return log_loss(truth, model.predict_proba(new), labels=model.classes_)
        return root_mean_squared_error(truth, model.predict(new))

    light = lightgbm.LGBMClassifier if has_classes else lightgbm.LGBMRegressor
    found = {"LightGBM": loss(light(n_jobs=CORES, verbose=-1).fit(rows, labels), new)}
    rate, leaves, least, share = TUNED[has_classes]
    tuned = light(n_estimators=sized(1000, 5), learning_rate=rate, num_leaves=leaves, n_jobs=CORES)
    tuned.set_params(min_child_samples=least, subsample=share, subsample_freq=1, verbose=-1)
    kept, held, kept_labels, held_labels = train_test_split(
        rows, labels, test_size=0.15, random_state=0
    )
    stop = lightgbm.early_stopping(100, verbose=False)
    tuned.fit(kept, kept_labels, eval_X=held, eval_y=held_labels, callbacks=[stop])
    found["Tuned LightGBM"] = loss(tuned, new)

    texts = [*rows.select_dtypes("category")]
    rows, new = (table.assign(**{c: table[c].cat.codes for c in texts}) for table in (rows, new))
    cat = catboost.CatBoostClassifier if has_classes else catboost.CatBoostRegressor
    model = cat(sized(None, 5), thread_count=CORES, verbose=False, allow_writing_files=False)
    start = time.perf_counter()
    model.fit(rows, labels, cat_features=texts)
    seconds = time.perf_counter() - start
    return found | {"CatBoost": loss(model, new)}, seconds


if __name__ == "__main__":
    begin("catboost", "lightgbm", "numba")
    run(HARPIST, "compile", "boost")
    ratios, ours, theirs = [], 0.0, 0.0
    for name in CLASSES + NUMBERS:
        (seconds, metrics), (losses, catboosts) = on_defaults("boost", name), peers(name)
        kind, best = "log_loss" if name in CLASSES else "rmse", min(losses, key=losses.__getitem__)
        ratios.append((loss := metrics[f"test_{kind}"]) / losses[best])
        ours, theirs = ours + seconds, theirs + catboosts
        row(
            f"Test {'log-loss' if name in CLASSES else 'RMSE'}, {name}",
            f"{loss:.5g}, {metrics['trees']:,} trees in {duration(seconds)}",
            f"{best} {losses[best]:.5g}; CatBoost took {duration(catboosts)}",
            f"{ratios[-1]:.3f}x the loss",
        )
    row("Their geometric mean", "", "", f"{statistics.geometric_mean(ratios):.3f}x the loss")
    row(
        "Their time together",
        duration(ours),
        f"CatBoost {duration(theirs)}",
        f"{theirs / ours:.1f}x as fast",
    )
    seconds, metrics = on_defaults("boost", "shuttle")
    row("Test log-loss, shuttle", f"{metrics['test_log_loss']:.2g} in {duration(seconds)}")
