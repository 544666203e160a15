"""What this plugin adds to the report that every result has."""

import numpy as np

from harpist import Result
from harpist.report import Section, bars


def sections(result: Result) -> list[Section]:
    """The ten rows that lie furthest out."""
    rows = result["distances"]
    furthest = rows[np.argsort(-rows["distance"])[:10]]
    return [bars("The furthest rows", furthest["id"], furthest["distance"])]
