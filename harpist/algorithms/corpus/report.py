"""What the report of `corpus` adds to the common sections."""

from dataclasses import replace

import numpy as np

from harpist import Result
from harpist.report import Section, bars, conclusion, joined, left_out, percent, rounded

_BARS = 40


def sections(result: Result) -> list[Section]:
    """Return the corpus's size, and its commonest words."""
    words, counts = result.get("spellings", result["vocabulary"]), np.zeros(result["words"], int)
    np.add.at(counts, result["counts"].indices, result["counts"].data)
    best = np.argsort(-counts, kind="stable")[:_BARS]
    names, documents = [words[word] for word in best], result["document_count"]
    opening = conclusion(
        f"The corpus has {documents:,} documents of {rounded(result['tokens'] / documents)} words "
        f"on average, from a vocabulary of {len(words):,}; cleaning left "
        f"{percent(result['empty_documents'] / documents)} of them empty.",
        f"The commonest words are {joined(names[:5], 5)}.",
        "If such words tell no subject, drop them with `--stop-words`; then run `harpist lda`.",
    )
    chart = bars("The commonest words", names, counts[best])
    return [opening, replace(chart, about=left_out(_BARS, len(words), "words"))]
