"""Numbers that serve as ids or categories get the texts that they would have in a CSV file."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from harpist.io.parsing.cells import Cells


@given(arrays(st.sampled_from(["?", "i1", "u2", ">i4", "i8", "u8"]), st.integers(0, 20)))
def test_integers_are_spelled_as_python_spells_them(numbers):
    assert Cells.of_numbers(numbers).texts() == [str(int(number)) for number in numbers]


@pytest.mark.parametrize(
    ("numbers", "texts"),
    [
        (np.float16([-0.0, 10, -100, 9]), ["0", "10", "-100", "9"]),
        (np.int8([-128, 127]), ["-128", "127"]),
        (np.int64([2**53 + 1, -(10**17) + 1]), ["9007199254740993", "-" + "9" * 17]),
        (np.int64([-(2**63)]), ["-9223372036854775808"]),
        (np.float64([1e19, 7]), ["1" + "0" * 19, "7"]),
        (np.float64([7, 1.5]), ["7", "1.5"]),
        (np.float64([7, np.nan, np.inf]), ["7", "", "inf"]),
    ],
)
def test_whole_numbers_lose_their_point_and_no_digit(numbers, texts):
    assert Cells.of_numbers(numbers).texts() == texts
