"""From documents to counts of words, for every algorithm that works on text."""

from harpist.text.cleaning import read_lines
from harpist.text.corpus import per_document, saved_corpus
from harpist.text.options import CorpusOptions

__all__ = ["CorpusOptions", "per_document", "read_lines", "saved_corpus"]
