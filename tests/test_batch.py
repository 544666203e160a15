"""Job files with variables, and batches."""

import pytest
from support import BIN, command, refusal, run

import harpist

BATCH = """
[variables]
folder = "out/${day}"

[defaults]
iterations = 2
quote = "none"

[[job]]
plugin = "corpus"
input = "texts-${day}"
output = "${folder}/corpus"

[[job]]
name = "topics"
plugin = "lda"
input = "${corpus.output}"
output = "${folder}/topics"
topics = "${topics}"
"""


@pytest.fixture
def batch(tmp_path):
    (tmp_path / "texts-1").write_text("red fish\nblue fish\n")
    (tmp_path / "jobs.toml").write_text(BATCH)
    return "run", tmp_path / "jobs.toml", "--set", "day=1", "--set", "topics=2"


@pytest.mark.slow
def test_a_rerun_says_why_each_job_runs_or_is_skipped(batch, tmp_path):
    plan = command(*batch, "--dry-run").stdout
    assert "no finished result" in plan and "reads the result of corpus" in plan
    assert not (tmp_path / "out").exists()
    run(BIN / "mpiexec", "-n", 2, BIN / "harpist", *batch)
    topics = harpist.load(tmp_path / "out/1/topics")
    assert (topics.workers, topics.options["iterations"], topics.options["topics"]) == (2, 2, [2])
    assert command(*batch).stderr.count("is skipped") == 2
    said = command(*batch, "--set", "topics=3").stderr
    assert "corpus, is skipped" in said and "topics, runs, because topics changed" in said
    assert command(*batch, "--dry-run", "--force").stdout.count("would run") == 2
    (tmp_path / "texts-1").write_text("red fish\nold fish\nnew\n")
    assert command(*batch).stderr.count("runs, because") == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            'topics = "',
            'topcs = "',
            "job 2 (topics): lda has no option `topcs`. Did you mean topics",
        ),
        ('"${topics}"', '"${topics}x"', "--topics must be a whole number"),
        ("${corpus.output}", "absent", "absent does not exist"),
        ("${corpus.output}", "${corpus.outpt}", "Did you mean corpus.output"),
        ("texts-${day}", "${folder}/topics", "which job topics writes only later"),
        ("${folder}/topics", "${folder}/corpus/inside", "overlap"),
        ('output = "${folder}/topics"', "", "needs an `output`"),
        ("iterations", "iteration", "no job has the option `iteration`"),
        ("${day}", "1", "--set: it has no variable 'day'"),
        ("[variables]", "", "there may be only [variables] and [defaults]"),
    ],
)
def test_the_whole_file_is_checked_before_anything_runs(batch, tmp_path, old, new, message):
    (tmp_path / "jobs.toml").write_text(BATCH.replace(old, new))
    assert message in refusal(*batch)
    assert not (tmp_path / "out").exists()
