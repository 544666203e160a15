"""Words are words in every language, and what was stored keeps the rules that it was made with."""

import json
import os
import shutil

import numpy as np
import pytest
from workers import on_workers, run_here, write

import harpist
from harpist import Corpus, UserError
from harpist.io.migrations.text import rules_of_run
from harpist.text import CorpusOptions
from harpist.text.cleaning import Cleaning
from harpist.text.splitting.counter import WordCounter
from harpist.text.terms import Terms

TURKISH = "<I>IŞIK</I> ve ışık için çok daha İYİ ama bu bir İstanbul ile istanbul gibi\n"  # noqa: RUF001
LIGHT = "ışık"  # noqa: RUF001


def words_of(text, cleaning=None, **options):
    counter = WordCounter(cleaning := cleaning or Cleaning.of(CorpusOptions(**options)))
    counter([text.encode()])
    return " ".join(filter(None, Terms(list(counter.words), cleaning).terms))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("İstanbul istanbul ISTANBUL", "istanbul"),
        ("المَدْرَسَة المـــدرسة المدرسة", "المدرسة"),
        ("שָׁלוֹם שלום", "שלום"),
        ("доро\u0301га дорога", "дорога"),  # noqa: RUF001
        ("แนะนำสำคัญ แนะนำ สำคัญ", "แนะนำ สำคัญ"),
        ("ສຳຄັນ ສໍາຄັນ", "ສຳຄັນ"),
    ],
)
def test_spellings_of_one_word_are_one_word(text, expected):
    assert words_of(text) == expected


@pytest.mark.parametrize(
    ("language", "function_words", "subjects"),
    [
        ("es", "el de y que", "trabajo empleo estado"),
        ("de", "das und hin ist", "recht macht gott"),
        ("ru", "это и на все", "война деньги россия"),
        ("fr", "le non dans", "état valeur"),
        ("pt", "de que não", "trabalho sistema"),
        ("ms", "yang dan untuk", "minyak pinjaman china"),
    ],
)
def test_stop_lists_drop_function_words_and_no_subjects(language, function_words, subjects):
    text = f"{function_words} {subjects}"
    assert words_of(text, language=language) == subjects
    assert words_of(text, language=language, text_rules=2) == ""


@on_workers(counts=(1, 3))
def test_turkish_is_detected_and_its_capitals_hold_for_new_texts(job, folder):
    result = run_here(job, "corpus", write(job, folder / "t.txt", TURKISH * 3))
    assert sorted(result["vocabulary"]) == ["istanbul", LIGHT]
    counts = Corpus.pipeline_of(result).counts_of(["IŞIK IŞIK İSTANBUL"])
    assert counts.toarray().tolist() == [[1, 2]]


def test_rules_that_were_stored_earlier_find_the_words_that_they_found():
    first = {"tokenized": False, "stop_words": [], "min_length": 3, "keep_digits": False}
    first |= {"stem": None, "lemmas": None, "spacy_model": ""}
    second = first | {"strips_only_tags": True, "splits_by_language": True, "languages": ["tr"]}
    text = "low <limit opens> IŞIK كِتاب"
    for rules, stored, expected in [
        (1, first, "low işik كِتاب"),
        (2, second, "low limit opens işik كِتاب"),
    ]:
        assert words_of(text, Cleaning.saved_in({"pipeline": stored})) == expected
        assert words_of(text, language="tr", text_rules=rules) == expected
    runs = [{"stop_words": "english"}, {"language": "auto"}, {"language": "none", "text_rules": 1}]
    assert [*map(rules_of_run, runs)] == [1, 2, 1]


@pytest.mark.slow
def test_a_sentence_model_runs_as_its_files_say_and_is_found_again(tmp_path, monkeypatch):
    import onnxruntime
    from huggingface_hub import hf_hub_download

    from harpist.algorithms.flocking.space.sentences import Encoder

    (folder := tmp_path / "model" / "1_Pooling").mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps({"pooling_mode_cls_token": True}))
    (folder.parent / "sentence_bert_config.json").write_text('{"max_seq_length": 4}')
    for name in ("onnx/model.onnx", "tokenizer.json"):
        source = hf_hub_download("Xenova/all-MiniLM-L6-v2", name)
        shutil.copy(source, folder.parent / os.path.basename(name))
    monkeypatch.chdir(tmp_path)
    ids = np.array([[101, 1996, 3899, 102]])  # [CLS] the dog [SEP], in BERT's vocabulary.
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    expected = onnxruntime.InferenceSession("model/model.onnx").run(None, inputs)[0][:, 0]
    np.testing.assert_allclose(Encoder.named("model")(["the dog sold shares"]), expected, atol=1e-5)

    texts = ["puppy barks", "dog howls", "stocks fell", "shares rallied"]
    options = {"embed": "model", "clusters": 2, "generations": 1, "in_process": True}
    result = harpist.run("flock", {"text": texts}, output=tmp_path / "out", **options)
    monkeypatch.chdir("/")
    assert result.model.predict(texts).tolist() == result["documents"]["cluster"].tolist()
    words = folder.parent / "tokenizer.json"
    words.write_text(words.read_text().replace('"sentence": 6251', '"sentence": 3899'))
    with pytest.raises(UserError, match="not those that the model was made with"):
        harpist.load(tmp_path / "out").model.predict(texts)
