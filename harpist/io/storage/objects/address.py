"""The URLs of object stores, and the package that serves each scheme."""

import re
from typing import NamedTuple

from harpist.errors import UserError


class Service(NamedTuple):
    """A kind of object store."""

    package: str  # Its implementation of fsspec.
    requirement: str  # What to give pip.
    credentials: str  # The variables that usually hold them.


SERVICES = {
    "s3": Service("s3fs", "'.[s3]'", "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"),
    "gs": Service("gcsfs", "gcsfs", "GOOGLE_APPLICATION_CREDENTIALS"),
    "az": Service("adlfs", "adlfs", "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY"),
}
_SECRET_PARAMETER = re.compile(
    r"[?&](x-(amz|goog)-[\w-]+|sig|signature|[\w-]*(key|keyid|key_id|secret|token|password))=", re.I
)


def split(url: str) -> tuple[str, str]:
    """Split a URL into its scheme and `bucket/key`. A refusal never repeats what may be a key."""
    scheme, _, path = url.partition("://")
    scheme, bucket = scheme.lower(), path.partition("/")[0]
    if "@" in bucket or ":" in bucket or _SECRET_PARAMETER.search(path):
        raise UserError(
            f"a URL would be saved in the result, so it must be {scheme}://BUCKET/PATH with no "
            f"key, signature or port in it: set {SERVICES[scheme].credentials} instead"
        )
    if not re.fullmatch(r"[\w.$-]+", bucket):
        raise UserError(f"{url} must start with one bucket's name, as in {scheme}://BUCKET/PATH")
    if "?versionId=" in path:
        raise UserError(f"{url}: only an object's current version can be read")
    return scheme, path.rstrip("/")
