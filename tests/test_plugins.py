"""A signature gives flags, help, TOML keys and validation; `harpist.run` takes data in memory."""

import re
import shlex
import sys
from pathlib import Path
from typing import Annotated, Literal
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from support import ROOT, command, refusal, run

import harpist
from harpist import Chunks, Dense, File, Job, Range, Result, Sparse, UserError
from harpist.runtime.cli.arguments import parse_arguments
from harpist.runtime.cli.job_file import read_job_file
from harpist.runtime.plugins import signature as plugins
from harpist.runtime.plugins.preparation import prepare
from harpist.runtime.plugins.settings import RESERVED
from harpist.runtime.plugins.signature import find_plugin


def demo(
    job: Job,
    table: Dense,
    *,
    rate: Annotated[float, "100% of a step", Range(below=1)],
    mode: Literal["fast", "exact"] = "fast",
    sizes: list[int] | None = None,
    early_stop: bool = True,
    label="none",
    words: Path | None = None,
    test: Dense | None = None,
):
    """Shows its options."""
    return {"rows": job.allreduce(len(table)), "tested": job.allreduce(len(test) if test else 0)}


DEMO = f"{__file__}:demo"
GIVEN = {"rate": -1e-3, "mode": "exact", "sizes": [3, 4], "early_stop": False, "label": "a b"}


@pytest.fixture
def table(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,2\n3,4\n")
    return tmp_path / "t.csv"


def request_of(*words):
    plugin = find_plugin(DEMO)
    return prepare(plugin, *parse_arguments(plugin, "demo", list(map(str, words))), "scratch")


def test_flags_toml_and_python_give_the_same_options(table):
    flags = [
        "--rate",
        "-1e-3",
        table,
        "--mode=exact",
        "--sizes",
        "3",
        "--sizes=4",
        "--no-early-stop",
        "--label",
        "a b",
    ]
    job = table.with_name("job.toml")
    job.write_text(
        f'plugin = "{DEMO}"\ninput = "t.csv"\nrate = -1e-3\nmode = "exact"\n'
        'sizes = [3, 4]\nearly-stop = false\nlabel = "a b"'
    )
    [written] = read_job_file(str(job), {})
    requests = [
        request_of(*flags),
        prepare(written.plugin, written.inputs, written.options, "scratch"),
    ]
    requests.append(request_of(*shlex.split(requests[0].command(2))[3:]))
    for options in [
        *(r.options for r in requests),
        harpist.run(demo, table, in_process=True, **GIVEN).options,
    ]:
        assert {name: options[name] for name in GIVEN} == GIVEN


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "demo needs --rate"),
        (["--rate", "x"], "--rate must be a number, not 'x'"),
        (["--rate", "nan"], "--rate must be a number"),
        (["--rate", "1"], "--rate must be below 1"),
        (["--rate"], "expected one argument"),
        (["--rate=0", "--mode", "fest"], "Did you mean fast?"),
        (["--rate=0", "--sizes", "1,2.5"], "--sizes must be a whole number, not '2.5'"),
        (["--rate=0", "--size", "1"], "no option --size. Did you mean --sizes?"),
        (["--rate=0", "-n", "0"], "--workers must be at least 1"),
        (["--rate=0", "--resume"], "name one with -o"),
    ],
)
def test_bad_options_are_explained(table, words, message):
    with pytest.raises(UserError, match=re.escape(message)):
        request_of(table, *words)


def test_help_comes_from_the_signature():
    shown = " ".join(command("run", DEMO, "--help").stdout.split())
    for expected in (
        "Shows its options.",
        "--rate X 100% of a step (required)",
        "--mode fast|exact (default: fast)",
        "--test FILE",
        "--id-column",
    ):
        assert expected in shown


def test_flags_override_a_job_file_and_its_faults_name_it(table):
    job = table.with_name("job.toml")
    job.write_text(
        f'plugin = "{DEMO}"\ninput = ["t.csv"]\noutput = "out"\nrate = 0.5\ntest = "t.csv"\n'
    )
    command("run", job, "--rate", "0.25", cwd="/")
    result = harpist.load(table.with_name("out"))
    assert result.options["rate"] == 0.25 and result.metrics == {"rows": 2, "tested": 2}
    for line, message in {
        "rat = 1": "Did you mean rate?",
        "rate = true": "--rate must be a number",
        "rate =": "line 2",
    }.items():
        job.write_text(f'plugin = "{DEMO}"\n{line}\n')
        assert re.search(f"job.toml: .*{re.escape(message)}", refusal("run", job))


