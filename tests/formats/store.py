"""Stores a release's fixtures. In tests/, with that release's Python: python -m formats.store 0.3.0

What the folder already holds is kept, so a new case can be added to an earlier release. A case
that the release has no plugin or flag for is left out, and so is one that it refuses.
"""

import json
import os
import shutil
import subprocess
import sys
import zlib
from contextlib import suppress
from pathlib import Path

from formats import inputs, surface
from formats.counter import counter

import harpist

# A result's name starts with its plugin's. It has an input, options, and the new rows to predict.
NEW, BOTH = ["-new.csv"], ["-new.csv", "-odd.csv"]
POINTS = {"id_column": "customer", "missing": ["-999"]}
MARKS = POINTS | {"categories": ["tier", "zip"]}
TOPICS = {"topics": 3, "iterations": 30}
FLIGHT = {"generations": 8, "dimensions": 6}
SHOP = {"rank": 4, "epochs": 4, "top": 3, "event_weights": ["view=1", "buy=5"]}
RESULTS = {
    "linear_mixed": ("mixed.csv", {}, BOTH),
    "linear_spellings": ("spellings.csv", {}, BOTH),
    "linear_marks": ("marks.csv", MARKS, BOTH),
    "linear_serials": ("serials.csv", {"target": "churn"}, NEW),
    "linear_hinge": ("serials.csv", {"target": "churn", "loss": "hinge", "id_column": "1"}, NEW),
    "linear_notes": ("notes.csv", {"target": "churn", "text_column": "note"}, BOTH),
    "linear_weights": ("weights.csv", {"target": "churn", "weight_column": "weight"}, NEW),
    "linear_softmax": ("plans.csv", {"target": "plan", "solver": "lbfgs"}, NEW),
    "linear_sgd": ("plans.csv", {"target": "plan", "epochs": 5}, NEW),
    "linear_targets": ("targets.csv", {"target": "y,y2", "solver": "exact"}, NEW),
    "linear_excluded": ("targets.csv", {"exclude": ["y2", "age"]}, NEW),
    "linear_headless": ("headless.csv", {"target": "4"}, NEW),
    "linear_commas": ("commas.csv", {}, ["-new.csv", "-new-as-points.csv"]),
    "linear_signs": ("signs.csv", {}, NEW),
    "linear_blank": ("blank.csv", {}, NEW),
    "linear_typed": ("typed.parquet", {"categories": ["zip"]}, ["-new.parquet", "-new.csv"]),
    "linear_from0": ("from0.svm", {}, ["-new.svm"]),
    "linear_from1": ("from1.svm", {}, ["-new.svm"]),
    "boost_mixed": ("mixed.csv", {"trees": 20}, NEW),
    "boost_plans": ("plans.csv", {"target": "plan", "trees": 10}, NEW),
    "boost_notes": ("notes.csv", {"target": "churn", "text_column": "note", "trees": 10}, BOTH),
    "boost_from1": ("from1.svm", {"trees": 10}, ["-new.svm"]),
    "forest_marks": ("marks.csv", MARKS | {"trees": 5}, BOTH),
    "forest_plans": ("plans.csv", {"target": "plan", "trees": 5}, NEW),
    "kmeans_dense": ("points.csv", POINTS | {"clusters": 4}, NEW),
    "kmeans_from0": ("from0.svm", {"clusters": 4}, ["-new.svm"]),
    "kmeans_typed": ("typed.parquet", {"clusters": 4, "exclude": ["zip"]}, ["-new.parquet"]),
    "kmeans_texts": ("english.csv", {"clusters": 3}, NEW),
    "pca_dense": ("points.csv", POINTS | {"components": 2, "scale": True}, NEW),
    "pca_from0": ("from0.svm", {"components": 3}, ["-new.svm"]),
    "pca_typed": ("typed.parquet", {"components": 2, "exclude": ["zip"]}, ["-new.parquet"]),
    "flock_texts": ("english.csv", FLIGHT | {"clusters": 3, "label_column": "subject"}, NEW),
    "flock_vectors": ("vectors.csv", {"generations": 8, "id_column": "customer"}, NEW),
    "lda_english": ("english.csv", TOPICS | {"keep_columns": ["subject"]}, NEW),
    "flock_groups": ("english.csv", FLIGHT | {"by": "subject"}, NEW),
    "lda_groups": ("english.csv", TOPICS | {"by": "subject"}, NEW),
    "lda_german": ("german.csv", TOPICS, NEW),
    "lda_stems": ("german.csv", TOPICS | {"stem": "german"}, NEW),
    "mf_films": ("ratings.csv", {"rank": 4, "epochs": 5}, NEW),
    "als_films": ("ratings.csv", {"rank": 4, "epochs": 3}, NEW),
    "als_shop": ("orders.csv", SHOP, NEW),
    "als_updated": ("orders-new.csv", {"update": "als_shop"}, []),
    "corpus_english": ("english.csv", {}, []),
    "covariance_points": ("points.csv", {"missing": ["-999"]}, []),
    "moments_points": ("points.csv", {"missing": ["-999"]}, []),
    "moments_groups": ("points.csv", {"by": ["colour"], "quantiles": [0.5]}, []),
}
# What else is asked of those results: the plugin, its inputs and its options.
QUESTIONS = [
    ("linear-predict", ["linear_softmax", "inputs/plans-new.csv"], {"all_probabilities": True}),
    ("linear-predict", ["linear_sgd", "inputs/plans-new.csv"], {"all_probabilities": True}),
    ("lda-infer", ["lda_english", "inputs/english-new.csv"], {}),
    ("mf-predict", ["mf_films", "inputs/ratings-new.csv"], {}),
    ("mf-recommend", ["mf_films"], {"top": 3}),
    ("mf-recommend", ["als_films"], {"top": 3}),
    ("mf-similar", ["mf_films"], {"top": 3}),
    ("mf-similar", ["als_films"], {"top": 3}),
    ("mf-recommend", ["als_shop"], {"top": 3, "users": ["1", "2", "999"]}),
    ("mf-recommend", ["als_updated"], {"top": 3}),
    ("mf-similar", ["als_shop"], {"top": 3}),
    ("flock-cut", ["flock_texts"], {"clusters": 2}),
    ("flock-cut", ["flock_groups"], {"clusters": 2}),
    ("similar", ["lda_groups", "inputs/english-new.csv"], {"top": 3}),
    ("similar", ["flock_groups", "inputs/english-new.csv"], {"top": 3}),
    ("similar", ["flock_vectors", "inputs/vectors-new.csv"], {"top": 3}),
]
# Runs on two workers that are killed after their second step, each beside one that finished.
STOPPED = {
    "lda_tags": ("english.csv", {"topics": 3, "iterations": 20}),
    "lda_german": ("german.csv", {"topics": 3, "iterations": 20}),
    "flock_tags": ("english.csv", {"generations": 4, "dimensions": 6}),
    "mf_sgd": ("ratings.csv", {"rank": 4, "epochs": 4}),
    "mf_gibbs": ("ratings.csv", {"rank": 4, "epochs": 8, "solver": "gibbs"}),
    "als_films": ("ratings.csv", {"rank": 4, "epochs": 4}),
    "als_shop": ("orders.csv", SHOP),
    "linear_sgd": ("mixed.csv", {"epochs": 4}),
    "linear_lbfgs": ("plans.csv", {"target": "plan", "solver": "lbfgs"}),
    "boost_mixed": ("mixed.csv", {"trees": 4}),
    "kmeans_dense": ("points.csv", POINTS | {"clusters": 9, "starts": 1, "iterations": 20}),
    "kmeans_starts": ("from0.svm", {"clusters": 4, "starts": 2, "iterations": 20}),
}


