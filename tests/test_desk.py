"""A desk's jobs: similar documents, shares by group or month, and texts that fit no cluster."""

import numpy as np
import pandas
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score
from support import ROOT
from workers import on_workers, run_here, write

import harpist
from harpist import Corpus, DataWarning, UserError

SUBJECTS = [
    line.split()
    for line in (
        "card lost stolen blocked pin wallet replacement expired contactless minutes",
        "transfer pending iban abroad recipient delayed bounced sender reference wire",
        "password login locked reset app phone fingerprint crashes update screen",
    )
]
CAKE = "Mix flour, sugar, butter and eggs, and bake the cake in a hot oven for forty minutes"
_RANDOM = np.random.default_rng(0)
KINDS = np.arange(240) % 3
TICKETS = pandas.DataFrame(
    {
        "id": [f"T{number}" for number in range(240)],
        "text": [" ".join(_RANDOM.choice(SUBJECTS[kind], 6)) for kind in KINDS],
        "team": _RANDOM.choice(["cards", "apps", "NA"], 240, p=[0.3, 0.6, 0.1]),
        "day": pandas.Timestamp("2023-11-20") + pandas.to_timedelta(np.arange(240) // 3, "D"),
    }
)
NEW = pandas.DataFrame({"id": [*"abc"], "text": ["lost card pin", "zebra", "wire wire iban app"]})
BRIEF = {"lda": {"topics": 3, "iterations": 20}, "flock": {"generations": 10}}


def trained(plugin, data=TICKETS, **options):
    return harpist.run(plugin, data, in_process=True, quiet=True, **BRIEF[plugin] | options)


@on_workers(counts=(1, 3))
def test_similar_documents_are_those_of_the_exact_cosine_by_every_way_in(job, folder):
    path = write(job, folder / "t.csv", TICKETS.to_csv(index=False))
    new = write(job, folder / "new.csv", NEW.to_csv(index=False))
    peer = TfidfVectorizer(sublinear_tf=True).fit(TICKETS["text"])
    exact = (peer.transform(NEW["text"]) @ peer.transform(TICKETS["text"]).T).toarray()
    for plugin, options in BRIEF.items():
        result = run_here(job, plugin, path, keep_columns=["team"], **options)
        with pytest.warns(DataWarning, match="like none in training: 1"):
            found = result.model.similar(NEW, top=4)
        assert found.columns == ["query", "rank", "id", "score"]
        assert found["query"].tolist() == [0] * 4 + [2] * 4
        assert found["rank"].tolist() == [1, 2, 3, 4] * 2
        rows = [int(id[1:]) for id in found["id"]]
        np.testing.assert_allclose(found["score"], exact[found["query"], rows], atol=1e-5)
        np.testing.assert_allclose(found["score"], -np.sort(-exact[::2])[:, :4].ravel(), atol=1e-5)

        written = run_here(job, "similar", result.path, new, top=4)["similar"]
        assert all(written[name].tolist() == found[name].tolist() for name in found)
        assert written["query_id"].tolist() == ["a"] * 4 + ["c"] * 4
        assert written["team"].tolist() == TICKETS["team"][rows].tolist()


def test_a_long_document_is_stored_by_its_heaviest_words_and_still_finds_itself():
    words = ["".join(letters) + "x" for letters in _RANDOM.choice([*"bcdfghjk"], (900, 6))]
    texts = [" ".join(_RANDOM.choice(words, 400)) for _ in range(30)]
    result = trained("lda", {"text": texts})
    assert np.diff(result["search_rows"].indptr).max() == 100
    found = result.model.similar(texts, top=1)
    assert found["id"].tolist() == [*range(30)] and found["score"].tolist() == [1] * 30


@on_workers(counts=(3,))
def test_vectors_find_their_nearest_by_direction_from_the_mean(job, folder):
    vectors = np.random.default_rng(0).normal(size=(60, 5))
    table = pandas.DataFrame(vectors, columns=[*"abcde"]).assign(Zone=np.arange(60) % 2)
    path = write(job, folder / "v.csv", table.to_csv(index=False))
    result = run_here(job, "flock", path, generations=1, by="zone")
    assert result.model.columns == [*"abcde"] and {*result["by_group"]["group"]} == {"0", "1"}
    rows = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    rows -= rows.mean(axis=0)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    found = run_here(job, "similar", result.path, path, top=2)["similar"]
    assert found["id"].tolist() == np.argsort(-rows @ rows.T)[:, :2].ravel().tolist()


@on_workers(counts=(1, 3))
def test_an_update_finds_old_documents_and_knows_all_word_forms(job, folder):
    old = write(job, folder / "old.csv", TICKETS.to_csv(index=False))
    new = write(job, folder / "new.csv", "id,text\nT0,stolen cards\nN1,mortgages mortgage mortgage")
    first = run_here(job, "lda", old, stem="english", keep_columns=["team"], **BRIEF["lda"])
    result = run_here(job, "lda", new, update=first.path, iterations=5)
    assert sorted(result["search_documents"]["id"]) == sorted([*TICKETS["id"], "N1"])
    found = result.model.similar(["cards stolen", "mortgage", TICKETS["text"][1]], top=1)
    assert found["id"].tolist() == ["T0", "N1", "T1"]
    forms = dict(zip(result["vocabulary"], result["word_forms"], strict=True))
    assert (forms["card"], forms["mortgag"]) == ("card cards", "mortgage mortgages")


def test_an_update_of_numbered_documents_does_not_mix_up_their_numbers():
    first = trained("lda", TICKETS[["text"]])
    result = trained("lda", TICKETS[["text"]][:9], update=first.path)
    assert result["search_documents"]["id"].tolist() == [*range(9)]
    assert "only the new documents" in " ".join(result.notes)


def test_similar_says_why_it_cannot_answer():
    for result, why in [
        (harpist.load(ROOT / "tests/formats/0.1.0/lda_english"), "earlier release"),
        (harpist.load(ROOT / "tests/formats/0.2.0/flock_texts"), "earlier release"),
        (trained("lda", similar=False), "--no-similar"),
    ]:
        assert "similar" not in result.model.example_calls() and result.model.describe().legend
        with pytest.raises(UserError, match=why):
            result.model.similar(["apples"])
    model = trained("lda").model
    assert len(model.similar([])) == 0 and len(model.similar("card", top=1000)) < 80
    with pytest.raises(UserError, match="from 1 to 1,000"):
        model.similar(["card"], top=0)
    with pytest.warns(DataWarning, match="mostly unknown: 1"):
        model.similar([CAKE])


@on_workers(counts=(1, 3))
def test_shares_by_group_are_the_means_over_each_groups_documents(job, folder):
    table = TICKETS.assign(text=TICKETS["text"].mask(TICKETS.index == 7, ""))
    path = write(job, folder / "t.csv", table.to_csv(index=False, date_format="%d/%m/%Y %H:%M"))
    result = run_here(job, "flock", path, by="day", **BRIEF["flock"])
    for cut in (result, run_here(job, "flock-cut", result.path, clusters=2)):
        months = table["day"].dt.strftime("%Y-%m")
        expected = pandas.crosstab(months, cut["documents"]["cluster"], normalize="index").stack()
        found = cut["by_group"].to_pandas().set_index(["group", "cluster"])["share"]
        assert found.to_dict() == pytest.approx(expected[expected > 0].to_dict())
        assert found.index.is_monotonic_increasing

    result = run_here(job, "lda", path, by="team", **BRIEF["lda"])
    found, counts = result["by_group"].to_pandas(), result["doc_topic"].toarray()
    assert found["group"].unique().tolist() == ["apps", "cards", ""]
    shares = np.c_[counts.sum(axis=1) == 0, counts / counts.sum(axis=1, keepdims=True).clip(1)]
    for group, topic, share, size in found.itertuples(index=False):
        is_in = table["team"] == (group or "NA")
        assert (share, size) == (pytest.approx(shares[is_in, topic + 1].mean()), is_in.sum())


@pytest.mark.parametrize(
    ("cells", "options", "groups"),
    [
        (["2024-02-03T10:00:00Z", "2023-12-31T23:00:00Z", "soon"], {}, ["2023-12", "2024-02", ""]),
        (["Feb 3, 2024", "Dec 9, 2023", ""], {}, ["2023-12", "2024-02", ""]),
        (["03/02/2024", "09/12/2023"], {"date_order": "mdy"}, ["2023-09", "2024-03"]),
        (["1706954400", "1702080000"], {}, ["2023-12", "2024-02"]),
        (["2024-W10", "2024-W9"], {}, ["2024-W9", "2024-W10"]),
        (["10", "2.0", " 2", "-"], {"missing": ["-"]}, ["2", "10", ""]),
    ],
)
def test_groups_are_read_as_people_write_them(cells, options, groups):
    table = TICKETS[:12].assign(created=np.resize(cells, 12))
    found = trained("lda", table, by="created", **options)["by_group"]["group"]
    assert [*dict.fromkeys(found)] == groups


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TICKETS, "--by.*when"),
        (TICKETS.assign(when="03/02/2024"), "--date-order"),
        (TICKETS.assign(when=""), "blank throughout"),
        (pandas.DataFrame({"text": "card", "when": range(1001)}), "nearly every document"),
    ],
)
def test_a_column_that_gives_no_groups_is_refused(table, message):
    with pytest.raises(UserError, match=message):
        trained("lda", table, by="when", max_share=1)


