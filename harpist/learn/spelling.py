"""One spelling for a value, whether a file, a data frame or JSON held it."""

import re
import unicodedata

__all__ = ["loosely", "spelled"]

_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))\.0+", re.ASCII)
_DECIMAL = re.compile(r"(-?(?:0|[1-9]\d*))[.,](\d*?)0*", re.ASCII)
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(:\d\d)?(?:(\.\d*?)0*)?(Z|[-+][\d:]+)?")
_TRUTHS = {"true": "1", "false": "0"}


def spelled(text: str) -> str:
    """Rewrite a cell so that the ways in which programs write one value become one.

    `1`, `1.0` and ` 1` are `1`, and `TRUE` and `True` are `true`. A timestamp in ISO form loses
    its idle zeros. `007` stays apart from `7`.

    Args:
        text: A cell.

    Returns:
        Its spelling.
    """
    text = text.strip()
    if not text[:1].isdigit() and text[:1] != "-":
        return text.lower() if len(text) < 6 and text.lower() in _TRUTHS else text
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    if moment := _MOMENT.fullmatch(text):
        day, clock, seconds, fraction, zone = moment.groups("")
        time = f" {clock}{seconds or ':00'}{fraction.rstrip('.')}".removesuffix(" 00:00:00")
        return day + time + zone.replace(":", "").replace("+0000", "Z")
    return text


def loosely(text: str) -> str:
    """Drop what people vary when they type one value: letter case, width, spaces and idle zeros.

    Args:
        text: A cell.

    Returns:
        A key that is the same for such variants, and is not meant to be shown.
    """
    text = "".join(unicodedata.normalize("NFKC", spelled(text)).casefold().split())
    if number := _DECIMAL.fullmatch(text):
        return f"{number[1]}.{number[2]}".rstrip(".")
    return _TRUTHS.get(text, text)
