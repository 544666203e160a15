"""From any input of documents to a balanced corpus."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from harpist.collective import Table
from harpist.errors import UserError, listing
from harpist.io.data.frame import Frame
from harpist.io.data.rows import Sparse
from harpist.io.options import DocumentOptions
from harpist.runtime.inputs.documents import Documents
from harpist.runtime.job.job import Job
from harpist.runtime.plugins.options import options_of
from harpist.text import phrases
from harpist.text.cleaning import Cleaning, read_lines
from harpist.text.counted import Counted, read_saved
from harpist.text.counts.balancing import balanced
from harpist.text.counts.passes import column_totals, renumbered
from harpist.text.languages import NAMES, detect, given_languages
from harpist.text.new_texts import counter_for
from harpist.text.options import CorpusOptions
from harpist.text.splitting.counter import WordCounter
from harpist.text.terms import StemCounts, Terms, places_in
from harpist.text.vocabulary import build_vocabulary, note_dropped

_BATCH_TEXTS = 4096
_Spelled = tuple[list[str] | None, list[str] | None]  # The spellings, and the word forms.


def build(job: Job, documents: Documents, options: CorpusOptions) -> Counted:
    """Clean and count, with a vocabulary that follows from these documents unless it is given."""
    corpus = balanced(job, partial(_count_new, job, documents, options))
    if not _describe(job, corpus):
        raise UserError("no document holds a word of the vocabulary")
    return corpus


def build_here(job: Job, texts: Sequence[str], options: CorpusOptions) -> Counted:
    """Do what `build` does for texts in memory, without moving them."""
    ids = job.scan(len(texts)) + np.arange(len(texts))

    def count(counter: WordCounter) -> tuple[csr_array, Frame]:
        starts = range(0, len(texts), _BATCH_TEXTS)
        parts = job.map(
            lambda n: counter([t.encode() for t in texts[n : n + _BATCH_TEXTS]]), starts
        )
        nothing = csr_array((0, len(counter.words)), dtype=np.int32)
        return Sparse.concatenate([*map(Sparse, [nothing, *parts])]).values, Frame({"id": ids}, ids)

    return _count_raw(job, count, options, None)


def apply(
    job: Job,
    documents: Documents,
    vocabulary: list[str],
    cleaning: Cleaning | None,
    more_words: CorpusOptions | None = None,
) -> Counted:
    """Count new documents as a model's own were.

    Words that it does not know are dropped, unless they pass the pruning rules of `more_words`.
    """
    corpus = balanced(job, partial(_count_known, job, documents, vocabulary, cleaning, more_words))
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
    return _count_raw(job, partial(documents.count, threads=job.threads), options, listed)


def _count_raw(
    job: Job,
    count: Callable[[WordCounter], tuple[csr_array, Frame]],
    options: CorpusOptions,
    listed: list[str] | None,
) -> Counted:
    """Count raw texts, and settle the rules that follow from them: the language and the phrases."""
    counter = WordCounter(cleaning := Cleaning.of(options), keeps_order=options.phrases)
    (counted, metadata), words = count(counter), counter.words
    occurrences, _ = column_totals(counted, len(words), job.threads)
    if given_languages(options.language) is None:
        cleaning = Cleaning.of(options, detect(job, words, occurrences))
        names = " and ".join(NAMES[code].title() for code in cleaning.languages)
        job.note(f"The language is {names or 'unclear, and is taken for English'}. See --language.")
        if cleaning.is_turkish:  # The first count took each I for the capital of i.
            counter = WordCounter(cleaning, keeps_order=options.phrases)
            (counted, metadata), words = count(counter), counter.words
            occurrences, _ = column_totals(counted, len(words), job.threads)
    terms = Terms(words, cleaning, options.phrases)
    note_dropped(job, words, occurrences, terms.dropped)
    counts, columns = terms.counts(counted, threads=job.threads)
    if options.phrases:
        singles = build_vocabulary(job, columns, counts, options, is_quiet=True)
        found = phrases.find(job, counted, places_in(singles, terms.terms), singles)
        job.note(f"Phrases: {len(found):,}{f', such as {listing(found, 5)}' if found else ''}.")
        cleaning = replace(cleaning, phrases=found)
        counts, columns = terms.counts(counted, found, job.threads)
    del counted
    vocabulary = listed or build_vocabulary(job, columns, counts, options)
    tokens = _row_sums(counts)
    counts = renumbered(counts, places_in(vocabulary, columns), len(vocabulary), job.threads)
    spelled = _spelled(job, terms, occurrences, vocabulary, cleaning)
    return Counted(counts, metadata, vocabulary, cleaning, *spelled, tokens - _row_sums(counts))


def _count_known(
    job: Job,
    documents: Documents,
    vocabulary: list[str],
    cleaning: Cleaning | None,
    more_words: CorpusOptions | None,
) -> Counted:
    """Count the documents that this worker reads, over a vocabulary that is fixed."""
    terms = None
    if documents.has_counts:
        (counts, metadata), words = documents.count(None, len(vocabulary)), vocabulary
        more_words = None
    elif documents.result is not None:
        counts, metadata, words, *_ = read_saved(job, documents.result)
    else:
        counter = counter_for(cleaning, vocabulary)
        counts, metadata = documents.count(counter, threads=job.threads)
        joined = counter.cleaning.phrases
        terms = Terms(counter.words, counter.cleaning, bool(joined))
        occurrences, _ = column_totals(counts, len(counter.words), job.threads)
        counts, words = terms.counts(counts, joined, job.threads)
    if more_words:
        vocabulary = [*vocabulary, *_new_words(job, words, counts, vocabulary, more_words)]
    known = (
        counts
        if words is vocabulary
        else renumbered(counts, places_in(vocabulary, words), len(vocabulary), job.threads)
    )
    tokens, kept = job.allreduce((counts.sum(dtype=np.int64), known.sum(dtype=np.int64)))
    if kept < tokens:
        job.note(f"Dropped {tokens - kept:,} of {tokens:,} tokens, which the model does not know.")
    spelled: _Spelled = None, None
    if terms and cleaning and more_words:
        spelled = _spelled(job, terms, occurrences, vocabulary, cleaning)
    return Counted(known, metadata, vocabulary, cleaning, *spelled)


def _new_words(
    job: Job, words: list[str], counts: csr_array, vocabulary: list[str], options: CorpusOptions
) -> list[str]:
    """List the words that pass the pruning rules, are not in the vocabulary, and fit beside it."""
    known, found = set(vocabulary), build_vocabulary(job, words, counts, options, is_quiet=True)
    return [word for word in found if word not in known][: max(0, options.max_words - len(known))]


def _spelled(
    job: Job, terms: Terms, occurrences: np.ndarray, vocabulary: list[str], cleaning: Cleaning
) -> _Spelled:
    """Find each stem's commonest word, and all its words. Each worker ranks a share of them."""
    if not cleaning.stem:
        return None, None
    parts = {"_".join(pair): pair for pair in (phrase.split(" ") for phrase in cleaning.phrases)}
    stems = [stem for term in vocabulary for stem in parts.get(term, [term])]
    owners = {stem: number % job.size for number, stem in enumerate(stems)}
    outgoing: dict[int, StemCounts] = {rank: Counter() for rank in range(job.size)}
    for pair, count in terms.origins(occurrences).items():
        if pair[0] in owners:
            outgoing[owners[pair[0]]][pair] = count
    totals, mine = sum(job.exchange(outgoing).values(), StemCounts()), dict[str, list[str]]()
    for stem, word in sorted(totals, key=lambda pair: (totals[pair], pair), reverse=True):
        mine.setdefault(stem, []).append(word)
    words = {stem: its for share in job.allgather(mine) for stem, its in share.items()}
    spellings = ["_".join(words.get(s, [s])[0] for s in parts.get(t, [t])) for t in vocabulary]
    forms = [
        spelling if term in parts else " ".join(words.get(term, ()))
        for term, spelling in zip(vocabulary, spellings, strict=True)
    ]
    return spellings, forms


def _row_sums(counts: csr_array) -> np.ndarray:
    """Count each document's tokens."""
    return counts.sum(axis=1, dtype=np.int32)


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
    usual = {
        o.name: (o.default, *([o.formerly.default] if o.formerly else []))
        for o in options_of(type(options))
    }
    for field in fields(options)[len(fields(DocumentOptions)) : len(fields(CorpusOptions))]:
        is_set = getattr(options, field.name) not in usual[field.name]
        if is_set and field.name not in (*allowed, "text_rules"):
            flag = "--" + field.name.replace("_", "-")
            raise UserError(f"{flag} applies to raw text, but the input is {source}, used as it is")
