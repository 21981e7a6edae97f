"""From daily logs to a model per key, and a score for each. python examples/model_per_key.py [SCHEDULER]"""

import sys
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
from distributed import Client
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import pipeline
from pipeline.learn import CompactColumns


def fit(key, examples):
    return make_pipeline(CompactColumns(min_rows=2), LogisticRegression()).fit(examples.X, examples.y)


with Client(sys.argv[1]) if sys.argv[1:] else nullcontext():  # threads, unless a cluster is named
    data = pipeline.read_libsvm(Path(__file__).parent / "data/logs", hash_features=2**24, row_number=True)
    train, test = data.split(0.25)
    models = train.map_keys(fit, on_error="collect")  # one key has only one class, and gets no model
    scored = test.predict(models, lambda model, X: model.predict_proba(X)[:, 1], unknown_keys="nan").compute()

scores = pd.DataFrame({"key": scored.key, "clicked": scored.y, **scored.columns})  # in input order
print(scores.head(3))
print(scores.dropna().groupby("key").apply(lambda own: roc_auc_score(own.clicked, own.prediction)).round(2))