@on_workers(counts=(1, 3))
def test_a_text_unlike_every_cluster_is_in_none_in_training_and_after(job, folder):
    table = TICKETS.assign(text=TICKETS["text"].mask(TICKETS.index == 7, CAKE))
    path = write(job, folder / "t.csv", table.to_csv(index=False))
    for source in (path, run_here(job, "corpus", path, stem="auto").path):
        result = run_here(job, "flock", source, **BRIEF["flock"])
        documents = result["documents"]
        assert np.flatnonzero(documents["cluster"] < 0).tolist() == [7]
        with pytest.warns(DataWarning, match="unlike every cluster: 1"):
            applied = result.model.apply(table)
        assert applied["cluster"].tolist() == documents["cluster"].tolist()
        assert applied["cosine"].argmin() == 7
    with pytest.warns(DataWarning, match="unlike every cluster: 1"):
        new = result.model.apply(
            [
                "Boil rice, lentils, onions, garlic, salt: ten minutes",
                "my card was stolen yesterday",
            ]
        )
    assert new["cluster"].tolist() == [-1, documents["cluster"][0]]
    assert 0 < new["cosine"][0] < result.metrics["least_cosine"] < new["cosine"][1] <= 1


def test_a_vector_that_lacks_what_all_others_share_is_in_no_cluster():
    axes, noise = np.eye(8), np.random.default_rng(0).normal(0, 0.05, (240, 8))
    result = trained("flock", 2 * axes[3] + axes[KINDS] + noise)
    assert result.metrics["unlike_documents"] == 0
    with pytest.warns(DataWarning, match="unlike every cluster: 1"):
        found = result.model.apply(np.array([2 * axes[3] + axes[0], axes[0] + axes[7]]))
    assert found["cluster"].tolist() == [result["documents"]["cluster"][0], -1]
    np.testing.assert_allclose(found["cosine"], [1, 0.1**0.5], atol=0.02)


def test_unknown_words_are_those_that_pass_the_cleaning():
    corpus = Corpus.pipeline_of(trained("lda"))
    counts, unknown = corpus.counts_and_unknown(["the card of 12 zebras, zebras and okapis", ""])
    assert (counts.sum(axis=1).tolist(), unknown.tolist()) == ([1, 0], [3, 0])


def test_a_template_in_half_the_documents_does_not_lump_the_subjects():
    random = np.random.default_rng(0)
    words = np.array(["".join(word) + "x" for word in random.choice([*"bcdfghjk"], (1000, 7))])
    subjects, common, slots = words[:420].reshape(6, 70), words[420:800], words[800:]
    kinds = np.arange(420) % 6
    prose = [[*random.choice(subjects[kind], 8), *random.choice(common, 9)] for kind in kinds]
    forms = [[*slots[:12], *random.choice(slots[12:], 4)] for _ in kinds]
    result = trained("flock", {"text": [*map(" ".join, prose + forms)]}, generations=60)
    assert adjusted_rand_score(kinds, result["documents"]["cluster"][:420]) > 0.8
