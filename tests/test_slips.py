"""A plugin author's slip gives the right answer or a clear error, and never a false success."""

import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from workers import on_master, on_workers, resumed, run_here

import harpist
from harpist import CollectiveError, Dense, Frame, Job, JobError, Sparse, Table, UserError

FORMATS = "csv", "parquet"
MATRIX = np.arange(21.0).reshape(7, 3) % 5


@on_workers
def test_a_combiner_that_is_given_with_a_table_is_used(job, folder):
    table = Table.from_rows([3], [job.rank + 1.0])
    assert job.allreduce(table, "max")[3] == job.size
    assert job.allreduce(Table.from_rows([3], [job.rank + 1.0], "min"))[3] == 1
    reduced = job.reduce(table, combiner="min")
    assert job.rank or reduced[3] == 1


@on_workers
def test_python_integers_sum_exactly(job, folder):
    for number in (2**62, -(2**63), 2**63 + 1, 10**30):
        assert job.allreduce(number) == number * job.size
        assert job.allreduce((1.5, number if job.rank == 0 else 1))[1] == number + job.size - 1
    assert job.allreduce(2**63 + 1 if job.rank == 0 else -1, "max") == 2**63 + 1


@on_workers(counts=(2, 3))
def test_whole_numbers_in_arrays_never_wrap(job, folder):
    for dtype in (np.int8, np.uint8, np.int32, np.int64, np.uint64):
        limits = np.iinfo(dtype)
        rows = np.array([[1, limits.max]], dtype)
        table = Table.from_rows([0], rows)
        for call in (job.allreduce, job.reduce, job.regroup):
            with pytest.raises(CollectiveError, match=f"does not fit in {limits.dtype}"):
                call(table)
        with pytest.raises(CollectiveError, match="does not fit"):
            job.allreduce(rows[0, 1])
        with pytest.raises(CollectiveError, match="does not fit"):
            Table.from_rows([0, 0], np.vstack([rows, rows]))
        with pytest.raises(CollectiveError, match="does not fit"):
            table.add(0, rows[0])
        extremes = np.array([limits.max, limits.min], dtype)
        assert job.allreduce(extremes * (job.rank == 1)).tolist() == extremes.tolist()
    with pytest.raises(CollectiveError, match="does not fit"):
        job.allreduce(np.full(2, -100, np.int8))


@on_workers(counts=(1, 3))
def test_a_collective_works_or_says_what_it_takes(job, folder):
    mine = np.full(2, job.rank)
    arrived = job.rotate(mine)
    assert arrived.tolist() == [(job.rank - 1) % job.size] * 2 and arrived is not mine
    for call, message in [
        (lambda: job.regroup({1: mine}), "regroup takes a harpist.Table, not a dict"),
        (lambda: job.rotation(mine), "rotation takes a harpist.Table"),
        (lambda: job.pull([1], mine), "pull takes a harpist.Table"),
        (lambda: job.push(Table(), {}), "push takes a harpist.Table"),
        (lambda: job.join([], Table()), "join takes a harpist.Table"),
        (lambda: job.reduce(mine, "max"), "write combiner='max'"),
        (lambda: job.exchange([mine]), "exchange takes a dict"),
        (lambda: job.aggregate(sum, []), "lacks init"),
        (lambda: job.shuffle({1: 2}), "shuffle takes an array"),
    ]:
        with pytest.raises(CollectiveError, match=message):
            call()


def unnumbered(job: Job):
    mine = MATRIX[np.array_split(np.arange(7), job.size)[job.rank]]
    matrix = scipy.sparse.csr_array(mine)
    return {
        "dense": Dense(mine),
        "sparse": Sparse(matrix.tocoo()),
        "rounds": (Sparse(matrix) for _ in range(2)),
    }


@on_workers
def test_rows_without_ids_are_written_in_rank_order(job, folder):
    for output_format in FORMATS:
        result = run_here(job, unnumbered, output_format=output_format)
        assert result["dense"].tolist() == result["sparse"].toarray().tolist() == MATRIX.tolist()
        assert result["rounds"].toarray().tolist() == 2 * MATRIX.tolist()


@on_workers(counts=(2,))
def test_values_that_cannot_be_written_rightly_are_refused(job, folder):
    def wider(job):
        return {"x": (Sparse(np.ones((1, width))) for width in (2, 3))}

    for plugin, message in [
        (lambda job: {"x": Dense(MATRIX[:1], [0][: job.rank])}, "row_ids on some workers"),
        (wider, "do not fit the first round's"),
        (lambda job: {"x": Frame({"_order": [1]}, [job.rank])}, "Harpist's own"),
        (lambda job: {"x": Dense(np.array([[None]]))}, "Python objects"),
    ]:
        with pytest.raises(JobError, match=message):
            run_here(job, plugin)
        assert not job.allreduce(len(list(folder.glob("**/_SUCCESS"))))


