"""factorise.py libmf|surprise|script TRAIN TEST RANK EPOCHS RATE L2 CENTRE: time, RMSE."""

import json
import sys
import time

import numpy as np


def libmf(train: np.ndarray, rank: int, epochs: int, rate: float, l2: float) -> object:
    from libmf import mf

    penalties = {"lambda_p1": 0, "lambda_q1": 0, "lambda_p2": l2, "lambda_q2": l2}
    options = {"k": rank, "nr_threads": 2, "nr_bins": 20, "nr_iters": epochs, "eta": rate}
    model = mf.MF(**options, **penalties, quiet=True)
    model.fit(train)
    return model


def main(
    peer: str,
    train_path: str,
    test_path: str,
    rank: int,
    epochs: int,
    rate: float,
    l2: float,
    centre: float,
):
    if peer == "script":  # As a user would write it, from the file to saved factors.
        import pandas

        frame = pandas.read_csv(train_path, engine="pyarrow")
        (users, user_ids), (items, item_ids) = map(pandas.factorize, (frame["user"], frame["item"]))
        model = libmf(np.column_stack([users, items, frame["rating"]]), rank, epochs, rate, l2)
        np.savez(test_path, model.p_factors(), model.q_factors(), user_ids, item_ids)
        return 0, 0
    train, test = np.load(train_path), np.load(test_path)
    if peer == "libmf":
        # It has no mean or biases of its own, so it may try centred ratings too.
        shift = train[:, 2].mean(dtype=float) * centre
        train[:, 2] -= shift
        start = time.perf_counter()
        model = libmf(train, rank, epochs, rate, l2)
        seconds = time.perf_counter() - start
        users, items = test[:, :2].T.astype(int)  # The package's own `predict` gives wrong values.
        guesses = (model.p_factors()[users] * model.q_factors()[items]).sum(axis=1) + shift
    else:
        import pandas
        import surprise

        scale = surprise.Reader(rating_scale=(train[:, 2].min(), train[:, 2].max()))
        ratings = surprise.Dataset.load_from_df(
            pandas.DataFrame(train), scale
        ).build_full_trainset()
        start = time.perf_counter()
        model = surprise.SVD(rank, epochs, lr_all=rate, reg_all=l2).fit(ratings)
        seconds = time.perf_counter() - start
        guesses = np.array([model.predict(user, item).est for user, item, _ in test.tolist()])
    return seconds, float(np.sqrt(np.mean((guesses - test[:, 2]) ** 2)))


if __name__ == "__main__":
    words = sys.argv[1:]
    print(json.dumps(main(*words[:3], *map(int, words[3:5]), *map(float, words[5:]))))
