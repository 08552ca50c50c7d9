"""List what looks like each Latin letter, for the homoglyph attack.

    pip install pillow fonttools confusable-homoglyphs
    python attacks/scripts/build_lookalikes.py DejaVuSans.ttf \\
        attacks/plugat_attacks/edits/tables/lookalikes.json

The guard is built from Unicode's confusables. An attack from that list alone would show only that a map
can be inverted, so this also draws every letter in a font and keeps those nearest in pixels.
"""

import json
import string
import sys
import unicodedata
from pathlib import Path

import numpy as np
from confusable_homoglyphs.confusables import confusables_data
from fontTools.ttLib import TTFont
from PIL import Image, ImageDraw, ImageFilter, ImageFont

SIZE = 32
MIN_LIKENESS = 0.95


def is_distinct(char: str) -> bool:
    """A left-to-right letter that no normal form turns into another: accents and styles are other attacks."""
    return (
        len(char) == 1
        and char.isalpha()
        and not char.isascii()
        and unicodedata.bidirectional(char) == "L"
        and unicodedata.normalize("NFKD", char) == char
    )


def draw(char: str, font: ImageFont.FreeTypeFont) -> np.ndarray:
    image = Image.new("L", (2 * SIZE, 2 * SIZE))
    ImageDraw.Draw(image).text((SIZE, 1.4 * SIZE), char, font=font, fill=255, anchor="ms")
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(1.2)), dtype=float).ravel()
    return pixels / max(np.linalg.norm(pixels), 1)


if __name__ == "__main__":
    font_file, target = sys.argv[1:]
    font = ImageFont.truetype(font_file, SIZE)
    letters = string.ascii_letters
    others = [char for char in map(chr, sorted(TTFont(font_file).getBestCmap())) if is_distinct(char)]
    likeness = np.stack([draw(c, font) for c in others]) @ np.stack([draw(c, font) for c in letters]).T
    table = {}
    for column, letter in enumerate(letters):
        listed = {entry["c"] for entry in confusables_data.get(letter, []) if is_distinct(entry["c"])}
        drawn = {
            char
            for char, row in zip(others, likeness, strict=True)
            if row[column] >= max(MIN_LIKENESS, row.max() - 0.005)
        }
        name = unicodedata.name(letter) + " WITH "  # a hook, a stroke, a tail
        named = {
            char
            for char, row in zip(others, likeness, strict=True)
            if unicodedata.name(char, "").startswith(name) and row[column] >= 0.85
        }
        # A character that the font lacks may reach the reader as an empty box.
        table[letter] = "".join(sorted(listed.intersection(others) | drawn | named))
    Path(target).write_text(json.dumps(table, ensure_ascii=False, indent=0) + "\n", "utf-8")
