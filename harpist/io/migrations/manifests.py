"""What results and checkpoints of format 1 say of themselves, from releases 0.1.0 and 0.2.0."""

import re
from typing import Any


def is_unsealed(manifest: dict[str, Any]) -> bool:
    """Whether a manifest has no checksum of itself because its release wrote none."""
    return manifest["format"] == 1 and not {"crc32", "checksums"} & manifest.keys()


def upgraded(manifest: dict[str, Any]) -> dict[str, Any]:
    """A manifest with the keys that its release did not store."""
    if manifest["format"] != 1:
        return manifest
    told = re.search(r"LIBSVM with indices from ([01])", " ".join(manifest.get("notes", ())))
    lacking: dict[str, Any] = {"checksums": {}, "contents": {}}
    lacking["first_index"] = told and int(told[1])
    # 0.1.0 has a hash of each plugin that was not installed. Any other's package stays unknown.
    if any("sha256" in entry for entry in manifest.get("inputs", ())):
        lacking["package"] = None
    return lacking | manifest
