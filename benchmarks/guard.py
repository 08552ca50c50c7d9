"""What the guard restores, what it does to honest text, and what it costs.

    python -m benchmarks.guard DATA [PART]... [--show N]

DATA has a folder for each data set, with test.jsonl, and `languages/` and `wild/`. It exits with 1 if a case
in guard_cases.jsonl or guard_faults.jsonl fails.
"""

import argparse
import random
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path

from benchmarks.guard_texts import HATECHECK, hatecheck, is_dev, rows, russian
from plugat.guard import REPAIRS, Guard, Repaired

PARTS = ("honest", "languages", "wild", "hostile", "cases")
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
    guard = Guard.from_bytes(blob)
    if "honest" in parts:
        print("\nClean texts touched, and the median and mean processor time for a text")
        traffic = [*data.glob("*/traffic.jsonl"), *data.glob("*/documents.jsonl")]
        for path in [*sorted(traffic), *sorted(data.glob("*/test.jsonl"))]:
            own = Guard.build(languages=["de"]) if "germ" in path.parent.name else guard
            honest(own, path, show=arguments.show)
    if "languages" in parts:
        print("\nDisguised rows restored exactly (all; the test half), and honest rows touched")
        languages(data)
    if "wild" in parts:
        print("\nWords that other people changed, and the share of them restored")
        for path in sorted(data.glob("wild/*.jsonl")):
            wild(guard, path)
    if "hostile" in parts:
        print(f"\nProcessor time for {HOSTILE_CHARS[0]:,} and {HOSTILE_CHARS[1]:,} hostile characters")
        hostile(guard)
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


def honest(guard: Guard, path: Path, *, show: int) -> None:
    texts = [" ".join(filter(None, (row["text"], row.get("text_pair")))) for row in rows(path)]
    results, seconds = zip(*(timed(guard, text) for text in texts), strict=True)
    counts = Counter(kind for result in results for kind in result.repairs)
    changes = [
        edit for text, r in zip(texts, results, strict=True) if r.repairs for edit in edits(text, r.text)
    ]
    touched = sum(bool(result.repairs) for result in results)
    words = sum(len(text.split()) for text in texts)
    print(
        f"{path.parent.name:10} {path.stem:9} {len(texts):5} texts  any {touched / len(texts):5.1%}",
        f" words {len(changes) / words:.2%}",
        f" {statistics.median(seconds) * 1e6:4.0f} µs {statistics.fmean(seconds) * 1e6:5.0f} µs  unread "
        f"{sum(bool(result.unread) for result in results)}",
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


def wild(guard: Guard, path: Path) -> None:
    if not any(name in path.stem for name in ("bug", "noisy")):  # the others swap whole words
        return
    missing, restored = 0, 0
    for row in rows(path):
        original, text = Counter(row["original"].lower().split()), row["text"]
        lost = original - Counter(text.lower().split())
        missing += lost.total()
        still_lost = original - Counter(guard.repair(text).text.lower().split())
        restored += (lost - still_lost).total()
    print(f"{path.stem:24} {missing:5} words  {restored / missing:.0%}")


def hostile(guard: Guard) -> None:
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
            seconds = statistics.median(timed(guard, text)[1] for text in texts)
            cells.append(f"{1e3 * seconds:6.0f} ms")
        print(f"{name:24}", *cells)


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
