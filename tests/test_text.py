"""From every input of documents to the same counts."""

import csv
import gzip
import io
import json
import math
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import public
from workers import on_master, on_workers, run_here, write

from harpist import Corpus, Job, Sparse, UserError
from harpist.text import CorpusOptions
from harpist.text.cleaning import Cleaning
from harpist.text.splitting.counter import WordCounter
from harpist.text.terms import Terms

_WORDS = [a + b + "x" for a in "bcdfg" for b in "aeiouyrl"]
_RANDOM = np.random.default_rng(0)
TEXTS = [
    " ".join(_RANDOM.choice(_WORDS, _RANDOM.integers(1, 40), p=np.arange(1, 41) / 820))
    for _ in range(60)
]


def bags(result):
    words, counts = result["vocabulary"], result["counts"].toarray()
    return [{words[id]: row[id] for id in np.flatnonzero(row)} for row in counts]


def words_of(text, **options):
    cleaning = Cleaning.of(CorpusOptions(**options))
    counter = WordCounter(cleaning)
    row = counter([text.encode()]).toarray()[0]
    return " ".join(filter(None, np.repeat(Terms(list(counter.words), cleaning).terms, row)))


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("The CATS, and the dog's (big) bone!", {}, "cats dog big bone"),
        ('<a href="x y">link</a>text<br/>caf&eacute; &amp; tea', {}, "link text café tea"),
        ("<script>var hidden</script><!-- nor this -->shown 3 < four", {}, "shown"),
        ("see https://site.org/path?q=word www.site.org name@site.org mail", {}, "see mail"),
        ("Η ΓΛΏΣΣΑ της Ελλάδας", {}, "γλώσσα της ελλάδας"),  # noqa: RUF001
        ("हिन्दी भारत की भाषा है।", {"language": "hindi"}, "हिन्दी भारत भाषा"),
        ("cafe\u0301 café doesn't co\u00adoperate", {}, "café café cooperate"),
        ("mp3 2024 b52 ox x 0x7fa3b2c9", {}, "mp3 b52 ox"),
        ("Qt, AI and C++ (or C#).", {}, "qt ai c++ c#"),
        ("Der Hund und die Katze", {"stop_words": "German"}, "hund katze"),
        ("我们的大学和北京", {"language": "zh"}, "大学 北京"),
        ("東京の大学です", {"language": "ja"}, "東京 大学"),
        ("แมวและสุนัข", {"language": "th"}, "แมว สุนัข"),
        ("mp3 2024 ox", {"keep_digits": True, "min_length": 2}, "mp3 2024 ox"),
        ("the c++ new_york e-mail 東京", {"tokenized": True}, "c++ new_york e-mail 東京"),
        ("the cats purr", {"stop_words": "none", "extra_stop_words": ["Purr"]}, "the cats"),
        ("running runs generously", {"stem": "porter"}, "run run gener"),
    ],
)
def test_cleaning(text, options, expected):
    assert words_of(text, **options) == expected


@given(st.lists(st.text("abC é\n\t", max_size=60), min_size=1, max_size=8))
def test_the_kernels_count_as_python_does(texts):
    counter = WordCounter(Cleaning.of(CorpusOptions(stop_words="none", min_length=1)))
    counts = counter([text.encode() for text in texts]).toarray()
    found = [+Counter(dict(zip(counter.words, row, strict=True))) for row in counts]
    assert found == [Counter(text.lower().split()) for text in texts]


def test_lemmas_and_nouns_come_from_spacy(tmp_path):
    import spacy

    model = spacy.blank("en")
    rules = model.add_pipe("attribute_ruler")
    rules.add([[{"LOWER": "mice"}]], {"LEMMA": "mouse", "POS": "NOUN"})
    rules.add([[{"LOWER": "ran"}]], {"LEMMA": "run", "POS": "VERB"})
    model.to_disk(tmp_path)
    for lemmas, expected in {"all": "mouse run fast", "nouns": "mouse"}.items():
        assert (
            words_of("<b>Mice</b> ran fast", lemmas=lemmas, spacy_model=str(tmp_path)) == expected
        )
    with pytest.raises(UserError, match="spacy download absent"):
        words_of("", lemmas="all", spacy_model="absent")


