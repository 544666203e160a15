"""From any input of documents to a balanced corpus."""

from collections import Counter
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from harpist.collective import Table
from harpist.errors import UserError
from harpist.io.data.frame import Frame
from harpist.io.options import DocumentOptions
from harpist.runtime.inputs.documents import Documents
from harpist.runtime.job.job import Job
from harpist.runtime.result import Result
from harpist.text.balancing import balanced
from harpist.text.cleaning import Cleaning, read_lines
from harpist.text.options import CorpusOptions
from harpist.text.vocabulary import build_vocabulary

Uses = Counter[tuple[str, str]]  # How often a stem came from a word.


class Counted(NamedTuple):
    """What a `Corpus` is made of."""

    values: Any
    documents: Frame
    vocabulary: list[str]
    cleaning: Cleaning | None
    spellings: list[str] | None = None


def build(job: Job, documents: Documents, options: CorpusOptions) -> Counted:
    """Clean and count, with a vocabulary that follows from these documents unless it is given."""
    listed = read_lines(options.vocabulary, "--vocabulary") if options.vocabulary else None
    if listed is not None and (not listed or not all(listed)):
        raise UserError(f"--vocabulary: {options.vocabulary} is empty or has a blank line")
    if documents.result is not None:
        _refuse_text_options(options, "a saved corpus", allowed=())
        saved = documents.result
        counts, about = saved_share(job, saved)
        words, spellings = saved["vocabulary"], saved.get("spellings")
        corpus = Counted(counts, about, words, Cleaning.saved_in(saved), spellings)
    elif documents.has_counts:
        _refuse_text_options(options, "ready counts", allowed=("vocabulary",))
        counts, about = documents.count(None, len(listed) if listed else None)
        first, width = documents.first_word, job.allreduce(counts.shape[1], "max")
        words = listed or [str(id) for id in range(first, first + width)]
        corpus = Counted(counts, about, words, None)
    else:
        cleaning = Cleaning.of(options)
        counts, about, words, uses = _counted(documents, cleaning)
        vocabulary = listed or build_vocabulary(job, words, counts, options)
        counts = _renumbered(counts, words, vocabulary)
        spellings = _commonest(job, uses, vocabulary) if cleaning.stem else None
        corpus = Counted(counts, about, vocabulary, cleaning, spellings)
    corpus = _dealt(job, corpus)
    if not _describe(job, corpus):
        raise UserError("no document holds a word of the vocabulary")
    return corpus


def apply(
    job: Job, documents: Documents, vocabulary: list[str], cleaning: Cleaning | None
) -> Counted:
    """Count new documents as a model's own were. Words that it does not know are dropped."""
    if documents.has_counts:
        (counts, about), words = documents.count(None, len(vocabulary)), vocabulary
    elif documents.result is not None:
        counts, about = saved_share(job, documents.result)
        words = documents.result["vocabulary"]
    elif cleaning is None and all(word.isdigit() for word in vocabulary):
        raise UserError("the model knows its words only by number, so it needs counts, not text")
    else:
        plain = CorpusOptions(stop_words="none", min_length=1, keep_digits=True)
        counts, about, words, _ = _counted(documents, cleaning or Cleaning.of(plain))
    known = counts if words is vocabulary else _renumbered(counts, words, vocabulary)
    tokens, kept = job.allreduce((counts.sum(dtype=np.int64), known.sum(dtype=np.int64)))
    if kept < tokens:
        job.note(f"Dropped {tokens - kept:,} of {tokens:,} tokens, which the model does not know.")
    corpus = _dealt(job, Counted(known, about, vocabulary, cleaning))
    _describe(job, corpus)
    return corpus


