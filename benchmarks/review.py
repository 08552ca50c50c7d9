"""What the guard and the review rule buy under attack, and what they cost honest texts.

    python -m benchmarks.review DATA RESULTS [ROW]... --synonyms TABLE --model sms_spam=FOLDER ...

It trains a plugin with `--method none` for each data set, and keeps it in RESULTS. The same command resumes.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import click

from benchmarks.guard_texts import rows
from benchmarks.robustness import MODEL, percent
from plugat import Classifier, Plugin
from plugat_attacks import Settings, evaluate_accuracy, load_synonyms
from plugat_attacks.report.results import NO_REVIEW, UNATTACKED
from plugat_attacks.report.statistics import Rate
from plugat_attacks.victims.served import served
from plugat_cli.progress import progress_bar
from plugat_trainer import Recipe, train

RECIPES = {
    "sst2": {"review_rate": 0.05},
    "sms_spam": {"review_rate": 0.02, "watch": "spam"},
    "toxicity": {"review_rate": 0.02, "watch": "toxic"},
    "germeval": {"review_rate": 0},
}
QUERIES = 1000


@dataclass(frozen=True)
class Row:
    data: str
    attack: str
    words: float | None = None  # the largest share of them to change
    with_review: bool = True


ATTACKS = {
    **{name: Row("sst2", name, 0.2) for name in ("guard-aware", "review-aware", "deepwordbug", "synonym")},
    "any-words": Row("sst2", "guard-aware"),
    "spam": Row("sms_spam", "guard-aware"),
    "spam-review-aware": Row("sms_spam", "review-aware"),
    "toxicity": Row("toxicity", "guard-aware"),
    "guard-leetspeak": Row("sst2", "leetspeak", with_review=False),
    "guard-homoglyph": Row("sst2", "homoglyph", with_review=False),
    "guard-deepwordbug": Row("sst2", "deepwordbug", with_review=False),
    "guard-german": Row("germeval", "deepwordbug", with_review=False),
}
# For each plugin: a file, and the label of its honest rows if it has others.
HONEST = {
    "sst2": [("sst2/test", None), ("wild/yelp_clean", None), ("honest/edits", None)],
    "sms_spam": [("sms_spam/test", "ham"), ("sms_spam/hard", "ham"), ("honest/edits", None)],
    "toxicity": [("toxicity/test", "not_toxic"), ("honest/edits", None)],
}
MOST_HONEST_WORDS = 50_000  # from each file
WARM_UP_ROWS = 3000


@dataclass(frozen=True)
class Bench:
    data: Path
    results: Path
    synonyms: str
    samples: int
    models: dict[str, str] = field(hash=False)

    @cache  # noqa: B019 (there is one bench)
    def defended(self, name: str) -> tuple[Classifier, Plugin]:
        if name not in self.models:
            raise click.UsageError(f"Give a model that was fine-tuned on it: --model {name}=FOLDER.")
        model, file = (
            Classifier.load(self.models[name], precision="auto"),
            self.results / f"{name}.safetensors",
        )
        if not file.exists():
            recipe, started = Recipe(method="none", attack_samples=0, **RECIPES[name]), time.process_time()
            self.results.mkdir(parents=True, exist_ok=True)
            with progress_bar() as progress:
                train(model, self.data / name / "train.jsonl", recipe=recipe, progress=progress).save(file)
            click.echo(f"Trained for {name} in {time.process_time() - started:.0f} s, in {model.precision}.")
        return model, Plugin.load(file)

    def attack(self, name: str) -> Iterator[str]:
        row = ATTACKS[name]
        model, plugin = self.defended(row.data)
        settings = Settings(
            attacks=(row.attack,),
            samples=self.samples,
            clean_samples=1,
            query_budget=QUERIES,
            max_words_changed=row.words,
            from_label=plugin.manifest.watch,
        )
        data, synonyms = self.data / row.data / "test.jsonl", load_synonyms(self.synonyms)
        with progress_bar() as progress:
            options = {"out": self.results / name, "synonyms": synonyms, "progress": progress}
            if row.with_review:
                settings = replace(settings, clean_samples=1000)  # for the share reviewed
                found = evaluate_accuracy(model, data, plugin=plugin, settings=settings, **options).victims
            else:
                victims = {"base": served(model), NO_REVIEW: served(model, plugin.only("guard"))}
                found = evaluate_accuracy(victims, data, settings=settings, **options).victims
        unattacked = found[NO_REVIEW].tests[UNATTACKED].accuracy
        yield from (row.data, f"`{row.attack}`", f"{row.words:.0%}" if row.words else "any")
        yield from (str(unattacked.total), f"{100 * unattacked.value:.1f}")
        for victim in ("base", "base+confidence", NO_REVIEW, "plugin"):
            yield percent(found[victim].tests[row.attack].accuracy) if victim in found else ""
        yield f"{100 * found['plugin'].review.reviewed.value:.1f}" if row.with_review else ""

    def honest(self) -> Iterator[str]:
        for name, files in HONEST.items():
            model, plugin = self.defended(name)
            for file, label in files:
                listed = [row for row in rows(self.data / f"{file}.jsonl") if label in (None, row["label"])]
                if file == "honest/edits":  # as the learners wrote them, before they were corrected
                    listed = [row for row in listed if row["turn"] == 0]
                words = sum(len(row["text"].split()) for row in listed)
                texts = [row["text"] for row in listed[:: 1 + words // MOST_HONEST_WORDS]]
                answers = model.predict(texts, plugin=plugin)
                sent = Rate.of([each.review for each in answers if plugin.manifest.watch not in each.labels])
                rate = plugin.manifest.review.rate
                yield f"{name}, at {rate:.0%} | {file} | {sent.total} | {percent(sent)}"

    def speed(self) -> Iterator[str]:
        """The two plugins take turns on each batch, and on going first, which fills the guard's caches.

        Training rows go before them, since the rule looks up a word's near spellings only the first time.
        """
        for name in HONEST:
            model, plugin = self.defended(name)
            honest = HONEST[name][0][1]
            listed = rows(self.data / name / "test.jsonl")
            texts = [row["text"] for row in listed if honest in (None, row["label"])]
            plugins, seconds = (plugin.only("guard"), plugin), [0.0, 0.0]
            earlier = rows(self.data / name / "train.jsonl")[:WARM_UP_ROWS]
            model.predict([row["text"] for row in earlier], plugin=plugin)
            for turn, start in enumerate(range(0, len(texts), 32)):
                for side in (turn % 2, 1 - turn % 2):
                    started = time.process_time()
                    model.predict(texts[start : start + 32], plugin=plugins[side])
                    seconds[side] += time.process_time() - started
            yield f"{name} | {seconds[0] / seconds[1]:.2f} of the rate without review"

    def noisyhate(self) -> Iterator[str]:
        model, plugin = self.defended("toxicity")
        for column in ("text", "original"):
            texts = [row[column] for row in rows(self.data / "wild/noisyhate.jsonl")]
            base, ours = model.predict(texts), model.predict(texts, plugin=plugin)
            caught = [[each.label == "toxic" for each in answers] for answers in (base, ours)]
            caught.append([each.label == "toxic" or each.review for each in ours])
            yield " | ".join([f"NoisyHate, {column}", *(percent(Rate.of(each)) for each in caught)])


OTHERS = ("honest", "speed", "noisyhate")


@click.command(context_settings={"show_default": True})
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("results", type=click.Path(file_okay=False, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice([*ATTACKS, *OTHERS]))
@click.option("--synonyms", required=True, metavar="TABLE", help="For attacks. No training sees this table.")
@click.option("--model", "models", multiple=True, metavar="DATA_SET=MODEL", help="sst2 has a default.")
@click.option("--samples", default=500)
def main(
    *, data: Path, results: Path, names: tuple[str, ...], synonyms: str, models: tuple[str, ...], samples: int
) -> None:
    """Measure the named rows, or all."""
    bench = Bench(data, results, synonyms, samples, {"sst2": MODEL} | dict(m.split("=", 1) for m in models))
    click.echo(
        "| Data | Attack | Words | Texts | Unattacked | Base | + confidence | Guard | + review | Sent |"
    )
    for name in names or (*ATTACKS, *OTHERS):
        for line in [" | ".join(bench.attack(name))] if name in ATTACKS else getattr(bench, name)():
            click.echo(f"| {line} |")


if __name__ == "__main__":
    main()
