"""The documents' clusters, as a table for a later job."""

from collections.abc import Iterator

from harpist import Frame, Result

_OF_THE_FLIGHT = "flock", "x", "y"  # New documents have none, so no model should learn from them.


def cluster_rows(result: Result) -> Iterator[Frame]:
    """Give each document's id, cluster and kept columns."""
    for batch in result.batches("documents"):
        yield Frame({name: batch[name] for name in batch if name not in _OF_THE_FLIGHT})
