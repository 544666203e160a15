"""LDA as users run it."""

import gzip
import tomllib
from unittest.mock import patch

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from support import ROOT, command, public, refusal, run
from workers import on_workers, resumed, run_here, write

import harpist
from harpist import Job, UserError
from harpist.algorithms.lda import pyldavis_arrays

_RANDOM = np.random.default_rng(0)
PLANTED = _RANDOM.dirichlet(np.full(120, 0.05), 5)
MIXTURES = _RANDOM.dirichlet(np.full(5, 0.2), 400)
COUNTS = _RANDOM.multinomial(80, MIXTURES @ PLANTED)
COUNTS[0, -1] += 1  # So that the vocabulary has every word.


def ldac(job, path, counts=COUNTS):
    pairs = [[f"{word}:{n}" for word, n in enumerate(row) if n] for row in counts]
    return write(job, path, "".join(f"{len(row)} {' '.join(row)}\n" for row in pairs))


def weights(result, documents, topics):
    table, matrix = result["doc_topics"], np.zeros((documents, topics))
    matrix[table["id"].astype(int), table["topic"]] = table["weight"]
    return matrix


def assert_planted(result):
    arrays = pyldavis_arrays(result)
    distances = np.abs(PLANTED[:, None] - arrays["topic_term_dists"]).sum(axis=2) / 2
    planted, found = linear_sum_assignment(distances)
    assert distances[planted, found].max() < 0.08
    assert np.abs(weights(result, 400, 5)[:, found] - MIXTURES).mean() < 0.04


@on_workers
def test_planted_topics_are_recovered(job, folder):
    for sampler in ("dense", "ftree"):
        result = run_here(
            job, "lda", ldac(job, folder / "c"), topics=5, iterations=90, sampler=sampler
        )
        assert_planted(result)
        assert result["alpha"] == pytest.approx(np.full(5, 0.2), rel=0.35)
        np.testing.assert_array_equal(result["topic_word"].sum(axis=0), COUNTS.sum(axis=0))
        np.testing.assert_array_equal(result["doc_topic"].sum(axis=1), COUNTS.sum(axis=1))


@on_workers(counts=(1, 3))
def test_a_topic_has_one_number_everywhere(job, folder):
    for output_format in ("csv", "parquet"):
        options = {"topics": 7, "iterations": 30, "output_format": output_format}
        result = run_here(job, "lda", ldac(job, folder / "c"), **options)
        arrays, summary = pyldavis_arrays(result), result["topic_summary"]
        words = result["topics"]
        documents = result["top_documents"]
        dists = arrays["doc_topic_dists"]
        assert summary["tokens"].tolist() == sorted(result["doc_topic"].sum(axis=0), reverse=True)
        np.testing.assert_array_equal(summary["tokens"], result["topic_word"].sum(axis=1))
        np.testing.assert_array_equal(summary["alpha"], result["alpha"])
        expected = arrays["topic_term_dists"][words["topic"], words["word"].astype(int)]
        np.testing.assert_allclose(words["weight"], expected)
        np.testing.assert_allclose(expected[words["rank"] == 1], arrays["topic_term_dists"].max(1))
        np.testing.assert_allclose(documents["weight"][documents["rank"] == 1], dists.max(axis=0))
        np.testing.assert_allclose(weights(result, 400, 7).max(axis=1), dists.max(axis=1))
        assert arrays["doc_lengths"].tolist() == COUNTS.sum(axis=1).tolist()


@pytest.mark.slow
@on_workers(counts=(1, 3))
def test_coherence_agrees_with_gensim(job, folder):
    result = run_here(job, "lda", ldac(job, folder / "c"), topics=6, iterations=20)
    if job.rank == 0:
        from gensim.corpora import Dictionary
        from gensim.models import CoherenceModel

        texts = [np.repeat(result["vocabulary"], row).tolist() for row in COUNTS]
        topics = [words.split() for words in result["topic_summary"]["words"]]
        given = {"topics": topics, "texts": texts, "dictionary": Dictionary(texts), "processes": 1}
        for ours, theirs in {"coherence_umass": "u_mass", "coherence_npmi": "c_npmi"}.items():
            model = CoherenceModel(**given, coherence=theirs, topn=10, window_size=1000)
            expected = model.get_coherence_per_topic()  # The window holds a whole document.
            np.testing.assert_allclose(result["topic_summary"][ours], expected, atol=1e-9)
            assert result.metrics[ours] == pytest.approx(np.mean(expected))


