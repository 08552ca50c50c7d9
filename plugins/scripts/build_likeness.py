"""List the Latin letters that other letters come nearest to when drawn, for the guard.

    pip install pillow fonttools
    python plugins/scripts/build_likeness.py NOTO_FOLDER plugins/plugat/guard/building/likeness.txt

Unicode's confusables give a character one near-perfect twin, or none. A reader accepts more than that.
The font is Noto Sans (Debian's fonts-noto-core). The homoglyph attack draws with another.
"""

import sys
import unicodedata
from pathlib import Path
from string import ascii_letters

import numpy as np
from fontTools.ttLib import TTFont
from PIL import Image, ImageDraw, ImageFilter, ImageFont

SCRIPTS = ("", "Armenian", "CanadianAboriginal", "Cherokee", "Coptic", "Georgian", "Lisu", "Tifinagh")
SIZE = 24
MIN_LIKENESS = 0.9  # a cosine of blurred pixels
NEAR_TIE = 0.025


def draw(char: str, font: ImageFont.FreeTypeFont) -> np.ndarray:
    image = Image.new("L", (2 * SIZE, 2 * SIZE))
    ImageDraw.Draw(image).text((SIZE, 34), char, font=font, fill=255, anchor="ms")
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(1.3)), dtype=float).ravel()
    return pixels / max(np.linalg.norm(pixels), 1)


if __name__ == "__main__":
    folder, target = map(Path, sys.argv[1:])
    paths = [folder / f"NotoSans{script}-Regular.ttf" for script in SCRIPTS]
    latin = np.stack([draw(letter, ImageFont.truetype(paths[0], SIZE)) for letter in ascii_letters])
    nearest: dict[str, str] = {}
    for path in paths:
        font = ImageFont.truetype(path, SIZE)
        for char in map(chr, TTFont(path).getBestCmap()):
            if char >= "\u0180" and char.isalpha() and unicodedata.is_normalized("NFKD", char):
                likeness = latin @ draw(char, font)
                least = max(MIN_LIKENESS, likeness.max() - NEAR_TIE)
                best = np.argsort(-likeness, kind="stable")[:3]
                nearest.setdefault(char, "".join(ascii_letters[i] for i in best if likeness[i] >= least))
    lines = [f"{char}{letters}\n" for char, letters in sorted(nearest.items()) if letters]
    target.write_text("".join(lines), "utf-8")
