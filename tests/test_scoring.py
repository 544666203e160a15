"""The splits, comparisons and scores that the learners share."""

from unittest.mock import Mock, patch

import numpy as np
import pytest
from scipy.special import expit, softmax
from workers import on_workers

from harpist.learn import splits
from harpist.learn.metrics import ClassTally, NumberTally, decided, ranks
from harpist.learn.selection import Comparison


def alone(seed=0):
    """Stands for a job of one worker."""
    return Mock(seed=seed, allreduce=lambda value, combiner=None: value)


def tallied(job, tally, *arrays):
    """Worker 1 gets no rows, and the others add theirs in three batches."""
    holders = [rank for rank in range(job.size) if rank != 1]
    if job.rank in holders:
        mine = np.arange(holders.index(job.rank), len(arrays[0]), len(holders))
        for batch in np.array_split(mine, 3):
            tally.add(*(array[batch] for array in arrays))
    return tally.scores(job)


def alike(job, split, rows, amount, **by):
    """The split of all rows by one worker, once the job's workers have found the same."""
    whole = split(alone(job.seed), np.arange(rows), amount, **by)
    mine = np.flatnonzero(np.arange(rows) ** 2 % job.size == job.rank)  # Some workers get none.
    found = split(job, mine, amount, **{name: values[mine] for name, values in by.items()})
    assert found.tolist() == whole[mine].tolist()
    return whole


@on_workers
def test_each_class_gives_its_share_and_keeps_a_row(job, folder):
    classes = np.random.default_rng(0).permutation(np.repeat([0, 1, 3, 4], [1000, 50, 1, 2]))
    held = alike(job, splits.held_out, 1053, 0.2, classes=classes)
    assert np.bincount(classes[held], minlength=5)[:4].tolist() == [200, 10, 0, 0]
    held = alike(job, splits.held_out, 1053, 0.99, classes=classes)
    assert np.bincount(classes[~held]).tolist() == [10, 1, 0, 1, 1]
    assert alike(job, splits.held_out, 10, 0.3).sum() == 3
    assert not alike(job, splits.held_out, 10, 0).any()
    assert not alike(job, splits.held_out, 0, 0.5).any()

    folds = alike(job, splits.folds, 1053, 5, classes=classes)
    assert np.bincount(folds[classes == 0]).tolist() == [200] * 5
    assert np.bincount(folds[classes == 1]).tolist() == [10] * 5
    assert len(set(folds[classes == 4])) == 2


def test_a_split_follows_the_seed_and_is_fair_to_small_classes():
    ids = np.arange(4000)
    first, second = (splits.held_out(alone(seed), ids, 0.2, classes=ids // 2) for seed in (0, 1))
    assert 720 < first.sum() < 880 and 100 < (first & second).sum() < 220
    assert np.bincount(splits.folds(alone(), ids, 5, classes=ids)).min() > 700


@on_workers
def test_groups_stay_whole_and_the_latest_rows_are_held_out(job, folder):
    random = np.random.default_rng(1)
    groups = random.integers(-100, 100, 3000)
    held = alike(job, splits.held_out, 3000, 0.25, groups=groups)
    assert abs(held.sum() - 750) < 20 and not set(groups[held]) & set(groups[~held])
    folds = alike(job, splits.folds, 3000, 4, groups=groups)
    assert len({*zip(groups, folds, strict=True)}) == 200 and np.ptp(np.bincount(folds)) < 60
    assert alike(job, splits.held_out, 10, 0.1, groups=np.arange(10) // 5).sum() == 5
    assert not alike(job, splits.held_out, 10, 0.5, groups=np.zeros(10, int)).any()

    times = random.permutation(np.r_[np.repeat(np.arange(-9.0, 0), 10), [np.nan] * 10])
    for share, earliest in ((0.01, -1), (0.24, -2), (0.27, -3), (0.99, -9)):
        held = alike(job, splits.held_out, 100, share, times=times)
        assert held.tolist() == (times >= earliest).tolist()


def compared(scores, **options):
    job, comparison = Mock(), Comparison("score", highest=True)
    for n, score in enumerate(scores):
        comparison.add({name: values[n] for name, values in options.items()}, {"score": score}, n)
    files = comparison.conclude(job, "wins")
    return comparison.best, files, [call.args[0] for call in job.note.call_args_list]


def test_a_comparison_says_when_the_best_is_at_an_end_of_the_values():
    best, files, notes = compared([np.nan, 1, 2], min_rows=[30, 10, 20], l2=[1, 1, 1])
    assert (best, notes) == (2, ["Kept --min-rows 20, which wins."])
    assert files["comparison"].records()[1] == {"min_rows": 10, "l2": 1, "score": 1}
    best, _, [note] = compared([1, 2, 2], l2=[0.1, 0.01, 1])
    assert best == 1 and "--l2 0.01 is the first of the values tried, so a lower one" in note
    assert "--rank 9 is the last" in compared([1, 2, np.nan], rank=[1, 9, 5])[2][0]
    assert compared([np.nan], rank=[1]) == (0, {}, [])


@on_workers(counts=(1, 3))
def test_scores_of_two_classes_are_those_of_scikit_learn(job, folder):
    from sklearn import metrics

    random, labels = np.random.default_rng(2), np.array(["no", "yes"], object)
    margins = random.normal(size=900).round(1)  # With ties, and with both zeros.
    truth = (random.random(900) < expit(margins)).astype(int)
    chances = expit(margins)
    found = tallied(job, ClassTally(labels, [3, 1]), truth, margins)
    assert found.model == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, margins > 0),
            "log_loss": metrics.log_loss(truth, chances),
            "auc": metrics.roc_auc_score(truth, margins),
        },
        abs=1e-12,
    )
    guessed = {"accuracy": 1 - truth.mean(), "log_loss": metrics.log_loss(truth, [0.25] * 900)}
    assert found.baseline == pytest.approx(guessed | {"auc": 0.5})

    tally = ClassTally(labels, [3, 1], threshold=0.3, positive=0)
    found, is_flagged = tallied(job, tally, truth, np.c_[-margins, margins] / 2), chances < 0.7
    assert decided(margins, threshold=0.3, positive=0).tolist() == (1 - is_flagged).tolist()
    cells = metrics.confusion_matrix(truth, 1 - is_flagged)
    assert found.confusion["rows"].tolist() == cells.ravel().tolist()
    assert found.confusion["predicted"].tolist() == ["no", "yes", "no", "yes"]
    [row] = found.thresholds[found.thresholds["threshold"] == 0.3].records()
    assert row == pytest.approx(
        {
            "threshold": 0.3,
            "precision": metrics.precision_score(1 - truth, is_flagged),
            "recall": metrics.recall_score(1 - truth, is_flagged),
            "flagged": is_flagged.mean(),
        }
    )

    found = tallied(job, ClassTally(labels, [3, 1], has_probabilities=False), truth, margins)
    assert list(found.model) == ["accuracy", "auc"]
    assert found.thresholds["flagged"].tolist() == pytest.approx(
        [(margins > threshold).mean() for threshold in found.thresholds["threshold"]]
    )


