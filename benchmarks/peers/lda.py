"""`lda.py FILE TOPICS SWEEPS SEED SCHEME [OUTPUT]`: tomotopy on two workers, with fixed priors.

Prints the seconds of training and the joint log-likelihood a token.
"""

import json
import sys
import time
import warnings

import tomotopy

warnings.simplefilter("ignore")  # That two workers are not reproducible.
path, topics, sweeps, seed, scheme, *output = sys.argv[1:]
model = tomotopy.LDAModel(k=int(topics), alpha=0.1, eta=0.01, seed=int(seed))
model.optim_interval = 0
with open(path) as lines:
    for line in lines:
        pairs = (pair.split(":") for pair in line.split()[1:])
        model.add_doc([word for word, count in pairs for _ in range(int(count))])
start = time.perf_counter()
model.train(int(sweeps), workers=2, parallel=tomotopy.ParallelScheme[scheme])
print(json.dumps([time.perf_counter() - start, model.ll_per_word]))
if output:
    model.save(output[0])
