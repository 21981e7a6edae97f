"""Train a model for each key, then score a test file at the training widths. Needs scikit-learn.

python examples/train_per_key.py [TRAIN TEST]
"""

import sys
from pathlib import Path

from sklearn.linear_model import LogisticRegression

import pipeline


def main(train_path, test_path):
    train = pipeline.read_libsvm(train_path, labels="binary")
    models = train.map_keys(lambda key, examples: LogisticRegression().fit(examples.X, examples.y))

    # Left to itself, a test file can come out narrower than its training file, or have features that no model knows.
    test = pipeline.read_libsvm(test_path, labels="binary", num_features=train.num_features(), extra_features="drop")
    scores = test.map_keys(lambda key, examples: models[key].score(examples.X, examples.y))
    for key, score in scores.items():
        print(f"{key}: accuracy {score:.2f}")


if __name__ == "__main__":
    data = Path(__file__).parent / "data"
    main(*sys.argv[1:] or (data / "train.libsvm", data / "test.libsvm"))