@on_workers(counts=(1, 2, 5))
def test_inference_matches_numpy_and_ignores_the_batch(job, folder):
    for output_format in ("csv", "parquet"):
        options = {"topics": 5, "iterations": 30, "output_format": output_format}
        model = run_here(job, "lda", ldac(job, folder / "c"), **options)
        batch = run_here(job, "lda-infer", model.path, ldac(job, folder / "new", COUNTS[:30]))
        alone = run_here(job, "lda-infer", model.path, ldac(job, folder / "one", COUNTS[7:8]))
        found = weights(batch, 30, 5)
        assert found[7].tolist() == weights(alone, 1, 5)[0].tolist()

        topics, mixtures = pyldavis_arrays(model)["topic_term_dists"], np.ones((30, 5))
        for _ in range(200):
            mixtures = model["alpha"] + mixtures * ((COUNTS[:30] / (mixtures @ topics)) @ topics.T)
        expected = mixtures / mixtures.sum(axis=1, keepdims=True)
        assert np.abs(found - expected)[found > 0].max() < 0.01
        assert expected[found == 0].max() < 0.06


@pytest.mark.slow
@on_workers(counts=(1, 3))
def test_perplexity_nears_that_of_the_true_model(job, folder):
    files = ldac(job, folder / "c", COUNTS[:300]), ldac(job, folder / "t", COUNTS[300:])
    result = run_here(job, "lda", files[0], test=files[1], topics=5, iterations=90)
    probabilities = (MIXTURES @ PLANTED)[300:]
    best = np.exp(-(COUNTS[300:] * np.log(probabilities + 1e-300)).sum() / COUNTS[300:].sum())
    assert best < result.metrics["perplexity"] < 1.1 * best


@pytest.mark.slow
@on_workers(counts=(1, 3))
def test_several_topic_counts_are_compared_on_held_out_documents(job, folder):
    result = run_here(job, "lda", ldac(job, folder / "c"), topics=[1, 5, 2], iterations=60)
    table, is_held_out = result["comparison"], result["documents"]["held_out"]
    assert table["topics"].tolist() == [1, 5, 2] and table["perplexity"].argmin() == 1
    assert result.metrics["coherence_npmi"] == table["coherence_npmi"].max()
    assert result["topic_word"].shape[0] == table["topics"][table["coherence_npmi"].argmax()]
    assert 20 < is_held_out.sum() < 60 and len(set(result["doc_topics"]["id"])) == 400
    assert result["topic_word"].sum() == COUNTS[~is_held_out].sum()


@on_workers(counts=(2,))
def test_training_stops_once_coherence_levels_off(job, folder):
    result = run_here(
        job, "lda", ldac(job, folder / "c"), topics=5, iterations=5000, stop_early=True
    )
    assert result.history[-1]["step"] < 500 and "levelled off" in result.notes[-1]
    assert_planted(result)


@on_workers(counts=(1, 2))
def test_threads_are_reproducible(job, folder):
    for sampler in ("dense", "ftree"):
        options = {"topics": 5, "iterations": 60, "threads": 3, "sampler": sampler}
        first, again, other = (
            run_here(job, "lda", ldac(job, folder / "c"), seed=seed, **options)
            for seed in (1, 1, 2)
        )
        assert (first["doc_topic"] != again["doc_topic"]).nnz == 0
        assert (first["doc_topic"] != other["doc_topic"]).nnz > 0
        assert_planted(first)


@pytest.mark.slow
@on_workers(counts=(3,))
def test_a_chain_saved_at_two_workers_restores_at_three(job, folder):
    for sampler in ("dense", "ftree"):
        path, options = ldac(job, folder / "c"), {"topics": 5, "iterations": 90, "sampler": sampler}
        result = resumed(job, folder / sampler, "lda", path, after=89, **options)
        assert_planted(result)  # One sweep from a lost state would not get there.
        assert [row["step"] for row in result.history] == list(range(10, 91, 10))


