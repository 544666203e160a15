"""From documents to counts of words, for every algorithm that works on text."""

from harpist.text.cleaning import read_lines
from harpist.text.corpus import per_document, saved_corpus
from harpist.text.options import CorpusOptions
from harpist.text.spelling import quoted, respelled
from harpist.text.weighting import rarity_of, tf_idf

__all__ = [
    "CorpusOptions",
    "per_document",
    "quoted",
    "rarity_of",
    "read_lines",
    "respelled",
    "saved_corpus",
    "tf_idf",
]
