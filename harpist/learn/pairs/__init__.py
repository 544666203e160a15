"""The users and items that a model is asked about. `ids` and `log` read those of training."""

from harpist.learn.pairs.asked import id_texts, pairs_in, whole_ids

__all__ = ["id_texts", "pairs_in", "whole_ids"]
