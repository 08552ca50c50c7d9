"""What the guard restores, what it does to honest text, and what it costs.

    python -m benchmarks.guard DATA [PART]... [--show N]

DATA has a folder for each data set, with test.jsonl, and `languages/` and `wild/`. Times stand beside those
of the guard of version 1, in the same run. It exits with 1 if a case in guard_cases.jsonl or
guard_faults.jsonl fails.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path

from benchmarks.guard_texts import HATECHECK, hatecheck, is_dev, rows, russian
from plugat import Plugin
from plugat.guard import REPAIRS, Guard, Repaired
from tests.promises.record import STORED
from tests.promises.released import run_released

PARTS = ("honest", "languages", "wild", "hostile", "stored", "cases")
HOSTILE_CHARS = (1000, 100_000)  # a segment, and the service's limit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--show", type=int, default=0, help="repairs to print for each data set")
    arguments = parser.parse_args()
    data, parts = arguments.data, arguments.parts or PARTS

    start = time.process_time()
    blob = Guard.build().to_bytes()
    print(f"Built in {time.process_time() - start:.1f} s, {len(blob):,} bytes.")
    loading(blob)
    guard, old = Guard.from_bytes(blob), Plugin.load(STORED / "format-1/plugin.safetensors").guard
    if "honest" in parts:
        print("\nClean texts touched, and median processor time for a text")
        for path in sorted(data.glob("*/test.jsonl")):
            honest(
                Guard.build(languages=["de"]) if "germ" in path.parent.name else guard,
                old,
                path,
                show=arguments.show,
            )
    if "languages" in parts:
        print("\nDisguised rows restored exactly (all; the test half), and honest rows touched")
        languages(data)
    if "wild" in parts:
        print("\nWords that other people changed, and the share of them restored")
        for path in sorted(data.glob("wild/*.jsonl")):
            wild(guard, old, path)
    if "hostile" in parts:
        print(f"\nProcessor time for {HOSTILE_CHARS[0]:,} and {HOSTILE_CHARS[1]:,} hostile characters")
        hostile(guard, old)
    if "stored" in parts:
        stored(old, data)
    if "cases" in parts:
        passed = [cases(guard, data / f"guard_{name}.jsonl") for name in ("cases", "faults")]
        sys.exit(not all(passed))


def loading(blob: bytes) -> None:
    """In another process, since this one already holds the tables."""
    script = """
