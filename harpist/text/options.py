"""The text pipeline's options."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from harpist.io.migrations.text import rules_of_run
from harpist.io.options import DocumentOptions
from harpist.registry import Formerly
from harpist.runtime.plugins.options import Range


@dataclass(frozen=True, kw_only=True)
class CorpusOptions(DocumentOptions):
    """How a `Corpus` is read, cleaned and pruned. Each field is also a flag.

    A reader of your own can extend this dataclass, and pass it on to `Corpus.read`. It also has the
    fields of `DocumentOptions`.

    Attributes:
        tokenized: Whether the text is already split into tokens by white space.
        language: `auto`, `none`, or languages by name or code, such as `de` or `german,french`.
        stop_words: `auto` for the language's, `none`, a language, or a file of words to drop.
        extra_stop_words: Further words to drop.
        min_length: Words with fewer letters are dropped.
        keep_digits: Whether words that hold digits are kept. None keeps only names like mp3.
        phrases: Whether words that mostly occur together are joined, as in `prime_minister`.
        stem: The name of a Snowball stemmer, `auto` for the language's, or None.
        lemmas: `all` for spaCy's lemmas, `nouns` for only those of nouns, or None.
        spacy_model: The spaCy model's name or folder.
        text_rules: The edition of the built-in rules. A resumed run keeps its own.
        vocabulary: A file with one word on each line, which replaces the pruning rules below.
        min_count: Words with fewer occurrences are dropped.
        min_documents: Words in fewer documents are dropped. None means 3, or 1 under 100 documents.
        max_share: Words in a larger share of the documents are dropped. None means 0.7, or 1 under
            100 documents.
        min_tfidf: Words are dropped if their mean count where they occur, times log(1 / share), is
            lower.
        max_words: At most this many words are kept, the most frequent.
    """

    tokenized: Annotated[bool, "the text is already split into tokens, by white space"] = False
    language: Annotated[
        str, "auto, none, or languages such as de or german,french", Formerly("none")
    ] = "auto"
    stop_words: Annotated[
        str, "auto for the language's, none, a language, or a file of words", Formerly("english")
    ] = "auto"
    extra_stop_words: Annotated[list[str] | None, "further words to drop"] = None
    min_length: Annotated[int, "drop words with fewer letters", Range(1), Formerly(3)] = 2
    keep_digits: Annotated[
        bool | None, "keep words that hold digits (default: only names like mp3)", Formerly(False)
    ] = None
    phrases: Annotated[bool, "join words that mostly occur together, like prime_minister"] = False
    stem: Annotated[
        str | None, "a Snowball stemmer: auto, english, porter, german, ..., or none"
    ] = None
    lemmas: Annotated[
        Literal["all", "nouns"] | None,
        "replace words by their spaCy lemmas, and keep all or only nouns",
    ] = None
    spacy_model: Annotated[str, "the spaCy model's name or folder"] = "en_core_web_sm"
    text_rules: Annotated[
        Literal[1, 2, 3],
        "the edition of the built-in rules for words; a resumed run keeps its own",
        Formerly(rules_of_run),
    ] = 3
    vocabulary: Annotated[
        Path | None, "a file with one word on each line: count only these, in this order"
    ] = None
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
        "drop words with a lower TF-IDF: their mean count where they occur, times log(1 / share)",
        Range(0),
    ] = 0.0
    max_words: Annotated[
        int, "keep at most this many words, the most frequent", Range(1, 2**25)
    ] = 100_000
