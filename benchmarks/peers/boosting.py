"""Boost by LightGBM or XGBoost, and print the seconds of binning and training, and more, as JSON.

Arguments: the peer, the training and the test file, the trees, the leaves, and the rows' share.
"""

import json
import resource
import sys
import time

import numpy as np
import pandas
import pyarrow.parquet

peer, train, test = sys.argv[1:4]
trees, leaves, share = int(sys.argv[4]), int(sys.argv[5]), float(sys.argv[6])
texts = [field.name for field in pyarrow.parquet.read_schema(train) if "string" in str(field.type)]
rows = pyarrow.parquet.read_table(train, read_dictionary=texts)
rows = rows.to_pandas(split_blocks=True, self_destruct=True)
pyarrow.default_memory_pool().release_unused()
labels, new = rows.pop("label"), pandas.read_parquet(test)
truth = new.pop("label").to_numpy()
for name in texts:
    known = rows[name].cat.categories
    new[name] = pandas.Categorical.from_codes(known.get_indexer(new[name]), known)

if peer == "LightGBM":
    import lightgbm

    options = {"objective": "binary", "num_leaves": leaves, "learning_rate": 0.1, "verbose": -1}
    options |= {"force_row_wise": True, "use_quantized_grad": True, "num_threads": 2}
    options |= {"bagging_fraction": share, "bagging_freq": 1}
    start = time.perf_counter()
    model = lightgbm.train(options, lightgbm.Dataset(rows, labels), trees)
    seconds, chances = time.perf_counter() - start, model.predict(new)
else:
    import xgboost

    options = {"objective": "binary:logistic", "max_leaves": leaves, "eta": 0.1, "nthread": 2}
    options |= {"grow_policy": "lossguide", "max_depth": 0, "subsample": share}
    start = time.perf_counter()
    binned = xgboost.QuantileDMatrix(rows, labels, enable_categorical=True, nthread=2)
    model = xgboost.train(options, binned, trees)
    seconds, chances = time.perf_counter() - start, model.inplace_predict(new)

loss = -np.log(np.where(truth == 1, chances, 1 - chances), dtype=float).mean()
memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
print(json.dumps({"seconds": seconds, "loss": loss, "memory": memory}))
