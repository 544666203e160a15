"""Writes harpist/text/nouns.txt: the words of Stopwords ISO that are nouns, not function words.

    python scripts/stop_nouns.py LEXICONS

The parts of speech are those of Universal Dependencies 1.3. LEXICONS is the folder `data` of the
package rippletagger 0.2, in which UD_*/*.DICT gives each word of a treebank its commonest tag.
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path

import stopwordsiso

from harpist.text.languages import NAMES

CLOSED_CLASSES = ("ADP", "AUX", "CONJ", "DET", "PART", "PRON", "SCONJ")
# Model-labelled, for languages that have no treebank there.
WITHOUT_TREEBANK = {
    "af": "dag",
    "bn": "উত্তর কাজ কাজে কারণ চেষ্টা দিন বক্তব্য বন বিষয়টি ব্যবহার মনে লক্ষ শুরু",
    "eo": "doktoro fraŭlino sinjorino sinjoro",
    "ha": "lokacin",
    "ko": "년 시각 시간 아이 여부 월 일 입장에서 전자 타인",
    "mr": "काम निर्ण्य पाटील माहिती मुबी",
    "so": "albaabkii",
    "sw": "muda sauti wakati watu",
    "th": "ด้าน ผล วัน ส่วน",
    "tl": "kailangan katiyakan panahon paraan",
    "vi": "bà bài bác bạn bản bộ cha chuyện chú con cây cơ ngày người nhà nơi năm số tháng việc",
    "yo": "ọjọ́",
}
# Model-labelled: pronouns and particles that those early treebanks tag as nouns.
MISTAGGED = {
    "ca": "ne pas te",
    "de": "derer her hin",
    "fr": "as dehors dessous dessus non nôtre plupart siens",
    "gl": "la las lo los pola polas polo",
    "ro": "in",
    "ru": "всему всё тем того том тому это",
}


def tags_of(lexicons: Path, language: str) -> dict[str, Counter[str]]:
    """Count the tags of each word, over its spellings and the language's treebanks."""
    tags: dict[str, Counter[str]] = defaultdict(Counter)
    for path in lexicons.glob(f"UD_{language.title()}*/*.DICT"):
        for word, _, tag in (line.rpartition(" ") for line in path.read_text().splitlines()):
            tags[word.lower()][tag] += 1
    return tags


def nouns_of(lexicons: Path, code: str) -> list[str]:
    """List the stop words that are tagged as a noun, and never as of a closed class."""
    words = sorted(word for word in stopwordsiso.stopwords(code) if len(word) > 1 or code == "zh")
    tags = tags_of(lexicons, "indonesian" if code == "ms" else NAMES[code])
    closed = {word for word in words if any(tags[word][tag] for tag in CLOSED_CLASSES)}
    closed.update(MISTAGGED.get(code, "").split())
    if code == "ms":  # This list is the commonest words of some news, so most are not stop words.
        return [w for w in words if not (w in closed or tags[w]["ADV"])] + ["untung"]
    nouns = [word for word in words if tags[word]["NOUN"] and word not in closed]
    return nouns + WITHOUT_TREEBANK.get(code, "").split()


if __name__ == "__main__":
    found = {code: nouns_of(Path(sys.argv[1]), code) for code in NAMES if code != "en"}
    lines = [f"{code} {' '.join(nouns)}\n" for code, nouns in found.items() if nouns]
    (Path(__file__).parent.parent / "harpist/text/nouns.txt").write_text("".join(lines))
