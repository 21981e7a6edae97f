"""Numbers are read as `float()` reads them and written as `repr` writes them."""

import math
from decimal import Decimal, getcontext

import numpy as np
import pytest

import pipeline
from tests.helpers import same_bits

RANDOM = np.random.default_rng(1)
ANY_BITS = np.frombuffer(RANDOM.bytes(8 * 30_000), np.float64)
ORDINARY = RANDOM.normal(size=30_000) * 10.0 ** RANDOM.integers(-12, 18, 30_000)
EDGES = [side for n in range(-1074, 1024) for side in (2.0**n, math.nextafter(2.0**n, 0))]
EDGES += [float(f"{digit}e{n}") for n in range(-324, 309) for digit in (1, 5, 9)] + [
    0.0,
    -0.0,
    2.0**53 + 2,
    123456789012345.6,
]


def check_reading(write, texts):
    """Both as values and as labels, which take different paths."""
    rows = (
        " ".join([texts[n], *(f"{i}:{text}" for i, text in enumerate(texts[n : n + 9]))])
        for n in range(0, len(texts), 9)
    )
    examples = pipeline.read_libsvm(write("\n".join(rows))).compute()
    expected = np.array([float(text) for text in texts])
    assert same_bits(examples.X.data, expected)
    assert same_bits(examples.y, expected[::9].copy())


@pytest.mark.parametrize("form", ["", ".17g", ".16e", ".18e", ".7e", ".6g", ".6f", ".22f", ".30e", "+.3E"])
def test_formatted_doubles_are_read_exactly(write, form):
    check_reading(write, [format(value, form) for value in [*ANY_BITS[:5000].tolist(), *ORDINARY.tolist(), *EDGES]])


@pytest.mark.parametrize("count", [1, 2, 8, 9, 15, 16, 17, 21, 22, 23, 24])
@pytest.mark.parametrize("exponent", ["", "e-7", "e-22", "E+01"])
def test_every_place_of_the_point_at_each_length(write, count, exponent):
    """Whole batches of one length, since the decoder picks its method for a batch."""
    rows = np.random.default_rng(count).integers(10, size=(1800, count)).astype(str)
    texts = [
        "".join([*row[: n * (count + 1) // 1800], ".", *row[n * (count + 1) // 1800 :]]) for n, row in enumerate(rows)
    ]
    check_reading(write, ["-" * (n % 2) + text + exponent for n, text in enumerate(texts)])


def test_ties_and_near_ties_round_as_float_does(write):
    getcontext().prec = 1200
    texts = []
    for value in [
        *ORDINARY[:1500].tolist(),
        *(2.0**53 + 2 * np.arange(50)).tolist(),
        5e-324,
        0.0,
        2.2250738585072014e-308,
    ]:
        tie = (Decimal(value) + Decimal(math.nextafter(value, math.inf))) / 2
        texts += [f"{tie:f}", f"{tie:.1100f}1", *(f"{tie:.{digits}e}" for digits in (16, 18, 20, 21, 23, 24, 25, 40))]
    check_reading(write, texts)


def test_unusual_spellings(write):
    spellings = (
        "+1 .5 5. -.5e1 1E-3 1e+005 nan -NAN +Inf -infinity 1e999 -1e-999 0e9999999999999999999999 00000000001.5 -0"
    )
    check_reading(
        write, [*spellings.split(), "0." + "0" * 5000 + "1e5001", "1" + "0" * 400 + "e-400", "123456789.25"] * 9
    )


def test_numbers_are_written_as_repr_writes_them(write, tmp_path):
    values = [*ANY_BITS.tolist(), *ORDINARY.tolist(), *ORDINARY.round(2).tolist(), *ORDINARY.round().tolist(), *EDGES]
    pipeline.read_libsvm(write("".join(f"{value!r}\n" for value in values))).to_libsvm(tmp_path / "out")
    written = (tmp_path / "out/part-00000.libsvm").read_text().split()
    assert written == [
        repr(value).removesuffix(".0").replace("nan", "NaN").replace("inf", "Infinity") for value in values
    ]


def test_float32_is_the_rounded_double(write):
    path = write("".join(f"1 1:{value!r}\n" for value in ORDINARY.tolist()))
    assert same_bits(
        pipeline.read_libsvm(path, dtype="float32", blocksize=10**5).compute().X.data, ORDINARY.astype(np.float32)
    )
