"""How far reduced precision moves the answers: from float32's, and with a text's batch."""

from collections.abc import Collection, Iterator

import numpy as np

from benchmarks.speed.bench import FILES, Bench, Row, has_bfloat16

ROWS = ("precision",)


def measure(bench: Bench, wanted: Collection[str]) -> Iterator[tuple[str, Row]]:
    short = bench.rows("sst2/dev.jsonl") + bench.rows(FILES["short"])
    short, long = short[: bench.size(len(short), 16)], bench.rows(FILES["long"])[: bench.size(50, 1)]
    texts, exact = [row["text"] for row in short + long], bench.model("float32")
    truth = np.array([exact.task.index(row["label"]) for row in short + long])
    reference = exact.logits(texts, truncate=True).argmax(axis=1)

    auto = bench.model("auto")
    reduced = [auto.precision, *["bfloat16"] * has_bfloat16()]
    for precision in (name for name in dict.fromkeys(reduced) if name != "float32"):
        model = auto if precision == auto.precision else bench.model(precision)
        labels = model.logits(texts, truncate=True).argmax(axis=1)
        detail = f"{(labels != reference).sum()} differ, of {len(short):,} short and {len(long)} long texts"
        same = 100 * float(np.mean(labels == reference))
        yield "precision", Row(f"{precision}: labels that agree with float32", same, "%", detail)

        ours, theirs = (100 * float(np.mean(each == truth)) for each in (labels, reference))
        title, detail = f"{precision}: accuracy's distance from float32's", f"{ours:.2f}% and {theirs:.2f}%"
        yield "precision", Row(title, abs(ours - theirs), " points", detail)

        some = texts[: bench.size(96, 4)] + texts[-bench.size(4, 1) :]
        plugins = [bench.plugin if row % 2 else None for row in range(len(some))]
        together = model.logits(some, plugin=plugins)
        alone = np.concatenate([model.logits([t], plugin=p) for t, p in zip(some, plugins, strict=True)])
        moved = float(np.abs(model.task.scores(together) - model.task.scores(alone)).max())
        detail = f"{len(some)} texts, half with the plugin; logits: {np.abs(together - alone).max():.0e}"
        yield (
            "precision",
            Row(f"{precision}: a score's largest move with its batch", moved, "", detail),
        )
