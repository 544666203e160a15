"""Splits raw text into pieces, and counts the words of each document."""

import numpy as np

from harpist.kernels import helper, kernel
from harpist.kernels.words import add_at, at, load_word, put

_SPACE, _LESS, _GREATER, _AMPERSAND, _SLASH, _BANG, _QUESTION = b" <>&/!?"
_LONGEST_TAG = 2000
_START, _STOP = 0, 1  # The columns of `bounds`.
_LOWER = np.frombuffer(bytes(range(256)).lower(), np.uint8)
_IS_LETTER = np.array([bytes([byte]).isalpha() for byte in range(256)], np.uint8)
# What is trimmed from a piece's ends: ASCII punctuation, except the start of an entity and the ends
# of c++ and c#.
_IS_TRIMMED = np.array(
    [b < 128 and not chr(b).isalnum() and b not in b"&+#" for b in range(256)], np.uint8
)
_IS_ALNUM = np.array([bytes([byte]).isalnum() for byte in range(256)], np.uint8)
_UNDERSCORE, _AT, _DOT, _APOSTROPHE, _PLUS, _HASH = b"_@.'+#"
_STARTS_CLITIC = np.array([byte in b"sdmrvlt" for byte in range(256)], np.uint8)
MAX_WORD_LETTERS = 100  # Anything longer is encoded data.


def _value_and_mask(text: bytes) -> tuple[int, int]:
    """Return up to eight bytes as an integer, and the mask of the bits that they fill."""
    return int.from_bytes(text, "little"), 256 ** len(text) - 1


# The opening and the closing of markup whose content is no text either.
_HIDDEN = np.array(
    [
        [*_value_and_mask(opening), *_value_and_mask(closing)]
        for opening, closing in [
            (b"<!--", b"-->"),
            (b"<script", b"</script"),
            (b"<style", b"</style"),
        ]
    ],
    np.uint64,
)
_ADDRESSES = np.array([_value_and_mask(b"://"), _value_and_mask(b"www.")], np.uint64)


@kernel
def split_pieces(
    data: np.ndarray, ends: np.ndarray, is_raw: bool, bounds: np.ndarray, firsts: np.ndarray
) -> None:
    """Split texts at white space, and write each piece's start and stop to a row of `bounds`.

    Document d ends at data[ends[d]], which is a space. Its first piece will be bounds[firsts[d]].

    ASCII letters are put in lower case, in place. If the text `is_raw`, HTML tags separate pieces
    too, and punctuation is trimmed, so that far fewer distinct pieces are left to clean.
    """
    for index in range(len(data)):
        put(data, index, at(_LOWER, at(data, index)))
    count = position = 0
    for document, end in enumerate(ends):
        put(firsts, document, count)
        unclosed = 0  # A bit for each kind of hidden markup that this document does not close.
        while position < end:
            start, has_entity = position, False
            byte = at(data, position)
            while byte > _SPACE and (byte != _LESS or not is_raw):
                has_entity |= byte == _AMPERSAND
                position += 1
                byte = at(data, position)
            stop = position
            if is_raw:
                while start < stop and at(_IS_TRIMMED, at(data, start)):
                    start += 1
                while start < stop and at(_IS_TRIMMED, at(data, stop - 1)) and not has_entity:
                    stop -= 1
            put(bounds, 2 * count + _START, start)
            put(bounds, 2 * count + _STOP, stop)
            count += start < stop
            if byte == _LESS:
                position, unclosed = _end_of_markup(data, position, end, unclosed)
            position += 1
        position = end + 1
    put(firsts, len(ends), count)


