"""Make the guard's list of software terms from CSpell's dictionaries (Street Side Software, MIT).

    for name in software-terms python rust node npm k8s docker cpp golang shell html css sql typescript git \\
        aws data-science fullstack filetypes; do npm pack @cspell/dict-$name; done
    python plugins/scripts/build_jargon.py plugins/plugat/guard/building/jargon.txt.xz *.tgz

General word lists lack such terms, and many are one letter away from an ordinary word.
"""

import gzip
import lzma
import re
import sys
import tarfile
from pathlib import Path

# These two are scraped from source code, and hold its misspellings.
LEFT_OUT = ("cpp-legacy", "cpp.txt", "compound")


def terms(package: str) -> set[str]:
    found = set()
    with tarfile.open(package) as archive:
        for member in archive:
            if ".txt" in member.name and not any(name in member.name for name in LEFT_OUT):
                data = archive.extractfile(member).read()
                text = (gzip.decompress(data) if member.name.endswith(".gz") else data).decode()
                # A line that starts with "#" is a comment, and one with "!" a forbidden spelling.
                lines = (line for line in text.lower().splitlines() if line[:1] not in "#!")
                found.update(part for line in lines for part in re.split("[-_./@~]", line))
    return {term for term in found if re.fullmatch("[a-z][a-z0-9]{2,13}", term)}


if __name__ == "__main__":
    words = sorted(set().union(*map(terms, sys.argv[2:])))
    Path(sys.argv[1]).write_bytes(lzma.compress("\n".join(words).encode()))
    print(f"{len(words):,} terms")