def _counted(documents: Documents, cleaning: Cleaning) -> tuple[Any, Frame, list[str], Uses]:
    """The counts, the documents, the columns' words and, if those are stems, their uses."""
    from harpist.text.counter import WordCounter

    counter = WordCounter(cleaning)
    (counts, about), words = documents.count(counter), list(counter.words)
    if not cleaning.stem:
        return counts, about, words, Counter()
    stems = cleaning.stems(words)
    columns = {stem: column for column, stem in enumerate(dict.fromkeys(stems))}
    uses = Counter(
        dict(zip(zip(stems, words, strict=True), counts.sum(axis=0).tolist(), strict=True))
    )
    places = np.array([columns[stem] for stem in stems], np.int32)[counts.indices]
    counts = csr_array((counts.data, places, counts.indptr), (counts.shape[0], len(columns)))
    counts.sum_duplicates()
    return counts, about, list(columns), uses


def _commonest(job: Job, uses: Uses, stems: list[str]) -> list[str]:
    """Each stem's commonest word. The workers judge a share of the stems each."""
    judges = {stem: number % job.size for number, stem in enumerate(stems)}
    outgoing: dict[int, Uses] = {rank: Counter() for rank in range(job.size)}
    for pair, count in uses.items():
        if pair[0] in judges:
            outgoing[judges[pair[0]]][pair] = count
    totals = sum(job.exchange(outgoing).values(), Uses())
    mine = dict(sorted(totals, key=lambda pair: (totals[pair], pair)))
    words = {stem: word for share in job.allgather(mine) for stem, word in share.items()}
    return [words.get(stem, stem) for stem in stems]


def saved_share(job: Job, result: Result) -> tuple[Any, Frame]:
    """This worker's counts and documents, from a result of `harpist corpus`."""
    result.require("corpus")
    rows = np.array_split(np.arange(int(result.metrics["document_count"])), job.size)[job.rank]
    about = result.take("documents", rows)
    return result.take("counts", rows), Frame({name: about[name] for name in about}, order=rows)


def _renumbered(counts: Any, words: list[str], vocabulary: list[str]) -> Any:
    ids = {word: id for id, word in reversed(list(enumerate(vocabulary)))}
    new = np.array([ids.get(word, -1) for word in words], np.int32)[counts.indices]
    is_kept = new >= 0
    offsets = np.concatenate(
        [np.zeros(1, counts.indptr.dtype), is_kept.cumsum(dtype=counts.indptr.dtype)]
    )
    return csr_array(
        (counts.data[is_kept], new[is_kept], offsets[counts.indptr]),
        (counts.shape[0], len(vocabulary)),
    )


def _dealt(job: Job, corpus: Counted) -> Counted:
    """The corpus as wide as its vocabulary, with its documents dealt evenly to the workers."""
    corpus.values.resize(corpus.values.shape[0], len(corpus.vocabulary))
    counts, about = balanced(job, corpus.values, corpus.documents)
    return corpus._replace(values=counts, documents=about)


def _describe(job: Job, corpus: Counted) -> int:
    """Tell the user what a document turned out to be. Returns the number of tokens."""
    lengths = corpus.values.sum(axis=1, dtype=np.int64)
    sizes = job.allreduce(Table.from_rows(lengths, np.ones(len(lengths), np.int64)))
    count, tokens = sizes.rows.sum(), int(sizes.ids @ sizes.rows)
    median = sizes.ids[np.searchsorted(sizes.rows.cumsum(), (count + 1) // 2)]
    empty = f", {sizes[0]:,} of them empty" if 0 in sizes else ""
    job.note(
        f"Documents: {count:,}{empty}, of median length {median:,}. "
        f"Tokens: {tokens:,}. Words: {len(corpus.vocabulary):,}."
    )
    return tokens


def _refuse_text_options(options: CorpusOptions, source: str, allowed: tuple[str, ...]) -> None:
    for field in fields(options)[len(fields(DocumentOptions)) : len(fields(CorpusOptions))]:
        if getattr(options, field.name) != field.default and field.name not in allowed:
            flag = "--" + field.name.replace("_", "-")
            raise UserError(f"{flag} applies to raw text, but the input is {source}, used as it is")
