"""`count_vectorizer.py FILE OUTPUT`: scikit-learn from a CSV of texts to a saved matrix."""

import sys

import pandas
from scipy.sparse import save_npz
from sklearn.feature_extraction.text import CountVectorizer

path, output = sys.argv[1:]
texts = pandas.read_csv(path, keep_default_na=False)["text"]
counter = CountVectorizer(stop_words="english", min_df=3, max_df=0.7, max_features=100_000)
save_npz(output, counter.fit_transform(texts), compressed=False)