@on_workers
def test_every_text_format_gives_the_same_corpus(job, folder):
    ids = [f"d{number:02}" for number in range(len(TEXTS))]
    rows = [
        {"ID": id, "text": text.replace(" ", '"\n', 1)} for id, text in zip(ids, TEXTS, strict=True)
    ]
    table = io.StringIO()
    csv.writer(table, delimiter=";").writerows([rows[0], *(row.values() for row in rows)])
    on_master(job, lambda: pq.write_table(pa.Table.from_pylist(rows), folder / "t.parquet", 7))
    for id, text in zip(ids, TEXTS, strict=True):
        write(job, folder / "files" / id, text.replace(" ", "\n"))
    write(job, folder / "parts/part-0", "\n".join(TEXTS[:9]))
    write(job, folder / "parts/part-1.gz", gzip.compress("\r\n".join(TEXTS[9:]).encode()))
    tokens = (json.dumps({"id": id, "text": t.split()}) for id, t in zip(ids, TEXTS, strict=True))
    inputs = {
        write(job, folder / "t.csv", table.getvalue()): ids,
        write(job, folder / "t.csv.gz", gzip.compress(table.getvalue().encode("utf-16"))): ids,
        write(job, folder / "t.jsonl", "\n".join(map(json.dumps, rows))): ids,
        write(job, folder / "tokens.jsonl", "\n".join(tokens)): ids,
        folder / "t.parquet": ids,
        folder / "files": ids,
        write(job, folder / "t.txt", "\n".join(TEXTS)): list(range(60)),
        folder / "parts": list(range(60)),
    }
    for output_format in ("csv", "parquet"):
        inputs[run_here(job, "corpus", folder / "t.csv", output_format=output_format).path] = ids
    totals = Counter(" ".join(TEXTS).split())
    for path, expected in inputs.items():
        result = run_here(job, "corpus", path)
        assert result["vocabulary"] == sorted(totals, key=lambda word: (-totals[word], word)), path
        assert bags(result) == [Counter(text.split()) for text in TEXTS], path
        assert result["documents"]["id"].tolist() == expected, path


@on_workers
def test_ready_counts_are_used_as_they_are(job, folder):
    vocabulary = write(job, folder / "words", "the\nB\nc\nunused\n")
    inputs = {
        "2 2:1 0:3\n0\n1 1:2\n": [0, 1, 2],
        "3\n4\n3\n3 2 2\n1 1 3\n1 3 1\n": [1, 2, 3],
        "x 0 2 0 0\ny\nz 1 1\n": ["x", "y", "z"],
    }
    for content, ids in inputs.items():
        result = run_here(job, "corpus", write(job, folder / "c", content), vocabulary=vocabulary)
        assert result["counts"].toarray().tolist() == [[3, 0, 1, 0], [0, 0, 0, 0], [0, 2, 0, 0]]
        assert result["vocabulary"] == ["the", "B", "c", "unused"]
        assert result["documents"]["id"].tolist() == ids and result.metrics["empty_documents"] == 1


@on_workers(counts=(1, 3))
def test_each_pruning_rule(job, folder):
    total = Counter(" ".join(TEXTS).split())
    spread = Counter(word for text in TEXTS for word in set(text.split()))
    rules = {
        ("min_count", 20): lambda word: total[word] >= 20,
        ("min_documents", 15): lambda word: spread[word] >= 15,
        ("max_share", 0.4): lambda word: spread[word] <= 24,
        ("min_tfidf", 1.5): lambda w: total[w] / spread[w] * math.log(60 / spread[w]) >= 1.5,
        ("max_words", 7): lambda word: word in sorted(total, key=lambda w: (-total[w], w))[:7],
    }
    path = write(job, folder / "t.txt", "\n".join(TEXTS))
    for (option, value), keeps in rules.items():
        kept = run_here(job, "corpus", path, **{option: value})["vocabulary"]
        assert set(kept) == set(filter(keeps, total)) != set(total)


@on_workers(counts=(1, 3))
def test_encodings_mix_and_users_lists_apply(job, folder):
    for name, encoding in {"a": "utf-8", "b": "latin-1", "sub/c": "utf-16"}.items():
        write(job, folder / "in" / name, "Café naïve thé".encode(encoding))
    stop = write(job, folder / "stop", "\ufeffThé\r\n")
    result = run_here(job, "corpus", folder / "in", stop_words=str(stop))
    assert bags(result) == [{"café": 1, "naïve": 1}] * 3
    assert result["documents"]["id"].tolist() == ["a", "b", "sub/c"]
    fixed = run_here(job, "corpus", folder / "in", vocabulary=write(job, folder / "v", "x\nthé\n"))
    assert fixed["counts"].toarray().tolist() == [[0, 1]] * 3


