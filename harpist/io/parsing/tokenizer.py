"""The kernel that finds the records and fields in delimited text."""

import numpy as np
from numba import int64, uint8, uint64

from harpist.kernels import helper, kernel
from harpist.kernels.simd import bits, load, splat
from harpist.kernels.words import at, count_ones, leading_zeros, put, trailing_zeros

STRIDE = 64  # Bytes looked at in one step. The data must be readable this far past its end.
PLAIN, QUOTED, COMMENT, STRAY_QUOTE = range(4)

_LF, _CR, _TAB, _SPACE, _BACKSLASH = b"\n\r\t \\"


@kernel
def split_records(
    data: np.ndarray,
    start: int,
    stop: int,
    end: int,
    marks: np.ndarray,
    bounds: np.ndarray,
    row_ends: np.ndarray,
) -> tuple[int, int, int, int, int]:
    """Split the records that start in data[start:stop] and end within data[:end].

    `marks` holds the separator, the quote and the comment sign, with a line feed for none, then
    whether the separator is doubled and whether a backslash escapes a quote.
    A space as the separator means any run of spaces and tabs.
    Field f is left at data[bounds[f, 0] : bounds[f, 1]], quotes and all, and row r ends before
    field row_ends[r].
    Returns the rows found, where they end, the lines and the empty lines passed, and the state.
    """
    separator, quote, comment = int64(marks[0]), int64(marks[1]), int64(marks[2])
    aligned, doubled = separator == _SPACE, marks[3] != 0
    also_separator = _TAB if aligned else separator
    rows = fields = row_start = lines = lines_in_quotes = skipped = 0
    position = field_start = start
    state, closed_at = PLAIN, -2

    for base in range(start, end if start < stop else start, STRIDE):
        window = load(data, base, STRIDE)
        valid = ~uint64(0) >> uint64(max(0, base + STRIDE - end))
        separators = bits((window == separator) | (window == also_separator)) & valid
        feeds = bits(window == _LF) & valid
        others = (window == _CR) | (window == quote) | (window == comment)
        events = separators | feeds | (bits(others) & valid)

        # The usual case: nothing but separators, and line feeds that end rows of several fields.
        if (
            events == separators | feeds
            and state == PLAIN
            and not (aligned or doubled or lines_in_quotes)
            and base + STRIDE < stop
            and not feeds & _firsts_of_lines(events, feeds, fields == row_start)
        ):
            while events:
                offset = trailing_zeros(events)
                events &= events - uint64(1)
                fields = _add_field(bounds, fields, field_start, base + offset)
                field_start = base + offset + 1
                put(row_ends, rows, fields)
                rows += int64(feeds >> uint64(offset) & uint64(1))
            if feeds:
                lines, row_start = lines + count_ones(feeds), at(row_ends, rows - 1)
                position = base + STRIDE - leading_zeros(feeds)
            continue

        while events:
            index = base + trailing_zeros(events)
            events &= events - uint64(1)
            byte = at(data, index)
            if byte in (_LF, _CR):
                if byte == _CR and index + 1 == end:
                    break  # Its line feed may follow.
                if index < position:
                    continue  # The line feed of a CRLF.
                is_pair = byte == _CR and at(data, index + 1) == _LF
                if state == QUOTED:
                    lines_in_quotes += not is_pair
                    continue
                if state == PLAIN:
                    has_fields = fields > row_start and not aligned
                    if has_fields or not _is_blank(data, field_start, index):
                        fields = _add_field(bounds, fields, field_start, index)
                if fields > row_start:
                    put(row_ends, rows, fields)
                    rows, row_start = rows + 1, fields
                else:
                    skipped += 1
                lines, lines_in_quotes, state = lines + lines_in_quotes + 1, 0, PLAIN
                position = field_start = index + 1 + is_pair
                if position >= stop:
                    return rows, position, lines, skipped, state
            elif state != PLAIN:
                if state == QUOTED and byte == quote:
                    if marks[4] and _is_escaped(data, index):
                        continue
                    state, closed_at = PLAIN, index
                    # A quote that ran over line ends and closes in mid-field swallowed rows.
                    after = at(data, index + 1)
                    fits = after in (separator, quote, _LF, _CR, _SPACE, _TAB)
                    if lines_in_quotes and index + 1 < end and not fits:
                        return rows, position, lines, skipped, STRAY_QUOTE
            elif byte == quote:
                if index == closed_at + 1 or _is_blank(data, field_start, index):
                    state = QUOTED
            elif byte == comment:
                if (aligned or fields == row_start) and _is_blank(data, field_start, index):
                    state = COMMENT
            elif doubled:
                if index >= field_start and index + 1 < end and at(data, index + 1) == separator:
                    fields = _add_field(bounds, fields, field_start, index)
                    field_start = index + 2
            else:
                if index > field_start or not aligned:
                    fields = _add_field(bounds, fields, field_start, index)
                field_start = index + 1
    return rows, position, lines, skipped, state


@kernel
def survey(data: np.ndarray, start: int, end: int, separator: int) -> tuple[int, bool]:
    """Bound the number of fields in data[start:end], and say whether it is all ASCII."""
    fields, everything = STRIDE, splat(uint8(0), STRIDE)
    for base in range(start, end - STRIDE + 1, STRIDE):
        window = load(data, base, STRIDE)
        fields += count_ones(bits((window == separator) | (window <= _CR)))
        everything |= window
    for index in range(max(start, end - STRIDE), end):
        everything |= at(data, index)
    return fields, not bits(everything > 127)


@helper
def _firsts_of_lines(events: int, feeds: int, starts_line: bool) -> int:
    """Keep each line's first event. A bit added at the line's start carries up to it."""
    return (~events + (feeds << uint64(1) | uint64(starts_line))) & events


@helper
def _add_field(bounds: np.ndarray, fields: int, start: int, stop: int) -> int:
    """Store a field's bounds, and return the new number of fields."""
    put(bounds, 2 * fields, start)
    put(bounds, 2 * fields + 1, stop)
    return fields + 1


@helper
def _is_escaped(data: np.ndarray, index: int) -> bool:
    """Say whether an odd number of backslashes comes just before data[index], within quotes."""
    first = index
    while at(data, first - 1) == _BACKSLASH:
        first -= 1
    return (index - first) % 2 == 1


@helper
def _is_blank(data: np.ndarray, start: int, stop: int) -> bool:
    """Say whether data[start:stop] holds only spaces and tabs."""
    while stop > start and at(data, stop - 1) in (_SPACE, _TAB):
        stop -= 1
    return stop == start
