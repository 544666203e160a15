"""`clicks.py TRAIN TEST RANK EPOCHS ALPHA L2`: implicit's ALS on two threads.

Prints the seconds of training and of every user's top 20, and the recall of those lists.
"""

import json
import sys
import time

import numpy as np
import pandas
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

train, test = map(pandas.read_csv, sys.argv[1:3])
rank, epochs, alpha, l2 = sys.argv[3:]
(users, user_ids), (items, item_ids) = map(pandas.factorize, (train["user"], train["item"]))
clicks = csr_matrix((np.ones(len(users), np.float32), (users, items)))
threadpool_limits(1, "blas")  # As its makers advise.
model = AlternatingLeastSquares(
    int(rank), float(l2), float(alpha), iterations=int(epochs), num_threads=2, random_state=0
)
start = time.perf_counter()
model.fit(clicks, show_progress=False)
training, listing = time.perf_counter() - start, []
for threads in (1, 2):  # Its lists come from a matrix product, which may gain by BLAS's threads.
    with threadpool_limits(threads, "blas"):
        start = time.perf_counter()
        lists, _ = model.recommend(np.arange(len(user_ids)), clicks, N=20)
        listing.append(time.perf_counter() - start)

rows, columns = user_ids.get_indexer(test["user"]), item_ids.get_indexer(test["item"])
hits = pandas.Series((lists[rows] == columns[:, None]).any(axis=1))[rows >= 0]
print(json.dumps([training, min(listing), hits.groupby(rows[rows >= 0]).mean().mean()]))
