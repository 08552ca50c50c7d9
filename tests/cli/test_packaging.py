import json
import os
import subprocess
import sys
from pathlib import Path

from tests.tiny import filter_plugin

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    return subprocess.run(
        [sys.executable, *map(str, command)], check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


def test_the_wheel_trains_and_predicts_outside_the_checkout(model_dir, reviews, tmp_path):
    run(
        "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--no-index", "--wheel-dir", tmp_path, ROOT
    )
    run(
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--target",
        tmp_path / "site",
        *tmp_path.glob("*.whl"),
    )
    # Without site's .pth files, an editable install cannot stand in for what the wheel lacks.
    libraries = [entry for entry in sys.path if entry.endswith("-packages")]
    outside = {
        "cwd": tmp_path,
        "env": os.environ | {"PYTHONPATH": os.pathsep.join([f"{tmp_path}/site", *libraries])},
    }
    plugat = ["-S", tmp_path / "site/bin/plugat"]

    run(
        *plugat,
        "train",
        "--model",
        model_dir,
        "--data",
        reviews,
        "--out",
        "p",
        "--epochs",
        0.2,
        "--attack-samples",
        2,
        **outside,
    )
    answer = json.loads(
        run(*plugat, "predict", "--model", model_dir, "--plugin", "p", "the film was aw\u200bful", **outside)
    )

    assert (answer["label"], answer["repairs"]) == ("NEGATIVE", ["invisible"])


def test_output_survives_an_encoding_that_lacks_its_characters():
    text = run("-m", "plugat_cli", "train", "--help-all", env=os.environ | {"PYTHONIOENCODING": "koi8-r"})

    assert "\\u03b5, the norm" in text


def test_help_imports_nothing_heavy():
    loaded = run("-c", "import sys, plugat_cli.main; print(*sys.modules)").split()

    assert not {"torch", "numpy", "transformers", "fastapi", "pydantic", "redis"} & set(loaded)


def test_a_plugin_with_no_part_that_needs_torch_is_inspected_without_it(model, tmp_path):
    filter_plugin(model).save(path := tmp_path / "plugin")
    code = "import sys; sys.modules['torch'] = None; from plugat_cli.main import main; main()"

    assert json.loads(run("-c", code, "inspect", path))["parts"] == ["guard", "review", "spans"]


def test_training_with_no_guard_needs_no_service_stack_and_no_dictionary(model_dir, reviews):
    absent = "fastapi pydantic redis rq pyarrow openpyxl wordfreq symspellpy textattack"
    code = f"""
import sys
sys.modules.update(dict.fromkeys({absent!r}.split()))
import plugat, plugat_trainer
recipe = plugat_trainer.Recipe(epochs=0.1, repairs=(), attack_samples=2)
model = plugat.Classifier.load({str(model_dir)!r})
print(*plugat_trainer.train(model, {str(reviews)!r}, recipe=recipe).parts)
"""

    assert run("-c", code) == "module\n"
