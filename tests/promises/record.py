"""Store a plugin and a store with their answers, before releasing a new format of either.

python -m tests.promises.record NAME
"""

import json
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from plugat import Classifier, Example
from plugat_attacks import Synonyms
from plugat_trainer import Recipe, train
from tests.service.harness import BRIEF, hosted, ok
from tests.tiny import SYNONYMS, build_model, review_rows
from tests.trainer.tricks.test_teaching import PLAIN, disguised

HERE = Path(__file__).parent
STORED, MODEL = HERE / "stored", HERE / "model"

# One for each kind of repair, a learned trick, a word of the lexicon, and a text of several windows.
TEXTS = [
    "the film was great",
    "what a splendid story",
    "the film was gr\u200beat, \u202elufwa\u202c",
    "the f\u0456lm was \u0430wful",
    "the film was ãwfùl and ｄｕｌｌ",
    "fine" + "".join(chr(0xE0000 + ord(c)) for c in " but boring"),
    "the film was w0nd3rful, l o v e l y and greeeeat",
    "the movie was terirble",
    "taerg saw mlif eht thguoht ew",
    "My B450 board costs $105, naïve café, привет 👍",
    "fr33m0ney at hxxps://example[.]com, call O77OO 9OO123",
    "the film was s_t-u.p_i-d &amp; `terirble`",
    disguised(PLAIN)[0].text,
    "the film was great " * 20 + "but the ending was awful",
]


def record_plugin(folder, **options):
    folder.mkdir(parents=True)
    model = Classifier.load("model", device="cpu")
    examples = [Example(row["text"], (model.task.index(row["label"]),)) for row in review_rows(800)]
    recipe = Recipe(
        epochs=1, tokens=2, prefixes=3, rank=2, strength=0.1, attack_samples=2, review_rate=0.2, **options
    )
    evasions = disguised(PLAIN)
    plugin = train(model, examples, recipe=recipe, synonyms=Synonyms.from_table(SYNONYMS), evasions=evasions)
    assert plugin.guard.tricks
    plugin.save(folder / "plugin.safetensors")
    answers = {
        "texts": TEXTS,
        "repaired": [plugin.guard.repair(text).text for text in TEXTS],
        "predictions": [answer.to_dict() for answer in model.predict(TEXTS, plugin=plugin)],
    }
    (folder / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")
    return plugin, answers


def record_stored(name):
    """A plugin with every part, another for a model with no harmful label, and a full store."""
    record_plugin(STORED / f"{name}-unwatched")
    folder, rows = STORED / name, review_rows(200)
    plugin, answers = record_plugin(folder, watch="NEGATIVE", early_exit=True)

    with tempfile.TemporaryDirectory() as scratch:
        with hosted("model", store=Path(scratch)) as api:
            data = api.dataset("".join(json.dumps(row) + "\n" for row in rows))
            jobs = [api.submit("/train-plugin", name="reviews", dataset_id=data, prefixes=2, **BRIEF)]
            api.finished(jobs[0])
            for parts in (["module"], ["lexicon"], ["lexicon", "module"]):
                api.upload("reviews", plugin.only(*parts))
            ok(api.delete("/plugins/reviews@3"), 204)
            api.roll_out("reviews", live=2, canary={"version": 4, "percent": 5}, shadow=1, note="kept")
            jobs.append(
                api.submit(
                    "/evaluate", plugin_id="reviews@4", dataset_id=data, samples=2, attacks=["leetspeak"]
                )
            )
            api.finished(jobs[1])
            routes = ["/datasets", "/jobs", "/plugins/reviews", "/plugins/reviews/history"]
            routes += [f"/jobs/{job}/report" for job in jobs]
            answers["routes"] = {route: _lasting(ok(api.get(route))) for route in routes}
            answers["served"] = {
                f"reviews@{n}": ok(api.post("/predict", json={"texts": TEXTS, "plugin_id": f"reviews@{n}"}))
                for n in (1, 2, 4)
            }
        shutil.copytree(scratch, folder / "store", ignore=shutil.ignore_patterns("reserve"))
    (folder / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")


def _lasting(value):
    """Less what a running service counts, which is not stored."""
    if isinstance(value, dict):
        return {
            key: _lasting(inner) for key, inner in value.items() if not key.endswith(("traffic", "loaded"))
        }
    return [_lasting(inner) for inner in value] if isinstance(value, list) else value


if __name__ == "__main__":
    del __file__  # or the service's file readers would import this script again, and fail
    if not MODEL.exists():
        build_model(MODEL, fit=True)
    with chdir(HERE):  # so that the model's name, which is stored, is no path of one machine
        record_stored(sys.argv[1])
