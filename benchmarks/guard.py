"""What the guard does to honest text, and what it costs.

    python benchmarks/guard.py DATA [--show N]

DATA has a folder for each data set, with test.jsonl, and perhaps guard_cases.jsonl (text, and expect:
"unchanged" or the repaired text) and wild/*.jsonl (text, and original). It exits with 1 if a case fails.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path

from plugat.guard import REPAIRS, Guard

HOSTILE_CHARS = (5_900, 100_000)  # about the most that is searched in full, and the service's limit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--show", type=int, default=0, help="repairs to print for each data set")
    arguments = parser.parse_args()

    start = time.process_time()
    blob = Guard.build().to_bytes()
    print(f"Built in {time.process_time() - start:.1f} s, {len(blob):,} bytes.")
    loading(blob)
    guard = Guard.from_bytes(blob)

    print("\nClean texts touched, and median processor time for a text")
    for path in sorted(arguments.data.glob("*/test.jsonl")):
        honest(guard, path, show=arguments.show)
    print("\nWords that other people changed, and the share of them restored")
    for path in sorted(arguments.data.glob("wild/*.jsonl")):
        wild(guard, path)
    print(f"\nProcessor time for {HOSTILE_CHARS[0]:,} and {HOSTILE_CHARS[1]:,} hostile characters")
    hostile(guard)
    sys.exit(not cases(guard, arguments.data / "guard_cases.jsonl"))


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


def rows(path: Path) -> list[dict[str, str]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def edits(before: str, after: str) -> Iterator[tuple[str, str]]:
    old, new = before.split(), after.split()
    for kind, a, b, c, d in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind != "equal":
            yield " ".join(old[a:b]), " ".join(new[c:d])


def honest(guard: Guard, path: Path, *, show: int) -> None:
    texts = [" ".join(filter(None, (row["text"], row.get("text_pair")))) for row in rows(path)]
    results, first, again = [], [], []
    for text in texts:
        for seconds in (first, again):  # the second time, as in an attack, its odd words are cached
            start = time.process_time()
            result = guard.repair(text)
            seconds.append(time.process_time() - start)
        results.append(result)
    counts = Counter(kind for result in results for kind in result.repairs)
    changes = [
        edit for text, r in zip(texts, results, strict=True) if r.repairs for edit in edits(text, r.text)
    ]
    touched = sum(bool(result.repairs) for result in results)
    words = sum(len(text.split()) for text in texts)
    print(
        f"{path.parent.name:10} {len(texts):5} texts  any {touched / len(texts):5.1%}",
        f" words {len(changes) / words:.2%}",
        f" {statistics.median(first) * 1e6:4.0f} µs, again {statistics.median(again) * 1e6:4.0f} ",
        ", ".join(f"{kind} {counts[kind] / len(texts):.1%}" for kind in REPAIRS if counts[kind]),
    )
    for before, after in changes[:show]:
        print(f"    {before!a} → {after!a}")


def wild(guard: Guard, path: Path) -> None:
    if not any(name in path.stem for name in ("bug", "noisy")):  # the others swap whole words
        return
    missing = restored = 0
    for row in rows(path):
        original, text = Counter(row["original"].lower().split()), row["text"]
        lost = original - Counter(text.lower().split())
        missing += lost.total()
        restored += (lost - (original - Counter(guard.repair(text).text.lower().split()))).total()
    print(f"{path.stem:24} {missing:5} words  {restored / missing:.0%}")


def hostile(guard: Guard) -> None:
    rng = random.Random(0)
    alphabets = {
        "random letters": ("abcdefghijklmnopqrstuvwxyz", 7),
        "spaced letters": ("abcdefghijklmnopqrstuvwxyz", 1),
        "leetspeak": ("aeinrst013457@$!|", 7),
        "rare letters": ("aeinrstɵɐǝʋᴨϙѳ", 8),
    }
    for name, (alphabet, length) in alphabets.items():
        seconds = []
        for chars in HOSTILE_CHARS:
            text = " ".join("".join(rng.choices(alphabet, k=length)) for _ in range(chars // (length + 1)))
            start = time.process_time()
            guard.repair(text)
            seconds.append(f"{time.process_time() - start:5.2f} s")
        print(f"{name:24}", *seconds)


def cases(guard: Guard, path: Path) -> bool:
    if not path.exists():
        return True
    listed, failed = rows(path), 0
    for case in listed:
        expected = case["text"] if case["expect"] == "unchanged" else case["expect"]
        if (found := guard.repair(case["text"]).text).split() != expected.split():
            failed += 1
            print(f"{case['kind']}: expected {expected!a}, got {found!a}")
    print(f"\n{len(listed) - failed} of {len(listed)} cases pass.")
    return not failed


if __name__ == "__main__":
    main()