@on_workers
def test_odd_corpora_work(job, folder):
    one_topic = run_here(job, "lda", ldac(job, folder / "c"), topics=1, iterations=12)
    assert one_topic["topic_word"].toarray().tolist() == [COUNTS.sum(axis=0).tolist()]
    lone = run_here(job, "lda", write(job, folder / "lone", "one lonely document\n"), iterations=12)
    assert lone["vocabulary"] == ["document", "lonely"] and lone["doc_topic"].shape == (1, 20)
    text = write(job, folder / "long", "the\n" + "apple pear " * 70_000 + "\nplum\n")
    long = run_here(job, "lda", text, topics=3, iterations=2)
    assert long["doc_topic"].sum(axis=1).tolist() == [0, 140_000, 1]
    assert long["doc_topics"]["topic"][0] == -1 and long.metrics["empty_documents"] == 1


@on_workers(counts=(2,))
def test_bad_requests_are_refused_before_training(job, folder):
    wide, path = write(job, folder / "w", "2 0:1 1999999:1\n"), ldac(job, folder / "c")
    with pytest.raises(UserError, match=r"65,535 topics .* needs about [\d,.]+ GB on"):
        run_here(job, "lda", wide, topics=65_535, sampler="dense")
    with pytest.raises(UserError, match="--test or --holdout"):
        run_here(job, "lda", path, test=path, holdout=0.1)
    with pytest.raises(UserError, match="leaves none to train on"):
        run_here(job, "lda", wide, holdout=0.001)
    with pytest.raises(UserError, match="result of corpus, not of lda"):
        run_here(job, "lda-infer", run_here(job, "corpus", path).path, path)


@on_workers(counts=(1, 2))
def test_inference_reads_the_columns_that_the_model_was_trained_with(job, folder):
    path = write(job, folder / "t.csv", "key,body\nk1,apple pear\nk2,plum fig\n")
    model = run_here(job, "lda", path, text_column="body", id_column="key", topics=2, iterations=2)
    text, key = "Using the model's --text-column body.", "Using the model's --id-column key."
    numbered = (
        "The model was trained with --id-column key, but this input has no column of that name, "
        "so the ids are row numbers."
    )
    every = "id,text,key,body\ni,apple,k,apple pear fig\n"
    cases = [  # The file, its content and the flags; then the id, the tokens and the notes.
        ("a.csv", "Body,key\napple pear,k\n", {}, "k", 2, [text, key]),
        ("a.jsonl", '{"key": "k", "body": "apple pear"}\n', {}, "k", 2, [text, key]),
        ("a.csv", every, {}, "k", 3, [text, key]),
        ("a.csv", every, {"text_column": "text", "id_column": "id"}, "i", 1, []),
        ("a.csv", "key,text\nk,apple\n", {}, "k", 1, [key]),
        ("a.csv", "id,body\ni,apple\n", {}, "i", 1, [text]),
        ("a.csv", "name,body\nn,apple\n", {}, 0, 1, [text, numbered]),
        ("a.txt", "body,key,apple\n", {}, 0, 1, [numbered]),
    ]
    for name, content, options, id, tokens, notes in cases:
        result = run_here(
            job, "lda-infer", model.path, write(job, folder / name, content), **options
        )
        documents = result["documents"]
        assert (documents["id"].tolist(), documents["tokens"].tolist()) == ([id], [tokens]), content
        assert [note for note in result.notes if "-column" in note] == notes, content
    with pytest.raises(UserError, match="no column named text"):
        run_here(job, "lda-infer", model.path, write(job, folder / "a.csv", "key,words\nk,fig\n"))

    # In the new file, column 1 is the text.
    model = run_here(job, "lda", path, text_column="2", id_column="1", topics=2, iterations=2)
    result = run_here(
        job, "lda-infer", model.path, write(job, folder / "a.csv", "text,key\nfig,k\n")
    )
    assert result["documents"]["id"].tolist() == [0] and result.metrics["tokens"] == 1


