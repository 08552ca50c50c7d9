"""Cut WordNet 3.0's database files down to the table that plugat_attacks.edits.wordnet reads.

python attacks/scripts/build_wordnet.py WordNet-3.0/dict attacks/plugat_attacks/edits/tables/wordnet.json.xz
"""

import json
import lzma
import sys
from pathlib import Path


def records(path: Path) -> list[list[str]]:
    """The fields of each line, less the licence at the top, which is indented."""
    return [line.split() for line in path.read_text("utf-8").splitlines() if not line.startswith(" ")]


def part_of_speech(folder: Path, name: str) -> dict[str, dict[str, list[str]]]:
    # A synset's fourth field counts its lemmas in hex; an adjective may end in a marker such as "(p)".
    synsets = {
        fields[0]: [lemma.split("(")[0] for lemma in fields[4 : 4 + 2 * int(fields[3], 16) : 2]]
        for fields in records(folder / f"data.{name}")
    }
    synonyms = {}
    for word, _, senses, *rest in records(folder / f"index.{name}"):
        if "_" not in word:
            lemmas = (lemma for offset in rest[-int(senses) :] for lemma in synsets[offset])
            synonyms[word] = [lemma for lemma in dict.fromkeys(lemmas) if "_" not in lemma and lemma != word]
    irregular = {form: bases for form, *bases in records(folder / f"{name}.exc") if "_" not in form}
    return {"synonyms": synonyms, "irregular": irregular}


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    table = {name: part_of_speech(source, name) for name in ("adj", "noun", "verb", "adv")}
    target.write_bytes(lzma.compress(json.dumps(table, separators=(",", ":")).encode()))
