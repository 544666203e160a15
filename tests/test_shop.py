"""A shop's log: guests, returns, kinds of event, time, updates, and lists that it can show."""

import numpy as np
import pandas as pd
import pytest
from support import public
from test_mf import saved
from test_recommenders import scores_of
from workers import on_workers, resumed, run_here, write

import harpist
from harpist import DataWarning, UserError

SMALL = {"rank": 4, "epochs": 3}


def orders(seed=0, rows=3000, drift=True):
    """Users of three tastes, each with its third of the items. What sells changes with time."""
    random = np.random.default_rng(seed)
    user, day = random.integers(300, size=rows), np.sort(random.integers(100, size=rows))
    style = np.rint(random.normal(day * 0.2, 1.5)) if drift else random.integers(30, size=rows)
    item = 100 + 30 * (user % 3) + style.astype(int) % 30
    date = (np.datetime64("2024-01-01") + day).astype(str)
    return pd.DataFrame({"user": user, "item": item, "date": date})


ORDERS = orders()
NAMED = ORDERS.assign(title=[f"Mug, no. {item}" for item in ORDERS["item"]])


def run(plugin, *inputs, **options):
    return harpist.run(plugin, *inputs, in_process=True, **options)


def weights_of(result):
    """What the model holds of each pair."""
    rated = result["rated"].tocoo()
    pairs = zip(result["users"]["id"][rated.row], result["items"]["id"][rated.col], strict=True)
    return dict(zip(pairs, result.get("weights", np.ones(rated.nnz)), strict=True))


def new_pairs(later, earlier):
    """The pairs of known users that are not among the earlier ones."""
    both = later[["user", "item"]].merge(earlier[["user", "item"]], how="left", indicator=True)
    return both[(both["_merge"] == "left_only") & both["user"].isin(earlier["user"])]


@on_workers(counts=(1, 3))
def test_guests_are_skipped_and_a_return_takes_back_only_what_was_bought_before(job, folder):
    rows = [
        "ann,mug,3,13/01/2024,Mug", "ann,mug,-1,14/01/2024,Mug",
        "ann,rug,-2,15/01/2024,Rug", "ann,rug,2,15/01/2024,rug?",
        "bo,rug,1,03/02/2024,Rug", "bo,rug,-5,02/02/2024,Rug",
        "cy,mug,-1,02/02/2024,Mug", ",vase,1,02/02/2024,Vase", "NULL,mug,1,,Mug", "bo,,1,,",
    ]  # fmt: skip
    log = write(job, folder / "log", "\n".join(["CustomerID,SKU,Qty,Date,Description", *rows]))
    result = run_here(job, "als", log, **SMALL)
    assert weights_of(result) == {("ann", "mug"): 2, ("bo", "rug"): 1}
    assert result["items"]["name"].tolist() == ["Mug", "Rug"]
    assert result["users"]["id"].tolist() == ["ann", "bo", "cy"]
    assert (result.metrics["skipped_rows"], result.metrics["returns"]) == (3, 4)
    assert "without a user: 2" in str(result.notes) and "without an item: 1" in str(result.notes)
    lists = result.model.recommend(["cy"], 2)  # Of whom nothing is left but the name.
    assert lists["item"].tolist() == ["rug", "mug"] and lists["known"].all()
    untimed = run_here(job, "als", log, time_column="none", item_names="none", **SMALL)
    assert weights_of(untimed) == {("ann", "mug"): 2} and "name" not in untimed["items"].columns


@on_workers(counts=(1, 3))
def test_kinds_of_event_have_weights(job, folder):
    rows = "a,view,x,\na,Buy,x,2\nb,view,y,\nb,cart,x,\nc,buy,y,1\nc,refund,y,-1\n"
    log = write(job, folder / "log", f"visitorid,event_type,itemid,quantity\n{rows}")
    weighed = run_here(job, "als", log, event_weights="view=1,buy=5,cart=0", **SMALL)
    assert weights_of(weighed) == {("a", "x"): 11, ("b", "y"): 1}
    plain = run_here(job, "als", log, **SMALL)
    assert weights_of(plain) == {("a", "x"): 3, ("b", "x"): 1, ("b", "y"): 1}
    for options, message in (
        ({"event_weights": "bye=5"}, "no kind 'bye'.*'Buy'"),
        ({"event_weights": "buy"}, "like view=1,buy=5, not 'buy'"),
        ({"event_weights": "buy=5", "event_column": "none"}, "see --event-column"),
        ({"time_column": "itemid"}, "already holds"),
        ({"time_column": "event_type", "event_column": "none"}, "no date or number"),
    ):
        with pytest.raises(UserError, match=message):
            run_here(job, "als", log, **options)


