"""The languages that have stop words, and finding a collection's by how often those occur."""

import functools
import operator
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from harpist.errors import UserError, suggestion
from harpist.runtime.job.job import Job
from harpist.text.stop_words import ENGLISH, LACKING

NAMES = dict(
    pair.split(":")
    for pair in """
    af:afrikaans ar:arabic bg:bulgarian bn:bengali br:breton ca:catalan cs:czech da:danish de:german
    el:greek en:english eo:esperanto es:spanish et:estonian eu:basque fa:persian fi:finnish
    fr:french ga:irish gl:galician gu:gujarati ha:hausa he:hebrew hi:hindi hr:croatian hu:hungarian
    hy:armenian id:indonesian it:italian ja:japanese ko:korean ku:kurdish la:latin lt:lithuanian
    lv:latvian mr:marathi ms:malay nl:dutch no:norwegian pl:polish pt:portuguese ro:romanian
    ru:russian sk:slovak sl:slovenian so:somali st:sesotho sv:swedish sw:swahili th:thai tl:tagalog
    tr:turkish uk:ukrainian ur:urdu vi:vietnamese yo:yoruba zh:chinese zu:zulu
    """.split()  # noqa: SIM905
)
_CODES = {name: code for code, name in NAMES.items()} | {code: code for code in NAMES}
_LEAST_SHARE = 0.02  # Of all tokens, that the stop words of a main language make up.
# Different ones, of the first language and of a further one. The lists hold a few everyday words.
_FEWEST_WORDS, _FEWEST_MORE = 6, 12
_MOST_LANGUAGES = 8


def codes_in(text: str) -> list[str] | None:
    """Turn names or codes with commas between them into codes, or None if any is unknown."""
    names = [name.strip().lower().replace("_", "-").partition("-")[0] for name in text.split(",")]
    return list(dict.fromkeys(map(_CODES.__getitem__, names))) if {*names} <= {*_CODES} else None


def given_languages(text: str) -> list[str] | None:
    """Read --language. It gives None for auto, and no language for none."""
    if text.lower() in ("auto", "none"):
        return None if text.lower() == "auto" else []
    if (codes := codes_in(text)) is None:
        known = ", ".join(f"{code} ({name})" for code, name in NAMES.items())
        raise UserError(
            f"--language: {text!r} is not known.{suggestion(text.lower(), _CODES)} It takes auto, "
            f"none, or any of {known}."
        )
    return codes


@functools.cache
def stop_words_of(code: str, with_nouns: bool) -> frozenset[str]:
    """A language's stop words. The library's lists hold nouns, which may be a text's subject."""
    import stopwordsiso

    if code == "en":
        return ENGLISH
    # Model-labelled: on each line a language's code, and the content nouns of its list.
    lines = Path(__file__).with_name("nouns.txt").read_text("utf-8").splitlines()
    nouns = next((line.split()[1:] for line in lines if line.startswith(code)), [])
    words = frozenset([*stopwordsiso.stopwords(code), *LACKING.get(code, ())])
    return words if with_nouns else words.difference(nouns)


def detect(job: Job, words: Sequence[str], occurrences: np.ndarray) -> list[str]:
    """Find the main languages, the commonest first, from each worker's counts of its words."""
    import stopwordsiso

    lists = {code: stopwordsiso.stopwords(code) if code != "en" else ENGLISH for code in NAMES}
    known = set().union(*lists.values())
    # One Latin letter or a number is a stop word in many lists, and a sign of none.
    mine = {
        word: count
        for word, count in zip(words, occurrences.tolist(), strict=True)
        if word in known and not (word.isascii() and (len(word) < 2 or not word.isalpha()))
    }
    counts = job.allreduce(Counter(mine), operator.add)
    total, found = job.allreduce(int(occurrences.sum())), list[str]()
    while len(found) < _MOST_LANGUAGES:
        hits = {code: sorted(counts[w] for w in counts.keys() & its) for code, its in lists.items()}
        # A language shows in many words, so its two commonest do not count beyond the third.
        scores = {code: sum(h[:-2]) + 2 * sum(h[-3:-2]) for code, h in hits.items() if h}
        best = max(scores, key=lambda code: (scores[code], code == "en"), default=None)
        fewest = _FEWEST_MORE if found else _FEWEST_WORDS
        if best is None or scores[best] < _LEAST_SHARE * total or len(hits[best]) < fewest:
            break
        found.append(best)
        counts = {word: count for word, count in counts.items() if word not in lists[best]}
    return found