def test_a_slip_in_rows_is_an_error_where_it_is_made():
    for make, message in [
        (lambda: Dense(MATRIX, [0, 1]), "7 rows need as many row_ids"),
        (lambda: Dense(MATRIX[:2], [0.5, 1]), "row_ids must be whole numbers"),
        (lambda: Dense(scipy.sparse.csr_array(MATRIX)), "use Sparse"),
        (lambda: Dense(MATRIX).per_row(x=MATRIX[:, 0]), "needs rows with row_ids"),
        (lambda: Frame({"x": [1, 2]}, order=[0.2, 0.7]), "order must be whole numbers"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            make()
    frame = Frame({"x": [1]})
    with pytest.raises(JobError, match="would take the place of another"):
        harpist.run(lambda job: {"a": frame, "a.csv": frame}, in_process=True)


def test_missing_values_leave_a_column_its_kind():
    numeric = [[1.5, None], [1.5, pd.NA], np.ma.masked_equal([1.5, 0], 0), pd.array([1.5, None])]
    for values in numeric:
        np.testing.assert_array_equal(Frame({"x": values})["x"], [1.5, np.nan], strict=True)
    for values in (["a", None], ["a", np.nan], ["a", pd.NA]):
        assert Frame({"x": values})["x"].tolist() == ["a", ""]
    assert Frame({"x": [np.nan, "a"]})["x"].tolist() == ["", "a"]
    assert Frame({"id": [2**60 + 1, None]})["id"].tolist() == [str(2**60 + 1), ""]


@on_workers(counts=(3,))
def test_a_worker_with_only_missing_values_does_not_decide_a_columns_kind(job, folder):
    def plugin(job):
        columns = {"n": [1, None, 3], "t": ["a", None, "c"], "mixed": [1, "b", None]}
        return {"x": Frame({name: [c[job.rank]] for name, c in columns.items()}, [job.rank])}

    for output_format in FORMATS:
        frame = run_here(job, plugin, output_format=output_format)["x"]
        np.testing.assert_array_equal(frame["n"], [1, np.nan, 3])
        assert (frame["t"].tolist(), frame["mixed"].tolist()) == (["a", "", "c"], ["1", "b", ""])


@pytest.mark.parametrize("output_format", FORMATS)
def test_take_gives_the_rows_in_the_order_asked_for(output_format):
    def plugin(job):
        ids = np.arange(7) * 10
        return {
            "table": Frame({"x": MATRIX[:, 0]}, order=ids // 20),
            "dense": Dense(MATRIX, ids),
            "sparse": Sparse(MATRIX, ids),
            "columns": Sparse(MATRIX, ids, is_transposed=True),
            "lines": list("abcdefg"),
        }

    result = harpist.run(plugin, output_format=output_format, in_process=True)
    for rows in ([5, 1, 3], [2, 2, -1], [], MATRIX[:, 0] > 2):
        assert result.take("table", rows)["x"].tolist() == MATRIX[rows, 0].tolist()
        assert result.take("dense", rows).tolist() == MATRIX[rows].tolist()
        assert result.take("lines", rows) == np.array(list("abcdefg"))[rows].tolist()
        for name in ("sparse", "columns"):
            assert result.take(name, rows).toarray().tolist() == MATRIX[rows].tolist()
    for name in result:
        with pytest.raises(IndexError, match="no row 7"):
            result.take(name, [0, 7])


def history_of(plugin):
    return harpist.run(plugin, in_process=True, quiet=True).history


def test_a_reported_step_is_the_true_one_or_an_error():
    def agreeing(job):
        job.report(step=1, before=0)
        for step in job.steps(2):
            job.report(step=step + 1, loss=step)

    def differing(job, *, name: str):
        for step in job.steps(2):
            job.report(**{name: step})

    assert history_of(agreeing) == [
        {"step": 1, "before": 0},
        {"step": 1, "loss": 0},
        {"step": 2, "loss": 1},
    ]
    for name in ("step", "loop"):
        with pytest.raises(ValueError, match=f"{name}=0, but"):
            harpist.run(differing, name=name, in_process=True)
    with pytest.raises(TypeError, match="takes numbers, but phase is str"):
        history_of(lambda job: job.report(phase="one"))


def test_leaving_a_kept_loop_ends_its_step():
    def plugin(job):
        steps = job.steps(4)
        for step in steps:
            job.report(loss=step)
            if step == 1:
                break
        job.report(loss=-1)
        for step in steps:
            job.report(loss=step)
        more = job.steps(9)
        for step in itertools.islice(more, 1):
            job.report(loss=10 + step)

    assert history_of(plugin) == [
        {"step": 1, "loss": 0},
        {"step": 2, "loss": 1},
        {"loss": -1},
        {"step": 3, "loss": 2},
        {"step": 4, "loss": 3},
        {"step": 1, "loop": 2, "loss": 10},
    ]


def test_a_loop_that_a_kept_wrapper_holds_open_gives_a_true_history_or_an_error():
    def plugin(job, *, goes_on: bool):
        numbered = enumerate(job.steps(5))
        for number, _ in numbered:
            job.report(loss=number)
            if number == 1:
                break
        for _ in job.steps(2 * goes_on):
            job.report(loss=9)

    assert len(harpist.run(plugin, goes_on=False, in_process=True).history) == 2
    with pytest.raises(JobError, match=r"test_slips.py:\d+ was left but not closed"):
        harpist.run(plugin, goes_on=True, in_process=True)


def per_row_state(job: Job, points: Dense):
    job.report(before=1)
    ids = points.row_ids
    state = job.state(
        dense=Dense(points.values[::-1].copy(), ids[::-1]),
        sparse=Sparse(points.values, ids),
        frame=points.per_row(text=np.full(len(ids), "a")),
    )
    for step in job.steps(4):
        state.dense.values += points.values[::-1]
        state.sparse.values = state.sparse.values * 2
        state.frame = points.per_row(text=state.frame["text"] + str(step))
    return vars(state)


@on_workers(counts=(1, 3))
def test_state_for_each_row_resumes_at_any_worker_count(job, folder):
    on_master(job, lambda: np.save(folder / "p.npy", MATRIX))
    result = resumed(job, folder, per_row_state, folder / "p.npy", after=2)
    assert result["dense"].tolist() == (5 * MATRIX).tolist()
    assert result["sparse"].toarray().tolist() == (16 * MATRIX).tolist()
    assert result["frame"]["text"].tolist() == ["a0123"] * 7
    assert result.history == [{"before": 1}]


def drifting_state(job: Job):
    state = job.state(mine=np.zeros(2))
    for _ in job.steps(4):
        state.mine += job.rank
    return {"mine": Dense(state.mine[None])}


@on_workers(counts=(3,))
def test_state_that_comes_to_differ_resumes_on_as_many_workers(job, folder):
    result = resumed(job, folder, drifting_state, after=2, first_on=3)
    assert result["mine"].tolist() == [[0, 0], [4, 4], [8, 8]]
    with pytest.raises(UserError, match=r"'mine' in job.state differed .* resume with -n 2"):
        resumed(job, folder, drifting_state, after=2, first_on=2)


def test_a_function_is_not_taken_for_the_built_in_of_its_name():
    def linear(job):
        return {"slope": 2}

    result = harpist.run(linear, in_process=True)
    assert "slope" in result.report_page()
    with pytest.raises(UserError, match="another linear than that of harpist"):
        harpist.run("linear-predict", result, MATRIX, in_process=True)


def forgetful(job: Job):
    state, total = job.state(unused=0), 0
    for _ in job.steps(4):
        total += 1 + state.unused
    return {"total": total}


def uses_the_last_step(job: Job):
    job.state(unused=0)
    for step in job.steps(4):
        loss = 1 / (1 + step)
    return {"loss": loss}


def needs_rows(job: Job, rows: Dense):
    return {"most": job.allreduce(rows.values.max(), "max")}


def counts_workers(job: Job):
    return {"count": job.size}


@pytest.mark.slow
def test_check_finds_each_kind_of_fault_and_names_the_scenario(check):
    with pytest.raises(AssertionError, match="'total' differs when killed and resumed"):
        check(f"{__file__}:forgetful", workers=[2])
    with pytest.raises(JobError, match=r"(?s)^when killed and resumed after the final step.*loss"):
        check(f"{__file__}:uses_the_last_step", workers=[2])
    with pytest.raises(JobError, match=r"(?s)^with an empty worker: .*zero-size array"):
        check(f"{__file__}:needs_rows", np.eye(9), workers=[2])
    with pytest.raises(AssertionError, match="'count' differs with 2 workers and with 1 worker"):
        check(f"{__file__}:counts_workers", workers=[1, 2])
