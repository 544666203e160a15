"""One job's result as the next one's input."""

import shutil

import numpy as np
import pandas
import pytest
from sklearn.metrics import adjusted_rand_score
from support import ROOT, command

import harpist
from harpist import UserError

KINDS = np.arange(90) % 3
IDS = ["=SUM(A1)", "007", "NA", "Total", "7", "7", *(f"r{n}" for n in range(84))]
SUBJECTS = "oven flour sugar butter", "goal match striker league", "loan bank interest credit"


def run(plugin, *inputs, **options):
    return harpist.run(plugin, *inputs, in_process=True, quiet=True, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three groups in five columns, and a price that would drown them."""
    folder, random = tmp_path_factory.mktemp("chains"), np.random.default_rng(0)
    values = 4 * np.eye(5)[KINDS] + random.normal(0, 0.3, (90, 5))
    table = pandas.DataFrame(values, columns=[*"abcde"]).assign(
        kind=np.array(["oak", "elm", "ash"])[KINDS], price=random.uniform(0, 1e4, 90).round(2)
    )
    table.assign(name=IDS).to_csv(folder / "rows.csv", index=False)
    texts = [" ".join(random.choice(SUBJECTS[kind].split(), 30)) for kind in KINDS]
    table.assign(id=IDS, text=texts).to_csv(folder / "texts.csv", index=False)
    options = {"columns": [*"abcde"], "id_column": "name", "components": 4}
    run("pca", folder / "rows.csv", output=folder / "pca", **options)
    kept = {"keep_columns": ["kind", "price"]}
    run("predict", folder / "pca", folder / "rows.csv", output=folder / "scores", **kept)
    options = {"topics": 3, "iterations": 40, "max_share": 1.0}
    run("lda", folder / "texts.csv", output=folder / "topics", **options, **kept)
    return folder


@pytest.mark.parametrize(
    "name", ["scores", "scores/predictions.csv", "topics", "topics/doc_topics.csv"]
)
def test_clusters_follow_the_scores_or_mixtures_and_carry_ids_and_kept_columns(folder, name):
    result = run("kmeans", folder / name, clusters=3)
    found, table = result["assignments"], pandas.read_csv(folder / "rows.csv")
    assert adjusted_rand_score(KINDS, found["cluster"]) == 1
    assert found["id"].tolist() == IDS and found["kind"].tolist() == table["kind"].tolist()
    assert found["price"].astype(float).tolist() == table["price"].tolist()
    assert "price" not in result["columns"]["column"] and "scales" not in result


def test_a_kept_column_counts_if_it_is_named(folder):
    result = run("kmeans", folder / "scores", clusters=3, numbers=["price"])
    assert "price" in result["columns"]["column"]


@pytest.mark.parametrize("output_format", ["csv", "parquet"])
def test_a_model_of_mixtures_applies_to_those_of_new_documents(folder, output_format):
    model = run("linear", folder / "topics", target="kind", exclude=["price"])
    new = run("predict", folder / "topics", folder / "texts.csv", output_format=output_format)
    shares = np.column_stack([new.rows()[f"topic_{n}"] for n in range(3)])
    texts = pandas.read_csv(folder / "texts.csv")["text"]
    assert shares == pytest.approx(harpist.load(folder / "topics").model.transform(texts), abs=2e-3)
    expected = np.array(["oak", "elm", "ash"])[KINDS].tolist()
    for found in run("predict", model, new)["predictions"], model.model.apply(new):
        assert found["prediction"].tolist() == expected and found["id"].tolist() == IDS


def test_a_clusters_number_is_a_category(folder):
    clusters = run("kmeans", folder / "scores", clusters=3)
    roles = run("linear", clusters, target="price")["roles"]
    assert dict(zip(roles["column"], roles["role"], strict=True))["cluster"] == "category"
    groups = run("moments", clusters, by=["cluster"], columns=["price"])
    assert groups["moments"]["count"].tolist() == [30, 30, 30]


def test_flock_takes_scores_as_vectors_and_its_clusters_go_on(folder):
    flocked = run("flock", folder / "scores", clusters=3)
    assert flocked["documents"]["id"].tolist() == IDS
    assert adjusted_rand_score(KINDS, flocked.rows()["cluster"]) > 0.9


def test_moments_reads_a_named_file_as_it_is(folder):
    found = run("moments", folder / "topics/doc_topics.csv", columns=["weight"])
    assert found["moments"]["count"][0] == len(harpist.load(folder / "topics")["doc_topics"])


def test_a_copy_of_doc_topics_is_not_clustered_by_the_topics_numbers(folder, tmp_path):
    copy = shutil.copy(folder / "topics/doc_topics.csv", tmp_path)
    with pytest.raises(UserError, match="pass the result's folder"):
        run("kmeans", copy)


def test_a_result_without_such_rows_says_how_to_get_them(folder):
    with pytest.raises(UserError, match=r"result of pca.*harpist predict"):
        run("kmeans", folder / "pca")
    with pytest.raises(UserError, match="only each document's main topics"):
        run("kmeans", ROOT / "tests/formats/0.1.0/lda-infer")


@pytest.mark.slow
def test_a_batch_chains_its_jobs_and_skips_them_the_second_time(folder, tmp_path):
    (tmp_path / "jobs.toml").write_text(
        f"""
        [[job]]
        name = "scores"
        plugin = "predict"
        input = ["{folder}/pca", "{folder}/rows.csv"]
        output = "{tmp_path}/scores"
        [[job]]
        name = "clusters"
        plugin = "kmeans"
        input = ["{tmp_path}/scores"]
        output = "{tmp_path}/clusters"
        clusters = 3
        workers = 2
        """
    )
    command("run", tmp_path / "jobs.toml")
    assert harpist.load(tmp_path / "clusters")["assignments"]["id"].tolist() == IDS
    assert command("run", tmp_path / "jobs.toml").stderr.count("is skipped") == 2


@pytest.mark.slow
def test_a_session_keeps_a_result(folder):
    with harpist.Session(workers=2, quiet=True) as session:
        found = session.run("kmeans", session.read(folder / "topics"), clusters=3)["assignments"]
    assert adjusted_rand_score(KINDS, found["cluster"]) == 1 and found["id"].tolist() == IDS
