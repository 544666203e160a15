"""The text pipeline's options."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from harpist.io.options import DocumentOptions
from harpist.runtime.plugins.options import Range


@dataclass(frozen=True, kw_only=True)
class CorpusOptions(DocumentOptions):
    tokenized: Annotated[bool, "the text is already split into tokens, by white space"] = False
    stop_words: Annotated[str, "english, none, or a file of words to drop"] = "english"
    extra_stop_words: Annotated[list[str] | None, "further words to drop"] = None
    min_length: Annotated[int, "drop words with fewer letters", Range(1)] = 3
    keep_digits: Annotated[bool, "keep words that hold digits"] = False
    stem: Annotated[str | None, "a Snowball stemmer: english, porter, german, ..., or none"] = None
    lemmas: Annotated[Literal["all", "nouns"] | None, "lemmas by spaCy, or only those of nouns"] = (
        None
    )
    spacy_model: Annotated[str, "the spaCy model's name or folder"] = "en_core_web_sm"
    vocabulary: Annotated[Path | None, "a file with a word a line: these words, in this order"] = (
        None
    )
    min_count: Annotated[int, "drop words with fewer occurrences", Range(1)] = 1
    min_documents: Annotated[
        int | None, "drop words in fewer documents (default: 3, or 1 under 100 documents)", Range(1)
    ] = None
    max_share: Annotated[
        float | None,
        "drop words in a larger share of the documents (default: 0.7, or 1 under 100 documents)",
        Range(above=0, most=1),
    ] = None
    min_tfidf: Annotated[
        float,
        "drop words whose mean count where they occur, times log(1 / share), is lower",
        Range(0),
    ] = 0.0
    max_words: Annotated[
        int, "keep at most this many words, the most frequent", Range(1, 2**25)
    ] = 100_000