def replace_in_manifests(folder, replacements):
    """Replace texts in all manifests below a folder, and give each its checksum anew."""
    for path in [*folder.rglob("result.json"), *folder.rglob("checkpoint.json")]:
        text = before = path.read_text()
        for old, new in replacements.items():
            text = text.replace(old, new)
        if text != before:
            manifest = json.loads(text)
            if manifest.pop("crc32", None) is not None:
                manifest["crc32"] = zlib.crc32(json.dumps(manifest).encode())
            path.write_text(json.dumps(manifest))


class Release:
    """The installed Harpist, storing its fixtures in the current folder."""

    def __init__(self):
        if not Path("surface.json").exists():
            reference = Path(harpist.__file__).parent.parent / "docs/api.md"
            _write_by_line("surface.json", surface.of_release(reference.read_text()))
        self.surface = json.loads(Path("surface.json").read_text())

    def has(self, plugin, options):
        """Whether the release has the plugin, and a flag for each of the options."""
        flags = self.surface.get(f"harpist {plugin}")
        return flags and all(_flag(name) in flags for name in options)

    def train(self, name, data, options):
        """Store a result."""
        plugin = name.split("_")[0]
        if self.has(plugin, options) and not Path(name).exists():
            own = {"output": name, "keep_state": False, "in_process": True, "quiet": True}
            try:
                harpist.run(plugin, f"inputs/{data}", **options, **own)
            except harpist.UserError as error:
                print(f"Refused {name}: {error}")

    def predict(self, name, rows, options):
        """Store what `harpist predict` writes for new rows."""
        paths, kind = [name, f"inputs/{rows}"], name.split("_")[0]
        if self.has("predict", {}):
            self.ask("predict", paths, {})
        else:  # 0.1.0 had a command for each model, which had to be told these flags again.
            again = {key: options[key] for key in ("id_column", "missing") if key in options}
            self.ask("lda-infer" if kind == "lda" else f"{kind}-predict", paths, again)

    def ask(self, plugin, paths, options):
        """Store what a command writes for a stored result."""
        output = "answers/" + "+".join([plugin, *(Path(path).name for path in paths)])
        if self.has(plugin, options) and Path(paths[0]).exists() and not Path(output).exists():
            _command(plugin, paths, options, output, "-n1")
            if Path(output).exists():
                _record("answers.json", output, [plugin, paths, options])

    def stop(self, name, data, options):
        """Store a checkpoint, and the result of the same run when nothing stopped it."""
        plugin, paths, output = name.split("_")[0], [f"inputs/{data}"], f"stopped/{name}"
        if self.has(plugin, options) and not Path(f"{output}-finished").exists():
            _command(plugin, paths, options, f"{output}-finished", "-n2")
            _command(plugin, paths, options, output, "-n2", "--checkpoint-every=1", fault="kill")
            shutil.rmtree(f"{output}.checkpoints/loop-1-step-1")
            _record("stopped.json", output, [plugin, paths, options])