@pytest.mark.slow
def test_the_likelihood_on_ap_keeps_up_with_tomotopy():
    import tomotopy

    peer = tomotopy.LDAModel(k=50, alpha=0.1, eta=0.01, seed=0)
    peer.optim_interval = 0
    with gzip.open(public("text/ap.ldac.gz"), "rt") as lines:
        for line in lines:
            pairs = (pair.split(":") for pair in line.split()[1:])
            peer.add_doc([word for word, count in pairs for _ in range(int(count))])
    peer.train(100, workers=1)
    options = {"topics": 50, "iterations": 100, "alpha": 0.1, "beta": 0.01, "fixed_priors": True}
    for workers, warm_up in ((1, None), (2, None), (4, 0)):
        result = harpist.run(
            "lda", public("text/ap.ldac.gz"), workers=workers, warm_up=warm_up, **options
        )
        assert result.metrics["log_likelihood"] > peer.ll_per_word - 0.03
        assert result.metrics["beta"] == 0.01 and result.metrics["tokens"] == 435_838


@pytest.mark.slow
def test_raw_news_becomes_topics_that_place_new_text(tmp_path):
    news, model = public("text/bbc.csv.gz"), tmp_path / "model"
    done = command("lda", news, "--iterations", 100, "--stem", "english", "-o", model, "-n", 2)
    assert "Documents: 2,225" in done.stderr and "coherence_npmi" in done.stdout
    (tmp_path / "new.txt").write_text("<p>Actors STARRING in films won Oscars</p>\nzzzz\n")
    found = harpist.run("lda-infer", model, tmp_path / "new.txt", in_process=True)["doc_topics"]
    words = harpist.load(model)["topic_summary"]["words"][found["topic"][0]].split()
    assert {"film", "actor"} <= set(words) and found["topic"][-1] == -1
    assert "no column named text" in refusal("lda", public("tables/penguins.csv"))


@pytest.mark.slow
def test_the_script_and_the_example_job_run_on_the_sample(tmp_path):
    assert "topic_count: 20" in run(ROOT / "scripts/run-lda.sh", cwd=tmp_path).stdout
    command("run", ROOT / "configs/lda.toml", "--iterations", 20, "-o", tmp_path / "out")
    result = harpist.load(tmp_path / "out")
    job = tomllib.loads((ROOT / "configs/lda.toml").read_text())
    assert result["comparison"]["topics"].tolist() == job["topics"]
    assert {"asyncio", "email"} <= set(result["documents"]["label"])


class MailInRounds:
    """A mailbox that delivers once all workers wait, so that no timing decides the order."""

    def __init__(self, job):
        self.job, self.outgoing = job, {}

    def send(self, rank, value):
        self.outgoing.setdefault(rank, []).append(value)

    def poll(self):
        return []

    def __iter__(self):
        while self.job.allreduce(len(self.outgoing)):
            arrived, self.outgoing = self.job.exchange(self.outgoing), {}
            yield from ((rank, value) for rank, values in arrived.items() for value in values)


MAIL_IN_ROUNDS = patch.object(Job, "mailbox", lambda job: MailInRounds(job))
NOMADS = {"sampler": "dense"}, {"sampler": "ftree", "threads": 2}


@pytest.mark.slow
@on_workers(counts=(1, 3))
def test_nomad_recovers_the_topics(job, folder):
    """In the real mailbox each run draws otherwise, and any chain may end in a local optimum."""
    path = ldac(job, folder / "c")
    for options in NOMADS:
        with MAIL_IN_ROUNDS:
            result = run_here(job, "lda", path, topics=5, iterations=90, sync="nomad", **options)
        assert_planted(result)