import sys, time
from plugat.guard import Guard
blob, start = sys.stdin.buffer.read(), time.process_time()
guard = Guard.from_bytes(blob)
loaded = time.process_time()
guard.repair("a wnoderful film")
print(f"First load {loaded - start:.3f} s, first typo {time.process_time() - loaded:.3f} s.")
"""
    subprocess.run([sys.executable, "-c", script], input=blob, check=True)


def edits(before: str, after: str) -> Iterator[tuple[str, str]]:
    old, new = before.split(), after.split()
    for kind, a, b, c, d in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind != "equal":
            yield " ".join(old[a:b]), " ".join(new[c:d])


def timed(guard: Guard, text: str) -> tuple[Repaired, float]:
    start = time.thread_time()
    return guard.repair(text), time.thread_time() - start


def honest(guard: Guard, old: Guard, path: Path, *, show: int) -> None:
    texts = [" ".join(filter(None, (row["text"], row.get("text_pair")))) for row in rows(path)]
    # The two take turns, so that both meet the same machine.
    runs = [(*timed(guard, text), *timed(old, text)) for text in texts]
    results, seconds, old_results, old_seconds = zip(*runs, strict=True)
    counts = Counter(kind for result in results for kind in result.repairs)
    changes = [
        edit for text, r in zip(texts, results, strict=True) if r.repairs for edit in edits(text, r.text)
    ]
    touched = sum(bool(result.repairs) for result in results)
    words = sum(len(text.split()) for text in texts)
    print(
        f"{path.parent.name:10} {len(texts):5} texts  any {touched / len(texts):5.1%}",
        f" words {len(changes) / words:.2%}",
        f" {statistics.median(seconds) * 1e6:4.0f} µs  unread "
        f"{sum(bool(result.unread) for result in results)}",
        f" (version 1: {sum(bool(r.repairs) for r in old_results) / len(texts):.1%},",
        f"{statistics.median(old_seconds) * 1e6:.0f} µs) ",
        ", ".join(f"{kind} {counts[kind] / len(texts):.1%}" for kind in REPAIRS if counts[kind]),
    )
    for before, after in changes[:show]:
        print(f"    {before!a} → {after!a}")


def languages(data: Path) -> None:
    for language in (*HATECHECK, "ru"):
        guard = Guard.build(languages=[language])
        disguised, correct = russian(data) if language == "ru" else hatecheck(data, language)
        restored = [guard.repair(row["text"]).text == row["original"] for row in disguised]
        unseen = [ok for ok, row in zip(restored, disguised, strict=True) if not is_dev(row)]
        touched = sum(bool(guard.repair(row["text"]).repairs) for row in correct)
        print(
            f"{language}  {sum(restored):3} of {len(restored):3}, {statistics.fmean(restored):.1%}; "
            f"{statistics.fmean(unseen):.1%}",
            f" touched {touched} of {len(correct)}, {touched / len(correct):.1%}  "
            f"{len(guard.to_bytes()) / 1e6:.1f} MB",
        )


def wild(guard: Guard, old: Guard, path: Path) -> None:
    if not any(name in path.stem for name in ("bug", "noisy")):  # the others swap whole words
        return
    missing, restored = 0, Counter()
    for row in rows(path):
        original, text = Counter(row["original"].lower().split()), row["text"]
        lost = original - Counter(text.lower().split())
        missing += lost.total()
        for each in (guard, old):
            still_lost = original - Counter(each.repair(text).text.lower().split())
            restored[each.version] += (lost - still_lost).total()
    print(
        f"{path.stem:24} {missing:5} words  {restored[2] / missing:.0%} (version 1: "
        f"{restored[1] / missing:.0%})"
    )


def hostile(guard: Guard, old: Guard) -> None:
    rng = random.Random(0)
    alphabets = {
        "random letters": ("abcdefghijklmnopqrstuvwxyz", 7),
        "spaced letters": ("aeinrstlod", 1),
        "leetspeak": ("aeinrst013457@$!|*", 7),
        "punctuation": ("aeinrst.-_*(/", 999),
        "rare letters": ("aeinrstɵɐǝʋᴨϙѳ", 8),
    }
    for name, (alphabet, length) in alphabets.items():
        cells = []
        for chars, tries in zip(HOSTILE_CHARS, (9, 1), strict=True):
            texts = [
                " ".join("".join(rng.choices(alphabet, k=length)) for _ in range(chars // (length + 1)))
                for _ in range(tries)
            ]
            new, before = (
                1e3 * statistics.median(timed(each, text)[1] for text in texts) for each in (guard, old)
            )
            cells.append(f"{new:6.0f} ms (version 1: {before:4.0f})")
        print(f"{name:24}", *cells)


def stored(old: Guard, data: Path) -> None:
    """A stored guard's answers today, against those of the code that stored it."""
    files = [
        *data.glob("*/test.jsonl"),
        *data.glob("languages/*.jsonl"),
        *data.glob("wild/*.jsonl"),
        *data.glob("guard_*.jsonl"),
    ]
    texts = [row["text"] for path in sorted(files) for row in rows(path) if "text" in row]
    script = """
import json, sys
from plugat.guard import Guard
guard = Guard.from_bytes(open("guard", "rb").read())
print(json.dumps([guard.repair(text).text for text in json.load(sys.stdin)]))
"""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "guard").write_bytes(old.to_bytes())
        released = json.loads(run_released(script, json.dumps(texts), Path(folder)))
    changed = [
        (before, now)
        for text, before in zip(texts, released, strict=True)
        if (now := old.repair(text).text) != before
    ]
    print(
        f"\nA stored guard answers {len(changed)} of {len(texts):,} texts differently than when it was "
        "released."
    )
    for before, now in changed:
        at = next((i for i, (a, b) in enumerate(zip(before, now, strict=False)) if a != b), 0)
        print(f"    {before[max(0, at - 12) : at + 12]!a} → {now[max(0, at - 12) : at + 12]!a}")


def cases(guard: Guard, path: Path) -> bool:
    if not path.exists():
        return True
    listed, failed = rows(path), 0
    for case in listed:
        expected = case["text"] if case["expect"] == "unchanged" else case["expect"]
        if (found := guard.repair(case["text"]).text).casefold().split() != expected.casefold().split():
            failed += 1
            print(f"{case['kind']}: expected {expected!a}, got {found!a}")
    print(f"\n{len(listed) - failed} of {len(listed)} cases pass.")
    return not failed


if __name__ == "__main__":
    main()
