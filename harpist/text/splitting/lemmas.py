"""Lemmas, by spaCy. It needs whole sentences, so this runs before the text is split."""

import html
import re
from collections.abc import Iterator

from harpist.errors import UserError

_MARKUP = re.compile(
    r"<(script|style)\b.{0,100000}?</\1>|<!--.{0,100000}?-->|</?[a-z][^<>]{0,2000}>", re.I | re.S
)
# spaCy's memory grows with a text's length, so long texts are cut into passages.
_PASSAGE = re.compile(r".{1,20000}(?:\s|$)|.{1,20000}", re.S)


class Lemmatizer:
    """Replaces each text by its lemmas, or by those of its nouns."""

    def __init__(self, model: str, nouns_only: bool) -> None:
        try:
            import spacy
        except ImportError as error:
            raise UserError("--lemmas needs spaCy: pip install '.[spacy]'") from error
        try:
            self._model = spacy.load(model, exclude=["parser", "ner"])
        except OSError as error:
            raise UserError(
                f"--lemmas needs the spaCy model {model}: python -m spacy download {model}, "
                "or name another with --spacy-model"
            ) from error
        self._nouns_only = nouns_only

    def __call__(self, texts: list[bytes]) -> list[bytes]:
        """Return each text's lemmas, joined by spaces."""
        lemmas: list[list[str]] = [[] for _ in texts]
        for passage, index in self._model.pipe(_passages(texts), as_tuples=True, batch_size=32):
            kept = (t for t in passage if not self._nouns_only or t.pos_ in ("NOUN", "PROPN"))
            lemmas[index] += (token.lemma_ or token.text for token in kept if token.lower_ != "n't")
        return [" ".join(words).encode() for words in lemmas]


def _passages(texts: list[bytes]) -> Iterator[tuple[str, int]]:
    """Yield the texts without markup, in passages, each with its text's position."""
    for index, text in enumerate(texts):
        for passage in _PASSAGE.findall(html.unescape(_MARKUP.sub(" ", text.decode()))):
            yield passage, index
