"""Tells HTML and XML tags from other text between angle brackets, such as `a <b and c> d`."""

import re

HTML_NAMES = (
    "a|abbr|acronym|address|area|article|aside|audio|b|base|big|blockquote|body|br|button|caption|"
    "center|cite|code|col|colgroup|dd|del|details|dfn|div|dl|dt|em|embed|fieldset|figcaption|"
    "figure|font|footer|form|h[1-6]|head|header|hr|html|i|iframe|img|input|ins|kbd|label|legend|"
    "li|link|main|mark|meta|nav|nobr|noscript|ol|option|p|param|pre|q|s|samp|script|section|"
    "select|small|span|strike|strong|style|sub|summary|sup|svg|table|tbody|td|textarea|tfoot|th|"
    "thead|title|tr|tt|u|ul|var|video|wbr"
)
_FLAGS = (  # The attributes that need no value.
    "allowfullscreen|async|autofocus|autoplay|border|checked|compact|controls|crossorigin|defer|"
    "disabled|download|hidden|itemscope|loop|multiple|muted|noshade|nowrap|open|readonly|required|"
    "scoped|selected"
)
_NAME = r"[a-z][\w:.-]*+"
_MARKUP = (
    rf"!--|!doctype|!\[?(?:end)?if|\?xml|\?php|/{_NAME}\s*>|{_NAME}\s*/>"
    rf"|(?:{HTML_NAMES})(?:\s+(?:{_FLAGS}))*(?:\s*/?>|\s+{_NAME}\s*=)"
    rf"""|{_NAME}\s+{_NAME}(?:\s*=\s*["']|=[^\s<>]*(?:\s+{_NAME}=[^\s<>]*)*+>)"""
)
_DOUBTFUL = re.compile(rf"<(?!{_MARKUP})(?=({_NAME})|)".encode(), re.IGNORECASE)
_CLOSING = re.compile(rf"</({_NAME})\s*>".encode(), re.IGNORECASE)


def without_false_tags(text: bytes) -> bytes:
    """Put a space for each `<` that opens no tag, so that the words after it are kept."""
    if b"<" not in text or not _DOUBTFUL.search(text):
        return text
    closed = {name.lower() for name in _CLOSING.findall(text)}

    def replacement(found: re.Match[bytes]) -> bytes:
        return b"<" if (found[1] or b"").lower() in closed else b" "

    return _DOUBTFUL.sub(replacement, text)
