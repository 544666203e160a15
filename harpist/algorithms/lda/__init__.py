"""Latent Dirichlet allocation, by collapsed Gibbs sampling with a rotating model."""

from harpist.algorithms.lda.plugin import lda, lda_infer
from harpist.algorithms.lda.pyldavis import pyldavis_arrays

__all__ = ["lda", "lda_infer", "pyldavis_arrays"]