@pytest.mark.parametrize(
    ("header", "cell", "found"),
    [
        ("user,item,timestamp\n", "{}", "timestamp"),
        ("user,item,created_at\n", "170000000{}000", "created_at"),
        ("user,item,order_date\n", "2024010{}", "order_date"),
        ("user,item,ship_date,when\n", "2024-02-01,Jan {} 2024", "when"),
        ("user,item,order_date\n", "4500{}.5", "order_date"),
        ("", "170000000{}", "column_3"),
        ("", "4,170000000{}", "column_4"),
        ("user,item,watch_time\n", "{}00", "none"),
        ("user,item,birth_date\n", "1990-01-0{}", "none"),
    ],
)
def test_the_column_of_times_is_found(header, cell, found, tmp_path):
    rows = "".join(f"{n % 3},{n},{cell.format(n)}\n" for n in range(1, 10))
    (tmp_path / "log").write_text(header + rows)
    result = run("als", tmp_path / "log", **SMALL)
    assert result["reading"]["time_column"] == found and max(weights_of(result).values()) <= 4


@on_workers(counts=(1, 3))
def test_the_latest_events_are_scored_on_new_items_and_trends_are_followed(job, folder):
    shuffled = saved(job, folder / "log", ORDERS.sample(frac=1, random_state=0))
    result = run_here(job, "als", shuffled, top=5, **SMALL)
    sizes = ORDERS.groupby("date").size()[::-1].cumsum()
    is_late = ORDERS["date"] >= (sizes - 300).abs().idxmin()
    earlier, wanted = ORDERS[~is_late], new_pairs(ORDERS[is_late], ORDERS[~is_late])
    assert result.metrics["holdout_users"] == wanted["user"].nunique()
    assert result["rated"].nnz == len(ORDERS[["user", "item"]].drop_duplicates())

    train, test = saved(job, folder / "a", earlier), saved(job, folder / "b", ORDERS[is_late])
    tested = run_here(job, "als", train, test=test, top=5, **SMALL)
    metrics, lists = tested.metrics, tested.model.recommend(top=5).to_pandas().astype(str)
    recall, _ = scores_of(lists.groupby("user")["item"].agg(list), wanted, 5)
    assert metrics["test_recall"] == pytest.approx(recall) and "holdout_recall" not in metrics
    assert result.metrics["holdout_recall"] == pytest.approx(recall, abs=0.1)
    plain = run_here(job, "als", train, test=test, top=5, time_column="none", **SMALL).metrics
    assert recall > 2 * plain["test_recall"] and recall > 1.5 * metrics["test_recent_recall"]
    assert metrics["test_recent_recall"] > 2 * metrics["test_popular_recall"]

    last = earlier.groupby(["user", "item"])["date"].max()
    recent = last[last.rank(method="max") > 0.9 * len(last)].groupby("item").size()
    items = tested["items"].to_pandas().set_index("id")["recent"]
    assert items[items > 0].to_dict() == recent.to_dict()
    with pytest.warns(DataWarning):
        assert recent[tested.model.recommend("a stranger", 1)["item"][0]] == recent.max()


def test_a_log_without_trends_gets_the_model_that_it_would_without_time():
    log = orders(drift=False)
    timed, plain = (run("als", log, holdout=0, time_column=c, **SMALL) for c in (None, "none"))
    assert timed.model.recommend().records() == plain.model.recommend().records()
    assert "no clear gain" in timed.report_page() and "not scored" in timed.report_page()
    scored = run("als", log[["user", "item"]], holdout=0.2, **SMALL).metrics
    assert scored["holdout_recall"] > 2 * scored["holdout_popular_recall"]


def test_a_new_user_is_solved_for_with_the_factors_from_before_the_trends():
    result = run("als", ORDERS, **SMALL)
    metrics, items = result.metrics, result["items"]
    y, w = result["item_factors"] / items["trend"][:, None], metrics["alpha"] * np.log(2)
    w *= metrics["weight_scale"]
    matrix = y.T @ y + w * y[:2].T @ y[:2] + metrics["l2"] * np.eye(4)
    scores = result["item_factors"] @ np.linalg.solve(matrix, (1 + w) * y[:2].sum(axis=0))
    best = np.sort((scores + items["bias"])[2:])[::-1][:5]
    assert metrics["trend_power"] > 0
    assert result.model.recommend_for(items["id"][:2], 5)["score"] == pytest.approx(best, rel=1e-3)


