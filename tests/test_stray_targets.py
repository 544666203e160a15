"""A mark such as 999999999 in a numeric target."""

import numpy as np
import pytest

import harpist
from harpist import UserError


def table(marks):
    random = np.random.default_rng(0)
    x = random.normal(size=400)
    target = 50 + 10 * x + random.normal(size=400)
    target[: len(marks)] = marks
    return {"x": x, "target": target}


@pytest.mark.parametrize("plugin", ["linear", "boost"])
@pytest.mark.parametrize("marks", [[999_999_999], [-999] * 8])
def test_a_value_that_would_decide_the_model_is_refused_with_the_flag_that_skips_it(plugin, marks):
    with pytest.raises(UserError, match=f"in {len(marks)} row.*--missing={marks[0]}"):
        harpist.run(plugin, table(marks), in_process=True, quiet=True)


def test_the_flags_skip_it_or_keep_it():
    def slope(**options):
        result = harpist.run("linear", table([-999] * 8), in_process=True, quiet=True, **options)
        return np.diff(result.model.predict({"x": [0, 1]}))[0]

    assert slope(missing=["-999"]) == pytest.approx(10, abs=0.3)
    assert slope(loss="squared") == pytest.approx(
        np.polyfit(*table([-999] * 8).values(), 1)[0], 0.02
    )


def test_a_long_tail_is_no_stray():
    rows = table([]) | {"target": np.random.default_rng(1).lognormal(0, 2, 400)}
    assert harpist.run("linear", rows, in_process=True, quiet=True).metrics["rows"] == 400