def _flag(option):
    return "--" + option.replace("_", "-")


def _command(plugin, paths, options, output, *more, fault=""):
    """Run `harpist PLUGIN`, and print why if it refuses."""
    words = [sys.executable, "-m", "harpist", plugin, *paths, "-q", "-o", output, *more]
    for name, value in options.items():
        text = ",".join(map(str, value)) if isinstance(value, list) else value
        words.append(_flag(name) if value is True else f"{_flag(name)}={text}")
    environment = os.environ | {"HARPIST_FAULT": fault}
    done = subprocess.run(words, env=environment, capture_output=True, text=True)
    if done.returncode == 2:
        print(f"Refused {output}: {done.stderr}")
    else:
        assert bool(done.returncode) == bool(fault), (output, done.stderr)


def _record(index, output, job):
    """Add a job to the list from which the tests repeat it."""
    jobs = json.loads(Path(index).read_text()) if Path(index).exists() else {}
    _write_by_line(index, jobs | {output: job})


def _write_by_line(path, items):
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in items.items()]
    Path(path).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _add_inputs():
    """Write the inputs that the cases name and the folder lacks. Their times are all zero."""
    inputs.write_all(Path("made"))
    Path("inputs").mkdir(exist_ok=True)
    for data, _, endings in RESULTS.values():
        for name in [data, *(Path(data).stem + ending for ending in endings)]:
            if not Path("inputs", name).exists():
                shutil.copy(Path("made", name), "inputs")
            os.utime(Path("inputs", name), (0, 0))
    shutil.rmtree("made")


def main(version):
    folder = Path(__file__).resolve().parent / version
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    _add_inputs()
    release = Release()
    for name, (data, options, endings) in RESULTS.items():
        release.train(name, data, options)
        for ending in endings:
            release.predict(name, Path(data).stem + ending, options)
    for question in QUESTIONS:
        release.ask(*question)
    for name, (data, options) in STOPPED.items():
        release.stop(name, data, options)
    if not Path("counter.checkpoints").exists():
        os.environ["HARPIST_FAULT"] = "kill"
        with suppress(harpist.JobError):
            harpist.run(counter, output="counter", checkpoint_every=1, workers=2, quiet=True)
    host = json.dumps(os.uname().nodename)
    replace_in_manifests(folder, {str(folder): "FOLDER", f'"host": {host}': '"host": "host"'})


if __name__ == "__main__":
    main(sys.argv[1])
