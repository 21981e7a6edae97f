"""`hash_features` against scikit-learn's FeatureHasher."""

import random

import pytest
from sklearn.feature_extraction import FeatureHasher

import pipeline


def hashed(rows, width):
    return FeatureHasher(width, input_type="pair", alternate_sign=False).transform(rows)


def same(left, right):
    return left.shape == right.shape and (left != right).nnz == 0


@pytest.mark.parametrize("width", [1, 7, 2**20, 2**31 - 1])
def test_columns_are_scikit_learns_and_collisions_add_up(write, width):
    chance = random.Random(width)

    def name():
        return chance.choice("az-7é") + "".join(chance.choices("ab=:#09é語", k=chance.choice([0, 1, 2, 3, 6, 31, 80])))

    rows = [[(name(), chance.randrange(1, 40) / 4) for _ in range(chance.choice([0, 3, 200]))] for _ in range(100)]
    lines = (f"k{n % 3}\x011 " + " ".join(f"{name}:{value}" for name, value in row) for n, row in enumerate(rows))
    data = pipeline.read_libsvm(write("\n".join(lines)), hash_features=width, blocksize=20_000)
    assert same(data.compute().X, hashed(rows, width))
    assert data.num_features() == dict.fromkeys(["k0", "k1", "k2"], width)


@pytest.mark.parametrize(
    ("text", "options", "pairs"),
    [
        ("1 -5:1 007:2 18446744073709551617:3", {}, [("-5", 1), ("007", 2), ("18446744073709551617", 3)]),
        ("1 0:1 1:2", {"index_base": 1, "num_features": 99}, [("0", 1), ("1", 2)]),
        ("1 qid:4 qid:x:2 a: 3#note", {}, [("qid:x", 2), ("a", 3)]),
        ("1 rome C# rome at:12:30 # note", {"bare_indices": True}, [("rome", 2), ("C#", 1), ("at:12", 30)]),
        ("1 a:1 #sale:2", {"comment_lines": False}, [("a", 1), ("#sale", 2)]),
        ("1 a:1 #doc:2", {"comment_lines": True}, [("a", 1)]),
        ("#sale:2 a:1", {"labels": "none", "comment_lines": False}, [("a", 1), ("#sale", 2)]),
        ("1 5000 3\n2 4999:1", {}, [("4999", 1)]),
    ],
)
def test_what_a_name_is(write, text, options, pairs):
    assert same(pipeline.read_libsvm(write(text), hash_features=99, **options).compute().X, hashed([pairs], 99))


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("1 city=rome:1", {"hash_features": None}, "hash_features=N"),
        ("1 rome", {}, "bare_indices=True"),
        ("1 url=http://x", {"bare_indices": True}, "not a number"),
        ("1 :1", {}, "name is missing"),
        (b"1 caf\xe9:1", {}, "UTF-8"),
        ("1 a:1 #sale:1", {}, "'#sale:1'.*comment_lines"),
        ("#sale:1 a:1", {"labels": "none"}, "comment_lines"),
        ("1 a:1", {"hash_features": 0}, "hash_features"),
        ("1 a:1", {"num_features": 5}, "num_features"),
        ("1 a:1", {"repeated": "last"}, "repeated"),
    ],
)
def test_what_is_refused(write, text, options, words):
    with pytest.raises(ValueError, match=words):
        pipeline.read_libsvm(write(text), **{"hash_features": 99} | options).compute()