@on_workers(counts=(1, 3))
def test_bad_input_names_its_place(job, folder):
    words, good = write(job, folder / "words", "a\nb\n"), "1 0:1\n" * 500
    cases = [
        (
            "c",
            good + "1 2:1\n",
            {"vocabulary": words},
            r"line 501: '2:1' .* outside the vocabulary",
        ),
        ("c", good + "1 1:-4\n", {}, r"line 501: '1:-4' has a negative count"),
        ("c", good + "3 0:1 1:1", {}, r"line 501: '3' .* cut short"),
        ("c", "2\n2\n2\n1 1 1\n2 3 1\n", {}, r"line 5: '3' .* outside the vocabulary"),
        ("c", "2\n2\n3\n1 1 1\n2 2 1\n", {}, r"states 3 entries but has 2"),
        ("c", good, {"min_count": 2}, r"--min-count applies to raw text"),
        ("t.csv", "id,body\n1,words here\n", {}, r"no column named text.*id, body"),
        ("t.csv", "id,body\n1,words\n", {"text_column": "bdy"}, r"Did you mean body"),
        ("t.jsonl", '{"text": "a"}\n{"text": \n', {}, r"line 2: JSON Lines needs"),
        ("t", "apple pear\napple\n", {"min_count": 3}, r"all 2 words: 2 by --min-count 3"),
        ("t", "the of\n12\n", {}, r"no word is left after cleaning"),
        ("t", "words\n", {"stem": "klingon"}, r"--stem must be one of"),
    ]
    for name, content, options, message in cases:
        with pytest.raises(UserError, match=message):
            run_here(job, "corpus", write(job, folder / name, content), **options)


def doubled(job: Job, corpus: Corpus, *, with_counts: bool = True):
    counts = {"counts": Sparse(2 * corpus.values, corpus.row_ids)} if with_counts else {}
    return {"documents": corpus.per_row(), **counts, **corpus.pipeline(), **corpus.sizes(job)}


@on_workers(counts=(1, 2))
def test_a_saved_corpus_is_known_by_its_files_whatever_plugin_made_it(job, folder):
    path = write(job, folder / "t", "apple pear apple\nplum\n")
    saved = run_here(job, doubled, path)
    assert bags(run_here(job, "corpus", saved.path)) == [{"apple": 4, "pear": 2}, {"plum": 2}]
    with pytest.raises(UserError, match="of doubled, not a saved corpus: it has no 'counts'"):
        run_here(job, "corpus", run_here(job, doubled, path, with_counts=False).path)


def shares(job: Job, corpus: Corpus):
    return {"shares": job.allgather(int(corpus.lengths.sum()))}


@on_workers(counts=(3,))
def test_one_gzipped_file_is_shared_evenly_by_tokens(job, folder):
    for name, tokens in {"ap.ldac.gz": 435_838, "docword.kos.txt.gz": 467_714}.items():
        found = run_here(job, shares, public(f"text/{name}"))["shares"]
        assert found.sum() == tokens and found.max() < 1.02 * tokens / 3


GERMAN = "Der Hund und die Katze sind nicht mit dem Auto in das Haus, aber sie war auch bei uns."
FRENCH = "Le chien et les chats ne sont pas dans une maison, mais nous avec vous pour des fleurs."


@on_workers(counts=(1, 3))
def test_languages_are_found_and_named_and_dropped_words_are_shown(job, folder):
    result = run_here(job, "corpus", write(job, folder / "t", f"{GERMAN} ø\n" * 5))
    assert set(result["vocabulary"]) == {"hund", "katze", "auto", "haus"}
    assert "The language is German" in (notes := " ".join(result.notes))
    assert "as stop words" in notes and "--min-length 2" in notes
    mixed = run_here(job, "corpus", write(job, folder / "t", f"{GERMAN}\n{FRENCH}\n" * 5))
    assert set(mixed["pipeline"]["languages"]) == {"de", "fr"}
    assert {"hund", "chien"} <= set(mixed["vocabulary"]) - {"und", "avec"} == {*mixed["vocabulary"]}
    with pytest.raises(UserError, match=r"'klingon' is not known.*de \(german\)"):
        run_here(job, "corpus", folder / "t", language="klingon")


@on_workers
def test_phrases_are_joined_and_a_model_joins_them_in_new_text(job, folder):
    texts = [f"{text} Prime Minister" if n % 6 == 0 else text for n, text in enumerate(TEXTS)]
    path = write(job, folder / "t", "\n".join([*texts, "prime of the minister"]))
    result = run_here(job, "corpus", path, phrases=True, min_documents=1)
    assert result["pipeline"]["phrases"] == ["prime minister"]
    assert bags(result)[0] == Counter([*TEXTS[0].split(), "prime_minister"])
    assert bags(result)[-1] == {"prime": 1, "minister": 1}
    counts = Corpus.pipeline_of(result).counts_of(["the prime minister's bax", ""])
    found = bags({"vocabulary": result["vocabulary"], "counts": counts})
    assert found == [{"prime_minister": 1, "bax": 1}, {}]