@on_workers(counts=(1, 3))
def test_updates_hold_what_training_anew_would_and_learn_no_row_twice(job, folder):
    log = NAMED.set_axis(["who", "what", "date", "title"], axis=1).assign(qty=1)
    first = log.iloc[0]
    more = [[900, 100, "New", 2], [900, 999, "Vase", 1], [first["who"], first["what"], "", -9]]
    more = pd.DataFrame(more, columns=["who", "what", "title", "qty"]).assign(date="2024-04-10")
    log, flags = pd.concat([log, more]), {"user_column": "who", "item_column": "what"}
    days = np.searchsorted(["2024-04-08", "2024-04-10"], log["date"], "right")
    paths = [saved(job, folder / f"day{n}", log[days == n]) for n in range(3)]
    model = before = run_here(job, "als", paths[0], **flags, **SMALL)
    for path in paths[1:]:
        model = run_here(job, "als", path, update=model.path)
    anew = run_here(job, "als", paths, **flags, **SMALL)
    assert weights_of(model) == weights_of(anew) and (900, 999) in weights_of(model)
    assert (first["who"], first["what"]) not in weights_of(model)
    for column in ("id", "name", "ratings", "recent"):
        assert model["items"][column].tolist() == anew["items"][column].tolist()
    assert model.metrics["ratings"] == anew.metrics["ratings"]
    assert model.metrics["trend_power"] == before.metrics["trend_power"] > 0
    assert {*model.model.recommend(900, 3)["item"]} <= {*range(100, 130)}
    assert model.model.apply(log[-2:-1])["known"].all()
    for repeated in (paths[2], paths):
        again = run_here(job, "als", repeated, update=model.path)
        assert weights_of(again) == weights_of(model) and "has learned them" in str(again.notes)
    for options, message in (({"rank": 8}, "keeps the rank 4"), ({"holdout": 0.1}, "use --test")):
        with pytest.raises(UserError, match=message):
            run_here(job, "als", paths[2], update=model.path, **options)


def test_a_date_far_ahead_hides_no_new_day_from_an_update():
    past = pd.concat([ORDERS[:-20], pd.DataFrame([{"user": 1, "item": 1, "date": "2999-01-01"}])])
    whole = pd.concat([past, ORDERS[-20:].assign(date="2024-05-01")])
    updated = run("als", whole, update=run("als", past, **SMALL))
    assert weights_of(updated) == whole.groupby(["user", "item"]).size().to_dict()


def test_a_model_without_weights_or_of_an_earlier_release_is_updated_in_place(tmp_path):
    pairs = {"user": ["a", "b"], "item": ["x", "y"]}
    assert "weights" not in run("als", pairs, output=tmp_path / "m", **SMALL)
    new = {"user": ["a", "7"], "item": ["x", "x"]}
    result = run("als", new, update=tmp_path / "m", output=tmp_path / "m", overwrite=True)
    assert weights_of(result) == pytest.approx({("a", "x"): 2, ("b", "y"): 1, ("7", "x"): 1})
    old = harpist.load(f"{harpist.__path__[0]}/../tests/formats/0.2.0/als_films")
    result = run("als", new, update=old)
    assert result["users"]["id"].tolist() == [*old["users"]["id"], "a"]  # It has `7` and `7.0`.
    assert result["rated"].nnz == old["rated"].nnz + 2


@pytest.mark.slow
@on_workers(counts=(2,))
def test_a_run_with_times_resumes(job, folder):
    log, options = saved(job, folder / "log", ORDERS), {"rank": 4, "epochs": 4}
    again = resumed(job, folder, "als", log, after=2, **options)
    whole = run_here(job, "als", log, **options)
    np.testing.assert_array_equal(again["item_factors"], whole["item_factors"])
    assert again.metrics == whole.metrics


