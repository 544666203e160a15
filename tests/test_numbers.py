"""The compiled parser agrees with Python's `float`, to the bit."""

import math
import subprocess
import sys
from decimal import Decimal
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harpist.io.parsing.numbers import Notation
from harpist.io.parsing.records import Records, Syntax


def read(cells, point="."):
    records = Records.of("".join(f"x;{cell}\n" for cell in cells).encode(), Syntax(";"))
    values, bad = Notation(point).read(records, records.firsts[:-1], [1])
    return values[:, 0], bad.tolist()


def assert_exact(cells):
    expected = np.array([float(cell) for cell in cells]).tobytes()
    values, bad = read(cells)
    assert not bad and values.tobytes() == expected


DECIMALS = st.from_regex(
    r"[-+]?([0-9]{1,22}\.?[0-9]{0,22}|\.[0-9]{1,25})([eE][-+]?[0-9]{1,3})?", fullmatch=True
)


@settings(max_examples=200)
@given(st.lists(DECIMALS | st.floats(allow_nan=False).map(repr), min_size=1, max_size=20))
def test_any_decimal_is_read_as_python_reads_it(cells):
    assert_exact(cells)


@pytest.mark.parametrize(
    "form", ["{:.0f}", "{:.2f}", "{:.4f}", "{:.9f}", "{:.12f}", "{!r}", "{:.17g}", "{:.18e}"]
)
def test_usual_forms_are_exact_and_need_no_fallback(form):
    random = np.random.default_rng(0)
    values = random.normal(size=30_000) * 10.0 ** random.integers(-8, 6, 30_000)
    cells = [form.format(value) for value in values.tolist()]
    assert_exact(cells)
    with patch.object(Notation, "plain", side_effect=AssertionError):
        read(cells)


def test_whole_numbers_that_lie_halfway_need_no_fallback():
    cells = [str(2**53 + 1 + 2 * n) for n in range(40)] + [str(2**60 + 128), ' "+5e-3" ', "7."]
    with patch.object(Notation, "plain", side_effect=AssertionError):
        assert read(cells)[0].tolist() == [float(cell.strip(' "')) for cell in cells]


def test_numbers_at_and_beside_halfway_between_two_doubles_round_correctly():
    random, cells = np.random.default_rng(1), []
    for value in (random.random(4000) * 2.0 ** random.integers(-10, 63, 4000)).tolist():
        halfway = (Decimal(value) + Decimal(math.nextafter(value, math.inf))) / 2
        for digits in (17, 18, 19, 25):
            near = Decimal(f"{halfway:.{digits}g}")
            step = Decimal(1).scaleb(near.as_tuple().exponent)
            cells += [f"{near + n * step:{form}}" for n in (-1, 0, 1) for form in "fe"]
    assert_exact(cells)


def test_the_ends_of_the_range_are_exact():
    edges = "5e-324 2.2250738585072011e-308 1.7976931348623157e308 1.8e308 1e-400 -0 -0.0 0e999"
    assert_exact(
        [*edges.split(), "9007199254740993", "9" * 19, "9" * 24, "." + "0" * 22 + "1", "-inf"]
    )


@settings(max_examples=300)
@given(st.lists(st.text("0123456789.-+e:/xé", min_size=1, max_size=26), min_size=1, max_size=12))
def test_what_python_refuses_is_refused(cells):
    def is_number(cell):
        try:
            return float(cell) is not None
        except ValueError:
            return False

    assert read(cells)[1] == [row for row, cell in enumerate(cells) if not is_number(cell)]


def test_one_stray_character_anywhere_is_refused():
    digits = "-1234567.89012345678901"
    cells = [
        digits[:n][:at] + c + digits[:n][at:]
        for n in range(9, 24)
        for at in range(1, n + 1)
        for c in "-.x/:"
    ]
    cells += ["-", ".", "-.", "--1", "1-", "1_000", "0x10", "1e", "e5", "١٢"]
    assert read(cells)[1] == list(range(len(cells)))


def test_untidy_numbers_and_missing_values():
    tidy = {
        " 1.5 ": 1.5,
        '"2"': 2,
        '"1,338"': 1338,
        "\u22123": -3,
        "1 234.5": 1234.5,
        "1'000": 1000,
    }
    assert read(tidy)[0].tolist() == list(tidy.values())
    assert read(["1,5", "1.234,5", "-2,5e3"], ",")[0].tolist() == [1.5, 1234.5, -2500]
    values, bad = read(["", " ", '""', "NA", "n/a", "NaN", "null", "?", "\\N"])
    assert np.isnan(values).all() and not bad
    assert read(["1,33", "12,34,567"])[1] == [0, 1] and read(["1.5"], ",")[1] == [0]


def test_a_cell_can_be_read_without_numba():
    code = (
        "import sys; from harpist.io.parsing.numbers import Notation, unit_of; "
        "print(Notation().plain('1,250%'), unit_of('($5)'), 'numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1250 $ False\n"
