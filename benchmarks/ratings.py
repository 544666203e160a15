"""The ratings of the factorisation benchmarks."""

from pathlib import Path

import numpy as np
from harness import PUBLIC, generated, sized

TASTES = 10
SHRINK = sized(1, 100)


def draw(count: int, users: int, items: int, seed: int) -> np.ndarray:
    """Draw ratings from ten hidden tastes, with noise of 0.5.

    Activity and popularity fall as 1 / (rank + offset).
    """
    count, users, items = count // SHRINK, users // SHRINK, items // SHRINK
    model, random = np.random.default_rng(0), np.random.default_rng(seed)
    picked = []
    for size, offset in ((users, users / 20), (items, items / 200)):
        weights = model.permutation(1 / (np.arange(size) + offset))
        rows = random.permutation(
            np.repeat(np.arange(size), random.multinomial(count, weights / weights.sum()))
        )
        picked.append((rows, model.normal(0, 0.45, (size, TASTES + 1)).astype(np.float32)[rows]))
    (user, p), (item, q) = picked
    scores = 3.5 + np.einsum("ij,ij->i", p[:, 1:], q[:, 1:]) + p[:, 0] + q[:, 0]
    return np.column_stack([user, item, random.normal(scores, 0.5).round(2)]).astype(np.float32)


def as_array(count: int = 10_000_000) -> Path:
    """Return a .npy file of so many generated ratings, of 10,000 items."""
    return generated(
        f"ratings-{count}.npy", lambda path: np.save(path, draw(count, 70_000, 10_000, 1))
    )


def as_text(millions: int) -> Path:
    """Return a CSV file of so many million generated ratings."""
    import polars

    def write(path: Path) -> None:
        with path.open("wb") as file:
            for part in range(millions // 10):
                user, item, rating = draw(10_000_000, 7_000 * millions, 10_000, part + 1).T
                columns = {"user": user.astype(int), "item": item.astype(int), "rating": rating}
                polars.DataFrame(columns).write_csv(file, include_header=not part)

    return generated(f"ratings-{millions}M.csv", write)


def movielens(part: str, as_clicks: bool = False) -> Path:
    """Return the part `train` or `test` of MovieLens 10M as a CSV file, perhaps without ratings."""
    import polars

    def write(path: Path) -> None:
        source = PUBLIC / f"ratings/movielens-10m-{part}.parquet"
        frame = polars.read_parquet(source, n_rows=sized(None, 100_000), columns=[0, 1, 2])
        frame.columns = ["user", "item", "rating"]
        frame[:, : 2 if as_clicks else 3].write_csv(path)

    return generated(f"movielens-{part}{'-clicks' * as_clicks}.csv", write)
