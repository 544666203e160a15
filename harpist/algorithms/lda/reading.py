"""What `lda` reads: a corpus, which with `--update` is counted as an earlier model's was."""

from dataclasses import dataclass, fields, replace
from itertools import zip_longest
from pathlib import Path
from typing import Annotated

from harpist import Corpus, Documents, File, Job, Result, UserError, load
from harpist.learn.documents import GroupOptions, Groups

_CLEANING = (
    *("tokenized", "language", "stop_words", "extra_stop_words", "min_length", "keep_digits"),
    *("phrases", "stem", "lemmas", "spacy_model", "vocabulary"),
)


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(GroupOptions):
    """The text options, and the model to go on from."""

    update: Annotated[
        Path | None, "a result of `harpist lda` that is to learn from these new documents"
    ] = None


@dataclass(frozen=True)
class TrainingCorpus(Corpus):
    """A corpus whose vocabulary starts with that of the `earlier` model, if there is one."""

    earlier: Result | None = None
    groups: Groups | None = None

    @classmethod
    def read(cls, job: Job, files: list[File], options: TrainingOptions) -> Corpus:  # type: ignore[override]
        """Read the documents by the options or, for an update, by the model's rules."""
        options = options.with_column_kept(job, files)
        earlier = load(options.update) if options.update else None
        if earlier is not None:
            corpus = _like_model(job, Documents(job, files, options), options, earlier)
        else:
            corpus = Corpus.read(job, files, options)
        groups = Groups.of(job, corpus.documents, options) if options.by else None
        same = {field.name: getattr(corpus, field.name) for field in fields(Corpus)}
        return cls(**same, earlier=earlier, groups=groups)


def _like_model(job: Job, documents: Documents, options: TrainingOptions, model: Result) -> Corpus:
    """Count the documents by a model's rules, and add their words to those that it has."""
    model.require("lda", package="harpist")
    _refuse_other_cleaning(options, model)
    documents.use_columns_of(model)
    old = Corpus.pipeline_of(model)
    new = old.alike(job, documents, None if model.options.get("vocabulary") else options)
    if not job.allreduce(int(new.lengths.sum())):
        raise UserError("the new documents hold no word for the model to learn from")
    added = (new.spellings or new.vocabulary)[len(old.vocabulary) :]
    spellings, forms = old.spellings and old.spellings + added, None
    if old.word_forms:
        lists = zip_longest(new.vocabulary, old.word_forms, new.word_forms or (), fillvalue="")
        forms = [" ".join(dict.fromkeys(f"{before} {now}".split())) for _, before, now in lists]
    return replace(new, spellings=spellings, word_forms=forms)


def _refuse_other_cleaning(options: TrainingOptions, earlier: Result) -> None:
    """Raise `UserError` if a cleaning option is set to something that the model did not use."""
    usual, rules = TrainingOptions(), earlier["pipeline"] or {}
    for name in _CLEANING:
        allowed = getattr(usual, name), earlier.options.get(name), rules.get(name)
        if str(getattr(options, name)) not in map(str, allowed):
            raise UserError(
                f"--{name.replace('_', '-')} differs from what {earlier.path} was made with. An "
                "update cleans its documents by the model's rules, so leave the option out."
            )