@on_workers(counts=(1, 3))
def test_scores_of_many_classes_count_an_unknown_label_as_wrong(job, folder):
    from sklearn import metrics

    random = np.random.default_rng(3)
    truth = random.integers(-1, 4, 600)
    margins = random.normal(size=(600, 4)) + np.eye(4)[truth]
    found = tallied(job, ClassTally(np.arange(4), [1, 2, 1, 0]), truth, margins)
    known, chances = truth[truth >= 0], softmax(margins[truth >= 0], axis=1)
    assert found.rows == 600 and found.thresholds is None
    assert found.model == pytest.approx(
        {
            "accuracy": (margins.argmax(axis=1) == truth).mean(),
            "log_loss": metrics.log_loss(known, chances),
            "auc": metrics.roc_auc_score(known, chances, multi_class="ovr"),
        },
        abs=1e-12,
    )
    assert found.baseline["accuracy"] == (truth == 1).mean()
    for labels in (np.arange(2), np.arange(3)):
        assert np.isnan([*ClassTally(labels, labels).scores(job).model.values()]).all()


@on_workers(counts=(3,))
def test_the_auc_of_more_rows_than_bins_is_close_and_the_same_on_one_worker(job, folder):
    from sklearn.metrics import roc_auc_score

    random = np.random.default_rng(4)
    truth = random.integers(0, 2, 60_000)
    for offset, scale in ((0, 1), (-7, 1e-6), (0, 1e9)):
        margins = offset + scale * (random.normal(size=len(truth)) + truth)
        with patch.multiple(ranks, _MOST_BINS=1024, _WAITING_SCORES=5000):  # As with 1,000 classes.
            shared, whole = (ClassTally(np.arange(2), [1, 1]) for _ in range(2))
            area = tallied(job, shared, truth, margins).model["auc"]
            whole.add(truth, margins)
        assert area == whole.scores(alone()).model["auc"]
        assert 0 < abs(area - roc_auc_score(truth, margins)) < 1e-4


@on_workers(counts=(1, 3))
def test_scores_of_numbers_are_those_of_scikit_learn(job, folder):
    from sklearn import metrics

    random = np.random.default_rng(5)
    predictions = random.gamma(2, size=(500, 2))
    targets = random.poisson(predictions)

    def expected(predictions):
        flat = targets.ravel(), predictions.ravel()
        return {
            "rmse": metrics.mean_squared_error(*flat) ** 0.5,
            "mae": metrics.mean_absolute_error(*flat),
            "r2": metrics.r2_score(targets, predictions),
            "poisson_deviance": metrics.mean_poisson_deviance(*flat),
            "pinball_loss": metrics.mean_pinball_loss(*flat, alpha=0.9),
        }

    found = tallied(job, NumberTally([2, 3], poisson=True, quantile=0.9), targets, predictions)
    assert found.model == pytest.approx(expected(predictions))
    assert found.baseline == pytest.approx(expected(np.tile([2, 3], (500, 1))))
    far = tallied(job, NumberTally(1e12), targets[:, 0] + 1e12, predictions[:, 0] + 1e12)
    assert far.model["r2"] == pytest.approx(
        metrics.r2_score(targets[:, 0], predictions[:, 0]), 1e-3
    )
    assert np.isnan(tallied(job, NumberTally(0), np.full(9, 0.1), np.ones(9)).model["r2"])
    assert np.isnan([*NumberTally(0).scores(job).model.values()]).all()
