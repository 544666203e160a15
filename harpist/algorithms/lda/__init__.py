"""Latent Dirichlet allocation, by collapsed Gibbs sampling with a rotating model."""

from harpist.algorithms.lda.plugin import lda, lda_infer
from harpist.algorithms.lda.pyldavis import pyldavis_arrays
from harpist.algorithms.lda.topic_model import TopicModel

__all__ = ["TopicModel", "lda", "lda_infer", "pyldavis_arrays"]
