"""From any input of documents to a balanced corpus."""

from collections import Counter
from dataclasses import fields
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from harpist.collective import Table
from harpist.errors import UserError
from harpist.io.data.frame import Frame
from harpist.io.options import DocumentOptions
from harpist.runtime.inputs.documents import Documents
from harpist.runtime.job.job import Job
from harpist.text.balancing import balanced
from harpist.text.cleaning import Cleaning, read_lines
from harpist.text.counted import Counted, read_saved
from harpist.text.options import CorpusOptions
from harpist.text.vocabulary import build_vocabulary

StemCounts = Counter[tuple[str, str]]  # For each stem and word, how often the word gave that stem.


def build(job: Job, documents: Documents, options: CorpusOptions) -> Counted:
    """Clean and count, with a vocabulary that follows from these documents unless it is given."""
    corpus = balanced(job, partial(_count_new, job, documents, options))
    if not _describe(job, corpus):
        raise UserError("no document holds a word of the vocabulary")
    return corpus


def apply(
    job: Job, documents: Documents, vocabulary: list[str], cleaning: Cleaning | None
) -> Counted:
    """Count new documents as a model's own were. Words that it does not know are dropped."""
    corpus = balanced(job, partial(_count_known, job, documents, vocabulary, cleaning))
    _describe(job, corpus)
    return corpus


def _count_new(job: Job, documents: Documents, options: CorpusOptions) -> Counted:
    """Count the documents that this worker reads, and agree on their vocabulary."""
    listed = None
    if options.vocabulary:
        listed = read_lines(options.vocabulary, "--vocabulary", options.encoding)
    if listed is not None and (not listed or not all(listed)):
        raise UserError(f"--vocabulary: {options.vocabulary} is empty or has a blank line")
    if documents.result is not None:
        _refuse_text_options(options, "a saved corpus", allowed=())
        return read_saved(job, documents.result)
    if documents.has_counts:
        _refuse_text_options(options, "ready counts", allowed=("vocabulary",))
        counts, metadata = documents.count(None, len(listed) if listed else None)
        first, width = documents.first_word, job.allreduce(counts.shape[1], "max")
        words = listed or [str(id) for id in range(first, first + width)]
        return Counted(counts, metadata, words, None)
    cleaning = Cleaning.of(options)
    counts, metadata, words, stem_counts = _count_texts(documents, cleaning)
    vocabulary = listed or build_vocabulary(job, words, counts, options)
    counts = _renumbered(counts, words, vocabulary)
    spellings = _commonest_spellings(job, stem_counts, vocabulary) if cleaning.stem else None
    return Counted(counts, metadata, vocabulary, cleaning, spellings)


def _count_known(
    job: Job, documents: Documents, vocabulary: list[str], cleaning: Cleaning | None
) -> Counted:
    """Count the documents that this worker reads, over a vocabulary that is fixed."""
    if documents.has_counts:
        (counts, metadata), words = documents.count(None, len(vocabulary)), vocabulary
    elif documents.result is not None:
        counts, metadata, words, _, _ = read_saved(job, documents.result)
    elif cleaning is None and all(word.isdigit() for word in vocabulary):
        raise UserError("the model knows its words only by number, so it needs counts, not text")
    else:
        plain = CorpusOptions(stop_words="none", min_length=1, keep_digits=True)
        counts, metadata, words, _ = _count_texts(documents, cleaning or Cleaning.of(plain))
    known = counts if words is vocabulary else _renumbered(counts, words, vocabulary)
    tokens, kept = job.allreduce((counts.sum(dtype=np.int64), known.sum(dtype=np.int64)))
    if kept < tokens:
        job.note(f"Dropped {tokens - kept:,} of {tokens:,} tokens, which the model does not know.")
    return Counted(known, metadata, vocabulary, cleaning)


def _count_texts(
    documents: Documents, cleaning: Cleaning
) -> tuple[csr_array, Frame, list[str], StemCounts]:
    """Return the counts, the documents' ids, each column's word, and the stems' origins."""
    from harpist.text.counter import WordCounter

    counter = WordCounter(cleaning)
    (counts, metadata), words = documents.count(counter), list(counter.words)
    if not cleaning.stem:
        return counts, metadata, words, Counter()
    stems = cleaning.stems(words)
    columns = {stem: column for column, stem in enumerate(dict.fromkeys(stems))}
    stem_counts = Counter(
        dict(zip(zip(stems, words, strict=True), counts.sum(axis=0).tolist(), strict=True))
    )
    places = np.array([columns[stem] for stem in stems], np.int32)[counts.indices]
    counts = csr_array((counts.data, places, counts.indptr), (counts.shape[0], len(columns)))
    counts.sum_duplicates()
    return counts, metadata, list(columns), stem_counts


def _commonest_spellings(job: Job, stem_counts: StemCounts, stems: list[str]) -> list[str]:
    """Find each stem's commonest word. Each worker decides a share of the stems."""
    owners = {stem: number % job.size for number, stem in enumerate(stems)}
    outgoing: dict[int, StemCounts] = {rank: Counter() for rank in range(job.size)}
    for pair, count in stem_counts.items():
        if pair[0] in owners:
            outgoing[owners[pair[0]]][pair] = count
    totals = sum(job.exchange(outgoing).values(), StemCounts())
    mine = dict(sorted(totals, key=lambda pair: (totals[pair], pair)))
    words = {stem: word for share in job.allgather(mine) for stem, word in share.items()}
    return [words.get(stem, stem) for stem in stems]


def _renumbered(counts: csr_array, words: list[str], vocabulary: list[str]) -> csr_array:
    """Turn a matrix with a column for each of `words` into one over `vocabulary`."""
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


def _describe(job: Job, corpus: Counted) -> int:
    """Note the number and length of the documents, and return the number of tokens."""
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
    """Raise `UserError` if an option for raw text is set and not among the `allowed`."""
    for field in fields(options)[len(fields(DocumentOptions)) : len(fields(CorpusOptions))]:
        if getattr(options, field.name) != field.default and field.name not in allowed:
            flag = "--" + field.name.replace("_", "-")
            raise UserError(f"{flag} applies to raw text, but the input is {source}, used as it is")
