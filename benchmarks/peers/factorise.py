"""`factorise.py TRAIN OUTPUT RANK EPOCHS RATE L2 CENTRE`: pandas and libmf, from CSV to factors."""

import sys

import numpy as np
import pandas
from libmf import mf

path, output, rank, epochs, rate, l2, centre = sys.argv[1:]
frame = pandas.read_csv(path, engine="pyarrow")
(users, user_ids), (items, item_ids) = map(pandas.factorize, (frame["user"], frame["item"]))
shift = frame["rating"].mean() * int(centre)  # It has no mean or biases of its own.
penalties = {"lambda_p1": 0, "lambda_q1": 0, "lambda_p2": float(l2), "lambda_q2": float(l2)}
options = {"k": int(rank), "nr_threads": 2, "nr_bins": 20, "nr_iters": int(epochs)}
model = mf.MF(**options, **penalties, eta=float(rate), quiet=True)
model.fit(np.column_stack([users, items, frame["rating"] - shift]))
np.savez(output, model.p_factors(), model.q_factors(), user_ids, item_ids, shift)