@on_workers(counts=(1, 3))
def test_lists_have_names_and_take_lists_of_items_in_any_form(job, folder):
    log = ORDERS.assign(rating=1 + ORDERS.index % 5)
    catalogue = (
        NAMED[["item", "title"]].drop_duplicates().assign(stock=101)[["stock", "title", "item"]]
    )
    names = saved(job, folder / "names", catalogue)
    for plugin, data, options in (
        ("mf", NAMED.assign(rating=log["rating"]), {}),
        ("als", NAMED.rename(columns={"title": "label"}), {"item_names": "label"}),
        ("als", log, {"item_names": names}),
    ):
        model = run_here(job, plugin, saved(job, folder / "log", data), **options, **SMALL)
        lists = run_here(job, "mf-recommend", model.path, top=2)["recommendations"]
        assert lists["name"].tolist() == [f"Mug, no. {item}" for item in lists["item"]]
    gone = catalogue[catalogue["item"] % 2 == 0]
    for content in (
        gone.to_csv(index=False),
        gone[["item", "title"]].to_csv(index=False, header=False),
        gone["item"].to_csv(index=False) + "555\n",
        gone.to_parquet(),
    ):
        file = write(job, folder / "gone", content)
        lists = run_here(job, "mf-recommend", model.path, top=90, exclude_items_file=file)
        assert {*lists["recommendations"]["item"]} == {*ORDERS["item"]} - {*gone["item"]}, (
            lists.notes
        )
        near = run_here(job, "mf-similar", model.path, items="101,9", top=90, items_file=file)
        assert {*near["similar"]["other"]} == {*gone["item"]}
        assert "Unknown items: 1, such as '9'" in str(near.notes)
    assert {*near["similar"]["item_name"]} == {"Mug, no. 101"}
    file = write(job, folder / "gone", "item,stock\n")
    assert "Unknown" not in str(
        run_here(job, "mf-recommend", model.path, exclude_items_file=file).notes
    )
    mixed = run_here(job, "mf-recommend", model.path, users=["1", "2", "guest"], top=1)
    assert mixed["recommendations"]["user"].tolist() == ["1", "2", "guest"]
    pairs = write(job, folder / "pairs", "user,item\n" + "1,100\n" * 500 + ",100\n")
    scored = run_here(job, "mf-predict", model.path, pairs)["predictions"]
    assert scored["user"].tolist() == ["1"] * 500 + [""] and {*scored["item"]} == {100}


def test_a_first_row_of_texts_is_an_item_and_a_reviews_title_is_no_name(tmp_path):
    log = {"user": [*"aabbcc"], "item": [*"xyxyxz"], "title": [*"123456"]}
    model = run("als", log, **SMALL)
    assert "name" not in model["items"].columns
    (tmp_path / "some").write_text("x,Mug\nz,Rug\n")
    lists = run("mf-recommend", model, include_rated=True, exclude_items_file=tmp_path / "some")
    assert {*lists["recommendations"]["item"]} == {"y"}
    named = run("als", log, item_names=tmp_path / "some", **SMALL)
    assert named["items"]["name"].tolist() == ["Mug", "", "Rug"]


def test_a_model_excludes_items_passes_over_unknown_ones_and_gives_whole_ids_back():
    result = run("als", NAMED, **SMALL)
    model = result.model
    for ask, listed in (
        (lambda **more: model.recommend(1, **more), "item"),
        (lambda **more: model.recommend([1, 1], **more), "item"),
        (lambda **more: model.recommend_for([100], **more), "item"),
        (lambda **more: model.similar([100], **more), "other"),
    ):
        first, *rest = ask(top=4)[listed][:4]
        assert ask(top=3, exclude=[first])[listed][:3].tolist() == rest
    for method in (model.recommend_for, model.similar):
        with pytest.warns(DataWarning, match="Unknown items: 1, such as 'new'"):
            assert method({"new": 5, 100: 1}).records() == method([100]).records()
    lists = model.recommend(top=1).to_pandas()
    assert len(lists.merge(ORDERS[["user"]].drop_duplicates())) == 300
    assert (lists.merge(NAMED, on="item").eval("name == title")).all()
    assert model.apply(ORDERS).to_pandas()[["user", "item"]].equals(ORDERS[["user", "item"]])
    assert "Mug, no. 1" in (page := result.report_page()) and "of lately" in page
    for users in (ORDERS["user"].astype(str), ORDERS["user"].map("{:03}".format)):
        lists = run("als", ORDERS.assign(user=users), **SMALL).model.recommend(top=1)
        assert {*lists["user"]} == {*users}


@pytest.mark.slow
def test_a_real_shops_log_works_as_it_is():
    result = run("als", path := public("clicks/online-retail.csv.gz"), rank=32, epochs=4, l2=190)
    log, metrics = pd.read_csv(path), result.metrics
    assert metrics["skipped_rows"] == log["CustomerID"].isna().sum()
    assert {*result["users"]["id"]} == {*log["CustomerID"].dropna()}
    assert metrics["holdout_recall"] > 1.5 * metrics["holdout_recent_recall"]
    assert metrics["holdout_recent_recall"] == pytest.approx(0.066, abs=0.005)
