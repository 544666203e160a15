"""What any model of documents offers: similar documents, and shares by group or month."""

from harpist.learn.documents.groups import GroupOptions, Groups
from harpist.learn.documents.search import Search, searchable_vectors, searchable_words

__all__ = ["GroupOptions", "Groups", "Search", "searchable_vectors", "searchable_words"]
