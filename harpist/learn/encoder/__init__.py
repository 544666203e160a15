"""The one way from rows to features. It is fitted in parallel, stored, and applied without MPI."""

from harpist.learn.encoder.encoder import Encoder
from harpist.learn.encoder.features import Features
from harpist.learn.encoder.target import Target

__all__ = ["Encoder", "Features", "Target"]
