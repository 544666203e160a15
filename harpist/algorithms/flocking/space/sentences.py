"""Vectors of texts from a sentence-embedding model, which ONNX Runtime runs."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from harpist import Documents, Job, Result, Table, UserError

_BYTES_A_TOKEN = 16  # So much of a text is sure to hold a token.
_BATCH_TOKENS = 1024
_NETWORKS = ("onnx/model.onnx", "model.onnx")
_PLAIN = {"pooling": ["mean"], "tokens": 256, "lower_case": False}  # If a model's files do not say.
_PROBE = "A sentence by whose vector the model is known again."
# By the names of Sentence Transformers, in the order in which it joins several.
_POOLINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "cls": lambda tokens: tokens[:, 0],
    "max": lambda tokens: tokens.max(axis=1),
    "mean": lambda tokens: tokens.mean(axis=1),
    "mean_sqrt_len": lambda tokens: tokens.sum(axis=1) / tokens.shape[1] ** 0.5,
    "weightedmean": lambda tokens: np.average(tokens, 1, np.arange(1, tokens.shape[1] + 1)),
    "lasttoken": lambda tokens: tokens[:, -1],
}


class Encoder:
    """A model that is named as on Hugging Face, or by its folder.

    Attributes:
        record: Where the model is and how it is run, which a result stores as `sentence_model`.
    """

    def __init__(self, folder: Path, record: dict[str, Any], threads: int = 1) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        options, self.record = onnxruntime.SessionOptions(), record
        options.intra_op_num_threads = threads
        network = next(str(folder / name) for name in _NETWORKS if (folder / name).is_file())
        try:
            self._session = onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=record["tokens"])
            self._tokenizer = tokenizer.compile()
        except Exception as error:  # Neither library has a narrower class.
            raise UserError(f"--embed: cannot load the model {record['name']}: {error}") from error
        outputs = [output.name for output in self._session.get_outputs()]
        if (output := record.get("output", outputs[0])) not in outputs:
            raise UserError(
                f"--embed: {record['name']} has layers after its pooling, which its ONNX file "
                f"lacks. Export it with the output {output}."
            )
        self._output = output
        self._probe = self._run(np.array([self._tokens(_PROBE)]))[0]
        self.record = {"probe": self._probe.tolist()} | record

    @staticmethod
    def named(name: str, threads: int = 1, text_rules: int = 3) -> "Encoder":
        """Load the model that --embed names. Rules before the third ignore its settings."""
        folder = _folder_of(name)
        place = {"folder": str(folder)} if os.path.isdir(name) else {"revision": folder.name}
        settings = _settings_in(folder) if text_rules >= 3 else {}
        return Encoder(folder, {"name": name} | place | _PLAIN | settings, threads)

    @staticmethod
    def stored(result: Result) -> "Encoder":
        """Load the very model that a result was made with, or refuse another in its place."""
        if "sentence_model" not in result:
            return Encoder.named(result.options["embed"], text_rules=2)
        record = result["sentence_model"]
        is_there = os.path.isdir(record.get("folder", ""))
        place = record["folder"] if is_there else record["name"]
        if "folder" in record and not os.path.isdir(place):
            raise UserError(f"the model needs the embedding model in {record['folder']}")
        encoder = Encoder(_folder_of(place, record.get("revision")), record)
        now, then = encoder([_PROBE])[0], np.array(record["probe"])
        if now.shape != then.shape or np.linalg.norm(now - then) > 0.05 * np.linalg.norm(then):
            raise UserError(f"the weights in {place} are not those that the model was made with")
        return encoder

    def __call__(self, texts: list[str]) -> np.ndarray:
        """Give each text its vector, or zeros if it is blank."""
        tokens = [self._tokens(text) for text in texts]
        lengths = np.array([len(t) * bool(x.strip()) for t, x in zip(tokens, texts, strict=True)])
        vectors = np.zeros((len(texts), len(self._probe)), np.float32)
        for length in np.unique(lengths[lengths > 0]):  # Texts of one length need no padding.
            rows = np.flatnonzero(lengths == length)
            batches = min(len(rows), -(-len(rows) * length // _BATCH_TOKENS))
            for batch in np.array_split(rows, batches):
                vectors[batch] = self._run(np.stack([tokens[row] for row in batch]))
        return vectors

    def _tokens(self, text: str) -> np.ndarray:
        """Return the ids of a text's first tokens."""
        text = text.lower() if self.record["lower_case"] else text
        return np.array(self._tokenizer.encode(text).ids, np.int64)

    def _run(self, tokens: np.ndarray) -> np.ndarray:
        """Run the network on rows of token ids, and pool each row's vectors."""
        known = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
        known["position_ids"] = np.ones_like(tokens).cumsum(axis=1) - 1
        inputs = {i.name: known.get(i.name, 0 * tokens) for i in self._session.get_inputs()}
        [found] = self._session.run([self._output], inputs)
        if found.ndim == 2:
            return found
        return np.hstack([_POOLINGS[name](found) for name in self.record["pooling"]])


