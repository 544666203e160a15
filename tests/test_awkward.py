"""Each awkward file of the public data gives its right values, or is refused by cause."""

import json

import pytest
from support import public
from workers import on_workers, run_here

from harpist import UserError
from harpist.runtime.cli.arguments import parse_arguments
from harpist.runtime.plugins.signature import find_plugin

pytestmark = pytest.mark.slow


def outcome_of(job, words, files):
    """A command's result, or None if it is refused, and all that it says."""
    name, *rest = (str(files / word) if (files / word).exists() else word for word in words)
    try:
        inputs, options = parse_arguments(find_plugin(name), name, rest)
        result = run_here(job, name, *inputs, **options)
    except UserError as error:
        return None, str(error).replace(str(files), "")
    return result, " ".join(result.notes).replace(str(files), "")


@on_workers(counts=(1, 3))
def test_awkward_files_are_read_rightly_or_refused_by_cause(job, folder):
    folders = map(public, ["awkward", "awkward-more"])
    for files, case in [
        (f, c) for f in folders for c in json.loads((f / "cases.json").read_text())
    ]:
        check, name = case["check"], case["name"]
        result, said = outcome_of(job, case["args"], files)
        assert result is not None or check.get("may_refuse"), (name, said)
        assert result is None or not check.get("refuses"), (name, said)
        if result is None or not check.keys() & {"metrics", "moments"}:
            assert check["says"] in said.lower(), (name, said)
            continue
        for metric, value in check.get("metrics", {}).items():
            assert result.metrics[metric] == pytest.approx(value), (name, metric)
        for column, expected in check.get("moments", {}).items():
            moments = result["moments"]
            row = list(moments["column"]).index(column)
            assert {key: moments[key][row] for key in expected} == pytest.approx(expected), name