def test_signatures_that_cannot_work_are_refused():
    def reserved(job, *, seed: int = 0): ...
    def unreadable(job, data): ...
    def jobless(data: Dense): ...
    def odd(job, *, weights: dict | None = None): ...

    for function, message in {
        reserved: "Harpist's own",
        unreadable: "annotate it",
        jobless: "first parameter",
        odd: "must be an int",
    }.items():
        with pytest.raises(UserError, match=message):
            find_plugin(function)


def test_a_plugin_keeps_an_option_name_that_harpist_takes_up_later(table):
    def older(job, table: Dense, *, threads: str = "cotton", quote: int = 3):
        return {"seen": [threads, str(quote), str(job.threads)]}

    moments = find_plugin("moments")
    assert {
        option.name for option in [*moments.job_options, *moments.reader_options]
    } >= RESERVED - {"help", "in_process", "input", "plugin"}
    with patch.object(plugins, "RESERVED", RESERVED - {"threads", "quote"}):
        assert harpist.run(older, table, threads="silk", in_process=True)["seen"] == [
            "silk",
            "3",
            "1",
        ]


def test_data_in_memory_is_an_input():
    def total(job: Job, table: Chunks[Sparse]):
        return {
            "sum": job.allreduce(sum(chunk.values.sum() for chunk in table)),
            "columns": list(table.columns),
        }

    values = np.array([[1, 0, 0], [2, 3, 0]])
    frame = pd.DataFrame(
        {"x": [1.0, 2], "name": ["a", "b"], 7: pd.array([3, 0], "Int64")}, index=[5, 9]
    )
    for data in (values, values.tolist(), scipy.sparse.coo_matrix(values), frame):
        result = harpist.run(total, data, in_process=True)
        assert result.metrics["sum"] == 6
        assert result["columns"] == (
            ["x", "7"] if data is frame else ["column_1", "column_2", "column_3"]
        )
    assert harpist.run("moments", frame, workers=2)["moments"]["sum"].tolist() == [3, 3]


def test_a_result_and_a_reader_of_ones_own_are_inputs(table):
    class Lines(list):
        @classmethod
        def read(cls, job: Job, files: list[File], *, skip: int = 0):
            return cls(file.open().readlines()[skip:] for file in files[job.rank :: job.size])

    def both(job: Job, model: Result, lines: Lines):
        return {"rows": model.metrics["rows"], "lines": job.allreduce(sum(map(len, lines)))}

    model = harpist.run("moments", table, in_process=True)
    assert harpist.run(both, model, table, skip=1, workers=2).metrics == {"rows": 2, "lines": 2}


NOTEBOOK = """
from __future__ import annotations
import sys, numpy as np, harpist
from harpist import Dense, Job
OFFSET = 100
def helper(x): return x + OFFSET
def cell(job: Job, points: Dense, *, scale: float = 1):
    print("hello from", job.rank)
    if scale < 0 and job.rank == 1:
        raise KeyError("in the cell")
    return {"total": helper(scale * job.allreduce(points.values.sum()))}
try:
    harpist.run(cell, np.ones((5, 2)), scale=-1, workers=2)
except harpist.JobError as error:
    assert "KeyError: 'in the cell'" in str(error)
    print(harpist.run(cell, np.ones((5, 2)), scale=2, workers=3).metrics)
assert not {"mpi4py.MPI", "numba"} & set(sys.modules)
"""


@pytest.mark.slow
def test_a_function_without_a_file_runs_and_its_failure_spares_the_caller():
    inherited = {"PMI_SIZE": "4", "PMI_RANK": "2", "PMI_FD": "9", "PATH": ""}  # As under srun.
    printed = run(sys.executable, "-c", NOTEBOOK, env=inherited).stdout
    assert "{'total': 120.0}" in printed and printed.count("hello from") >= 3


def test_an_installed_package_is_found_by_its_entry_point(tmp_path):
    (tmp_path / "extra.py").write_text(
        'def hello(job):\n    "Greets."\n    return {"workers": job.size}'
    )
    (info := tmp_path / "extra-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: extra\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[harpist.plugins]\nhello = extra:hello\nbroken = absent:x\n"
    )
    environment = {"PYTHONPATH": str(tmp_path)}
    assert re.search(
        r"(?s)broken +\(cannot be loaded.*hello +Greets\..*moments",
        command("list", env=environment).stdout,
    )
    assert command("hello", "-n", 2, env=environment).stdout == "workers: 2\n"


@pytest.mark.slow
def test_the_example_job_runs_as_it_is(tmp_path):
    command("run", ROOT / "configs/moments.toml", "-o", tmp_path)
    assert harpist.load(tmp_path).metrics == {"rows": 100_000}
