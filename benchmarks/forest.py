"""`forest` on its defaults against scikit-learn's: our whole command against its fit alone."""

from functools import partial

import pandas
from harness import CORES, HARPIST, begin, duration, row, run, sized, time_of
from labelled import NUMBERS, frames, on_defaults
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

TABLES = ["flights", "electricity", "bank", "letter", "protein", "diamonds", "california"]


def as_numbers(rows: pandas.DataFrame) -> pandas.DataFrame:
    """Put codes in the place of categories, as scikit-learn's guide suggests for trees."""
    return rows.assign(**{name: rows[name].cat.codes for name in rows.select_dtypes("category")})


if __name__ == "__main__":
    begin("scikit-learn", "numba")
    run(HARPIST, "compile", "forest")
    for name in TABLES:
        (rows, labels), (new, truth) = frames(name)
        kind, score = (
            (RandomForestRegressor, "r2")
            if name in NUMBERS
            else (RandomForestClassifier, "accuracy")
        )
        ours, metrics = on_defaults("forest", name)
        peer = kind(sized(100, 3), n_jobs=CORES, random_state=0)
        theirs = time_of(partial(peer.fit, as_numbers(rows), labels))
        row(
            f"{name}, {len(rows):,} rows",
            f"{duration(ours)}, {score.replace('r2', 'R²')} {metrics[f'test_{score}']:.4f}",
            f"scikit-learn {duration(theirs)}, {peer.score(as_numbers(new), truth):.4f}",
            f"{theirs / ours:.2f}x as fast",
        )