@on_workers
def test_nomad_keeps_exact_counts_in_whatever_order_its_messages_come(job, folder):
    path = ldac(job, folder / "c")
    for options in NOMADS:
        result = run_here(job, "lda", path, topics=5, iterations=10, sync="nomad", **options)
        by_word, by_document = result["topic_word"].toarray(), result["doc_topic"].toarray()
        totals = result["topic_summary"]["tokens"].tolist()
        assert totals == by_document.sum(0).tolist() == by_word.sum(1).tolist()
        assert by_word.sum(0).tolist() == COUNTS.sum(0).tolist() and by_word.min() >= 0
        assert by_document.sum(1).tolist() == COUNTS.sum(1).tolist()
    tiny = run_here(
        job, "lda", write(job, folder / "t", "2 0:3 4:1\n"), topics=2, iterations=3, sync="nomad"
    )
    assert tiny["topic_word"].sum(0).tolist() == [3, 0, 0, 0, 1]


@on_workers(counts=(3,))
def test_nomad_sends_no_row_to_a_worker_without_its_word(job, folder):
    lines = (f"300 {' '.join(f'{300 * n + w}:1' for w in range(300))}\n" for n in range(3))
    path = write(job, folder / "c", "".join(lines))
    nomad, rotated = (
        run_here(job, "lda", path, topics=64, iterations=5, sync=s).profile[1]
        for s in ("nomad", "rotate")
    )
    assert (
        nomad["collectives"]["mailbox"]["bytes"] < rotated["collectives"]["rotation"]["bytes"] / 10
    )


def texts_on(job, path, subjects, count):
    random = np.random.default_rng(count)
    lines = (" ".join(random.choice(subjects[n % len(subjects)].split(), 20)) for n in range(count))
    return write(job, path, "\n".join(lines))


@pytest.mark.slow
@on_workers
def test_an_update_keeps_the_topics_adds_words_and_says_what_moved(job, folder):
    fruit, water, metal = "apple pear plum fig", "river lake pond sea", "iron zinc tin lead"
    first = texts_on(job, folder / "old", [fruit, fruit, fruit, water, water, metal], 90)
    second = texts_on(job, folder / "new", [f"{metal} copper nickel"] * 9 + [water], 200)
    old = run_here(job, "lda", first, topics=3, iterations=60)
    assert "iron" in old["topic_summary"]["words"][2]
    before = np.pad(old["topic_word"].toarray(), [(0, 0), (0, 2)])
    for options in ({"sampler": "dense"}, {"sampler": "ftree", "sync": "nomad"}):
        with MAIL_IN_ROUNDS:
            new = run_here(job, "lda", second, update=old, iterations=60, max_share=1, **options)
        assert new["vocabulary"][:12] == old["vocabulary"] and len(new["documents"]) == 200
        added = new["topic_word"].toarray() - before
        assert added.min() == 0 and added.sum(axis=1) == pytest.approx([0, 400, 3600], abs=20)
        assert (new["topic_summary"]["tokens"] == new["topic_word"].sum(axis=1)).all()
        assert new["moved"]["topic"][0] == 2 and new["moved"]["distance"][1] < 0.1
        assert new["moved"]["distance"][0] == pytest.approx((1 - 0.69**0.5) ** 0.5, abs=0.02)
        assert set(new["moved"]["rising_words"][0].split()) == {"copper", "nickel"}
    faded = run_here(job, "lda", second, update=old.path, iterations=30, forget=0.75, max_share=1)
    assert faded["topic_word"].sum() == pytest.approx(4000 + 1800 / 4, abs=6)
    for options, message in (
        ({"update": old, "stem": "porter"}, "--stem differs from what"),
        ({"update": old, "topics": 4}, "keeps the model's 3 topics"),
        ({"forget": 0.5}, "only with --update"),
    ):
        with pytest.raises(UserError, match=message):
            run_here(job, "lda", second, **options)


@on_workers(counts=(2,))
def test_an_update_resumes_exactly(job, folder):
    old = run_here(job, "lda", ldac(job, folder / "old", COUNTS[:200]), topics=5, iterations=20)
    path, options = ldac(job, folder / "new", COUNTS[200:]), {"update": old.path, "iterations": 12}
    whole = run_here(job, "lda", path, **options)
    again = resumed(job, folder / "again", "lda", path, after=6, **options)
    np.testing.assert_array_equal(again["topic_word"].toarray(), whole["topic_word"].toarray())