def embedded(job: Job, encoder: Encoder, documents: Documents, wanted: np.ndarray) -> np.ndarray:
    """Read the texts, share them evenly to be encoded, and fetch those of the `wanted` row ids."""
    if documents.has_counts or documents.result is not None:
        raise UserError("--embed needs the texts themselves, but the input holds only counts")
    texts: list[bytes] = []

    def keep(batch: list[bytes]) -> csr_array:
        texts.extend(text[: _BYTES_A_TOKEN * encoder.record["tokens"]] for text in batch)
        return csr_array((len(batch), 1), dtype=np.int32)

    ids = np.asarray(documents.count(keep)[1].order)
    shares = {rank: np.flatnonzero(ids % job.size == rank) for rank in range(job.size)}
    mine = job.exchange({rank: (ids[s], [texts[n] for n in s]) for rank, s in shares.items()})
    job.note("Embedding the texts.")
    vectors = encoder([t.decode(errors="ignore") for _, share in mine.values() for t in share])
    ids = np.concatenate([share for share, _ in mine.values()])
    return job.pull(wanted, Table.from_rows(ids, vectors)).rows


def _folder_of(name: str, revision: str | None = None) -> Path:
    """Find a model's folder, after downloading it to the user's cache if it is not local."""
    try:
        import onnxruntime  # noqa: F401
        import tokenizers  # noqa: F401
        from huggingface_hub import snapshot_download
    except ImportError:
        raise UserError("--embed needs an extra: pip install '.[embed]'") from None
    folder, problem = Path(name).absolute(), "it has no model.onnx"
    if revision or not (os.path.isdir(name) or os.path.isabs(name)):
        # Large networks keep their weights in a second file, such as model.onnx_data.
        wanted = ["*.json", *(f"{network}*" for network in _NETWORKS)]
        try:
            folder = Path(snapshot_download(name, revision=revision, allow_patterns=wanted))
        except Exception as error:  # Those of the hub, the network and the name's form.
            folder, problem = Path(os.devnull), str(error).partition("\n")[0]
    if any((folder / network).is_file() for network in _NETWORKS):
        return folder
    raise UserError(
        f"--embed: cannot get the model {name}: {problem}. Name a Hugging Face model with ONNX "
        f"weights, such as Xenova/all-MiniLM-L6-v2, or a folder with model.onnx and tokenizer.json."
    )


def _settings_in(folder: Path) -> dict[str, Any]:
    """Read how a model pools and how many tokens it takes, as Sentence Transformers does."""

    def read(name: str) -> Any:
        try:
            return json.loads((folder / name).read_bytes()) if (folder / name).is_file() else {}
        except ValueError as error:
            raise UserError(f"--embed: {folder / name} is not JSON: {error}") from None

    modules = {module["type"].rpartition(".")[2]: module["path"] for module in read("modules.json")}
    pooling = read(f"{modules.get('Pooling', '1_Pooling')}/config.json")
    chosen = {key.removesuffix("s").removesuffix("_token") for key, on in pooling.items() if on}
    modes = pooling.get("pooling_mode") or [m for m in _POOLINGS if f"pooling_mode_{m}" in chosen]
    modes = [modes] if isinstance(modes, str) else modes
    own = read("sentence_bert_config.json")
    limits = (
        read("tokenizer_config.json").get("model_max_length"),
        read("config.json").get("max_position_embeddings"),
    )
    # A tokenizer without a limit states a huge one.
    tokens = own.get("max_seq_length") or min((n for n in limits if n and n < 1e6), default=None)
    found = {
        "pooling": [mode.removesuffix("_tokens") for mode in modes],
        "tokens": tokens,
        "lower_case": own.get("do_lower_case"),
        "output": "Dense" in modules and "sentence_embedding",
    }
    return {name: value for name, value in found.items() if value}