@helper
def _end_of_markup(data: np.ndarray, start: int, end: int, unclosed: int) -> tuple[int, int]:
    """Find the last character of the markup at `start`, or `start` itself if it is none."""
    position = start + 1
    for kind in range(len(_HIDDEN)):
        opening, opening_mask, closing, closing_mask = _HIDDEN[kind]
        if load_word(data, start) & opening_mask == opening and not unclosed >> kind & 1:
            while position < end and load_word(data, position) & closing_mask != closing:
                position += 1
            while position < end and at(data, position) != _GREATER:
                position += 1
            if position < end:
                return position, unclosed
            position, unclosed = start + 1, unclosed | 1 << kind
    name = position + (at(data, position) in (_SLASH, _BANG, _QUESTION))
    if at(_IS_LETTER, at(data, name)):
        for position in range(name, min(end, start + _LONGEST_TAG)):
            if at(data, position) == _GREATER:
                return position, unclosed
            if at(data, position) == _LESS:
                break
    return start, unclosed


@kernel
def split_plain_pieces(
    data: np.ndarray, pieces: np.ndarray, is_raw: bool, sizes: np.ndarray, words: np.ndarray
) -> int:
    """Find the words of those pieces for which `WordFinder` has no special rule, as most are.

    `pieces` and `words` hold starts and stops. `sizes` gets each piece's number of words, or -1 if
    it is not plain. Returns the number of all words.
    """
    count = 0
    for piece in range(len(pieces)):
        start, stop, before = pieces[piece, _START], pieces[piece, _STOP], count
        is_plain = _is_plain(data, start, stop, is_raw)
        while is_plain and start < stop:
            end = start
            while end < stop and not at(_IS_ALNUM, at(data, end)):
                end += 1
            if end == stop:
                break
            start, end = (end, end) if is_raw else (start, stop)
            while end < stop and at(_IS_ALNUM, at(data, end)):
                end += 1
                if end + 1 < stop and at(data, end) == _UNDERSCORE:
                    end += at(_IS_ALNUM, at(data, end + 1))
            words[count, _START], words[count, _STOP] = start, end
            count += end - start <= MAX_WORD_LETTERS
            start = end
        put(sizes, piece, count - before if is_plain else -1)
    return count


@helper
def _is_plain(data: np.ndarray, start: int, stop: int, is_raw: bool) -> bool:
    """Whether a piece is ASCII and, if raw, can hold no entity, address, clitic, c++ or c#."""
    before, has_at = np.uint8(_SPACE), False
    for position in range(start, stop):
        byte, after = at(data, position), at(data, position + 1)
        if byte >= 128:
            return False
        has_at |= byte == _AT
        if is_raw and (
            (byte == _AMPERSAND and (after == _HASH or at(_IS_LETTER, after)))
            or (byte == _DOT and has_at)
            or (byte == _APOSTROPHE and at(_STARTS_CLITIC, after))
            or ((byte == _HASH or byte == after == _PLUS) and at(_IS_LETTER, before))
            or load_word(data, position) & _ADDRESSES[0, 1] == _ADDRESSES[0, 0]
            or load_word(data, position) & _ADDRESSES[1, 1] == _ADDRESSES[1, 0]
        ):
            return False
        before = byte
    return True


@kernel
def count_words(
    pieces: np.ndarray,
    firsts: np.ndarray,
    piece_starts: np.ndarray,
    piece_words: np.ndarray,
    places: np.ndarray,
    offsets: np.ndarray,
    words: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Fill the CSR arrays `offsets`, `words` and `counts`, with a row for each document.

    Piece p stands for piece_words[piece_starts[p] : piece_starts[p + 1]]. `places` is scratch space
    with a zero for each word, and is left that way.
    """
    size = 0
    for document in range(len(firsts) - 1):
        first = size
        for index in range(at(firsts, document), at(firsts, document + 1)):
            piece = at(pieces, index)
            for source in range(at(piece_starts, piece), at(piece_starts, piece + 1)):
                word = at(piece_words, source)
                is_new = at(places, word) == 0
                place = size if is_new else at(places, word) - 1
                put(counts, size, 0)
                put(words, size, word)
                add_at(counts, place, 1)
                put(places, word, place + 1)
                size += is_new
        for place in range(first, size):
            put(places, at(words, place), 0)
        put(offsets, document + 1, size)
