"""How releases 0.1.0 and 0.2.0 chose the columns of ratings under a header."""

import re
from collections.abc import Sequence

_NAMES = {
    "user": r"(user|customer|client|reviewer|member|visitor|u)[ _-]?(id|name)?",
    "item": r"(item|movie|film|product|book|song|track|artist|game|i)[ _-]?(id)?|isbn|asin",
    "rating": r"(\w+[ _-])?(rating|score|stars)|overall|rate|value",
}
_NO_ROLE = re.compile(r".*(time|date).*|ts|index|unnamed: 0|__index_level_\d+__|column_1", re.I)


def named_and_free(names: Sequence[str], given: dict[str, int]) -> tuple[dict[str, int], list[int]]:
    """Add the roles that names tell, and list the columns that fill the other roles in order."""
    found, free = dict(given), [c for c in range(len(names)) if c not in given.values()]
    for role, pattern in _NAMES.items():
        alike = [column for column in free if re.fullmatch(pattern, names[column], re.I)]
        if alike and role not in found:
            found[role] = free.pop(free.index(alike[0]))
    free = [column for column in free if not _NO_ROLE.fullmatch(names[column])]
    has_own_id = len(free) > len(_NAMES) - len(found) and names[free[0]].lower() == "id"
    return found, free[has_own_id:]
