"""Vectors of texts from a sentence-embedding model, which ONNX Runtime runs."""

import os

import numpy as np
from scipy.sparse import csr_array

from harpist import Documents, Job, Table, UserError

MOST_TOKENS = 256
_MOST_BYTES = 16 * MOST_TOKENS  # Of a text, which are sure to hold that many tokens.
_BATCH_TOKENS = 1024
_NETWORKS = ("onnx/model.onnx", "model.onnx")


class Encoder:
    """A model that is named as on Hugging Face, or by its folder."""

    def __init__(self, name: str, threads: int = 1) -> None:
        try:
            import huggingface_hub  # noqa: F401
            import onnxruntime
            from tokenizers import Tokenizer, Truncation
        except ImportError:
            raise UserError("--embed needs an extra: pip install 'harpist[embed]'") from None
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        network, vocabulary = _file_of(name, _NETWORKS), _file_of(name, ("tokenizer.json",))
        try:
            self._session = onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])
            tokenizer = Tokenizer.from_file(vocabulary)
            tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=MOST_TOKENS)
            self._tokenizer = tokenizer.compile()
        except Exception as error:  # Neither library has a narrower class.
            raise UserError(f"--embed: cannot load the model {name}: {error}") from error

    def __call__(self, texts: list[str]) -> np.ndarray:
        """Give each text the mean of its tokens' vectors, or zeros if it is blank."""
        tokens = [np.array(self._tokenizer.encode(text).ids, np.int64) for text in texts]
        lengths = np.array([len(t) * bool(x.strip()) for t, x in zip(tokens, texts, strict=True)])
        width = self._run(np.array([self._tokenizer.encode("a").ids], np.int64)).shape[1]
        vectors = np.zeros((len(texts), width), np.float32)
        for length in np.unique(lengths[lengths > 0]):  # Texts of one length need no padding.
            rows = np.flatnonzero(lengths == length)
            for batch in np.array_split(rows, -(-len(rows) * length // _BATCH_TOKENS)):
                vectors[batch] = self._run(np.stack([tokens[row] for row in batch]))
        return vectors

    def _run(self, tokens: np.ndarray) -> np.ndarray:
        """Run the network on rows of token ids."""
        known = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
        inputs = {i.name: known.get(i.name, 0 * tokens) for i in self._session.get_inputs()}
        found = self._session.run(None, inputs)[0]
        return found.mean(axis=1) if found.ndim == 3 else found


def embedded(job: Job, encoder: Encoder, documents: Documents, wanted: np.ndarray) -> np.ndarray:
    """Read the texts, share them evenly to be encoded, and fetch those of the `wanted` row ids."""
    if documents.has_counts or documents.result is not None:
        raise UserError("--embed needs the texts themselves, but the input holds only counts")
    texts: list[bytes] = []

    def keep(batch: list[bytes]) -> csr_array:
        texts.extend(text[:_MOST_BYTES] for text in batch)
        return csr_array((len(batch), 1), dtype=np.int32)

    ids = np.asarray(documents.count(keep)[1].order)
    shares = {rank: np.flatnonzero(ids % job.size == rank) for rank in range(job.size)}
    mine = job.exchange({rank: (ids[s], [texts[n] for n in s]) for rank, s in shares.items()})
    job.note("Embedding the texts.")
    vectors = encoder([t.decode(errors="ignore") for _, share in mine.values() for t in share])
    ids = np.concatenate([share for share, _ in mine.values()])
    return job.pull(wanted, Table.from_rows(ids, vectors)).rows


def _file_of(model: str, names: tuple[str, ...]) -> str:
    """Find the first of these files in a model's folder, or download it to the user's cache."""
    from huggingface_hub import hf_hub_download

    problem = f"it has no {names[-1]}"
    for name in names:
        if os.path.isfile(path := os.path.join(model, name)):
            return path
        if not (os.path.exists(model) or os.path.isabs(model)):
            try:
                return hf_hub_download(model, name)
            except Exception as error:  # Those of the hub, the network and the name's form.
                problem = str(error).partition("\n")[0]
    raise UserError(
        f"--embed: cannot get the model {model}: {problem}. Name a Hugging Face model with ONNX "
        f"weights, such as Xenova/all-MiniLM-L6-v2, or a folder with model.onnx and tokenizer.json."
    )
