"""`kmeans.py PEER FILE CLUSTERS ITERATIONS`: prints the fit's seconds, and the inertia."""

import json
import sys
import time

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min

peer, rows, clusters, iterations = sys.argv[1], np.load(sys.argv[2]), *map(int, sys.argv[3:])
if is_faiss := peer.startswith("faiss"):
    import faiss

    # By default it trains on a sample of 256 rows for each centre.
    every_row = {"max_points_per_centroid": len(rows)} if peer == "faiss on all rows" else {}
    model = faiss.Kmeans(rows.shape[1], clusters, niter=iterations, **every_row)
    fit = model.train
else:
    if peer == "scikit-learn":
        from sklearn.cluster import KMeans
    else:
        from sklearnex.cluster import KMeans
    model = KMeans(clusters, n_init=1, max_iter=iterations, random_state=0)
    fit = model.fit
start = time.perf_counter()
fit(rows)
seconds = time.perf_counter() - start
centres = model.centroids if is_faiss else model.cluster_centers_
distances = pairwise_distances_argmin_min(rows, centres)[1]
print(json.dumps([seconds, float(np.square(distances, dtype=float).sum())]))
