"""What `lda` reads: a corpus, which with `--update` is counted as an earlier model's was."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from harpist import Corpus, Documents, File, Job, Result, UserError, load
from harpist.text import CorpusOptions

_CLEANING = (
    *("tokenized", "language", "stop_words", "extra_stop_words", "min_length", "keep_digits"),
    *("phrases", "stem", "lemmas", "spacy_model", "vocabulary"),
)


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(CorpusOptions):
    """The text options, and the model to go on from."""

    update: Annotated[
        Path | None, "a result of `harpist lda` that is to learn from these new documents"
    ] = None


@dataclass(frozen=True)
class TrainingCorpus(Corpus):
    """A corpus whose vocabulary starts with that of the `earlier` model, if there is one."""

    earlier: Result | None = None

    @classmethod
    def read(cls, job: Job, files: list[File], options: TrainingOptions) -> Corpus:  # type: ignore[override]
        """Read the documents by the options or, for an update, by the model's rules."""
        if options.update is None:
            return Corpus.read(job, files, options)
        earlier = load(options.update)
        earlier.require("lda", package="harpist")
        _refuse_other_cleaning(options, earlier)
        documents, known = Documents(job, files, options), Corpus.pipeline_of(earlier)
        documents.use_columns_of(earlier)
        new = known.alike(job, documents, None if earlier.options.get("vocabulary") else options)
        if not job.allreduce(int(new.lengths.sum())):
            raise UserError("the new documents hold no word for the model to learn from")
        spellings = known.spellings and known.spellings + new.vocabulary[len(known.vocabulary) :]
        return cls(
            new.values,
            new.documents,
            new.vocabulary,
            new.cleaning,
            spellings,
            earlier,
            openings=new.openings,
        )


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
