"""The guard's tables of characters: the class of each, and the letters that it resembles."""

import json
import re
import unicodedata
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from string import ascii_letters

import regex

from plugat.guard.tables import Glyph

# The first class that matches gives the shape; see `Tables.shape`. None keeps the character.
_SHAPES = (
    (None, r"[\p{Bidi_Control}\u200b-\u200d\ufe00-\ufe0f]"),
    (" ", r"[\p{Zs}\u2800]"),
    ("\n", r"[\u2028\u2029]"),
    ("'", r"[’ʼ]"),
    ("\u200d", r"[\u180b-\u180f]"),  # Mongolian spells with these, as other scripts do with joiners
    ("¤", r"\p{Default_Ignorable_Code_Point}"),
    ("¯", r"[\u0305\u0332-\u0338\u033f\u035c-\u0362\u0488\u0489\u20d0-\u20f0]"),
    ("´", r"[\p{M}&&\p{Script=Inherited}--[\u064b-\u0670\u3099\u309a]]"),
    ("☺", r"[\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}]"),
    ("é", r"[\p{L}&&\p{Latin}]"),
    ("字", r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Bopomofo}ー、。]"),
    ("א", r"[\p{L}&&[\p{Bidi_Class=R}\p{Bidi_Class=AL}]]"),
    ("ж", r"[\p{Lu}\p{Ll}\p{Lisu}]"),
    ("क", r"[\p{L}\p{M}\p{Nd}]"),
)

# Resemblances that people use and that are too loose for Unicode's list of confusables.
_LOOSE = (
    "аa бb вb гr дa ёe жx зe иnu йn кk лn мm нh пn тt цu чy шw щw ъb ьb эe яr єe їi ђh ћh ѡw Дa Иn Пn Яr Єe "
    "βb δd εe ηn θo κk λa μu µu πn ςcs τt χx ωw Δa Λa Σe Ωo ßb þp ðdo ŋn ɛe ɔc əe ǝe ɐa ɾr ʃs ʊu ʋv ʍmw ĸk "
    "σo υu ∂d łli Łl ๒b ๔d ﻮg ђh ןjl ɭl ๓m ภn ๏o קp รs Շt ยu שv ฬw אx ץy չz คa เi Ŧft ᴈe ɥh ɧh ʄf ɖd ɠg "
    "ƈc ɱm ŋn ơo ųu ąa ɬtl ıi ƙk ཞr ῳw ҳx ყy ʑz ℘p ⭕o ❌x ✖x ❗i ❕i ○o ◯o"
)
# The alphabets of "fancy font" generators. Their own languages have no word that reads as one of ours.
_FANCY = (
    "ᗩa ᗷb ᑕc ᑢc ᗪd ᕲd ᘿe ᗴe ᖴf ᘜg Ǥg ᕼh ᓰi ᒍj ᒚj ᖽk ᒪl ᗰm ᘻm ᑎn ᘉn ᗝo ᓍo ᑭp ᕵp ᑫq ᖇr ᔕs ᖶt ᑌu ᑘu ᐯv ᐺv "
    "ᗯw ᘺw ᙭x ᖻy ᘔz ᗱz "
    "Ꮧa Ᏸb Ꮄd Ꮛe Ꭶf Ꮆg Ꮒh Ꭵi Ꮰj Ꮶk Ꮭl Ꮇm Ꮑn Ꭷo Ꭾp Ꭴq Ꮢr Ꮥs Ꮦt Ꮼu Ꮙv Ꮗw Ꭹy ፈc ጀx ፚz "
    "ᥲa ᥴc ᥱe ᥣl ᥒn ᥙu ᥆o ᥕw ᥡy ᥎v ᥊x ᥉s ᥬn "
    "卂a 乃b 匚c 乇e 千f 卄h 丨i ﾌj Ҝk ㄥl 爪m 几n ㄖo "
    "卩p Ɋq 尺r 丂s ㄒt ㄩu 山w 乂x ㄚy 乙z"
)
_SYMBOLS = (
    "€e £le ¢c ¥y §s ¡i †t ×x °o ©c ®r "
    "₳a ฿b ₵c Ɇe ₣f ₲g ₭k ₥m ₦n ₱p ₴s ₮t ₩w Ӿx ₹r ₽p ₫d ∪u ∩n ⊂c ∑e ∀a ∆a √v"
)
_LETTER_NAME = re.compile(
    r"LATIN (?P<case>SMALL |CAPITAL )?LETTER (?P<small>SMALL CAPITAL )?(?:SCRIPT |DOTLESS )?"
    r"(?P<letter>[A-Z])(?P<mark> WITH (?!SMALL).*| BAR)?"
)
_VARIANT_NAME = re.compile(r" WITH .*|\b(?:DOTTED|BARRED|ARCHAIC|INSULAR|OPEN|CLOSED|BLACKLETTER) ")
_BOXED_NAME = re.compile(r"(?:NEGATIVE \w+|PARENTHESIZED|SQUARED) LATIN (SMALL|CAPITAL) LETTER ([A-Z])")


@cache
def character_tables() -> tuple[dict[str, Glyph], str]:
    """Each character's glyph, and the shape of each from U+0080 on."""
    characters = "".join(map(chr, range(0x80, 0x20000)))
    glyphs = _glyphs(characters)
    return glyphs, _shapes(characters, glyphs)


def _glyphs(characters: str) -> dict[str, Glyph]:
    named = regex.findall(r"[\P{Lo}&&\P{C}]", characters, regex.V1)
    names = {char: unicodedata.name(char, "") for char in named}
    glyphs = {char: glyph for char, name in names.items() if (glyph := _named_glyph(char, name))}
    small_capitals = {char: g.letters for char, g in glyphs.items() if g.repair == "styled" and not g.sure}
    twins = _twins()
    for char, others in twins.items():
        for twin in others:
            if re.fullmatch("[A-Za-z]", letter := small_capitals.get(twin, twin)):
                # Unicode lists I and l as one shape.
                letters = letter if letter != "l" else "Il" if char.isupper() else "li"
                glyphs.setdefault(char, Glyph("homoglyph", True, letters))
    glyphs |= {entry[0]: Glyph("homoglyph", True, entry[1:]) for entry in _FANCY.split()}
    glyphs["ł"] = Glyph("marks", False, "li")
    for repair, listed in (("homoglyph", _LOOSE), ("leetspeak", _SYMBOLS)):
        for entry in listed.split():
            glyphs.setdefault(entry[0], Glyph(repair, False, entry[1:]))

    # A letter loosely resembles what its kin do: its twins less their marks, its plain form, its other case.
    by_name = {name: char for char, name in names.items()}
    glyphs |= {letter: Glyph("homoglyph", False, letter) for letter in ascii_letters}
    for char in filter(str.isalpha, named):
        plain = by_name.get(
            _VARIANT_NAME.sub("", names[char]).replace("LETTER SMALL CAPITAL", "SMALL LETTER"), ""
        )
        kin = [*(twin[0] for twin in twins.get(char, ())), unicodedata.normalize("NFKC", char), plain]
        for other in filter(glyphs.__contains__, [*kin, char.swapcase()]):
            glyphs.setdefault(char, glyphs[other]._replace(sure=False, letters=glyphs[other].letters.lower()))

    for line in (files(__package__) / "likeness.txt").read_text("utf-8").splitlines():
        char, drawn = line[0], line[1:].replace("I", "Il")
        glyph = glyphs.get(char, Glyph("homoglyph", False, drawn[0]))
        if not (glyph.repair == "styled" and glyph.sure):
            new = dict.fromkeys(letter for letter in drawn.lower() if letter not in glyph.letters.lower())
            glyphs[char] = glyph._replace(letters=(glyph.letters + "".join(new))[:4])
    return {char: glyph for char, glyph in glyphs.items() if not char.isascii()}


def _twins() -> dict[str, list[str]]:
    """Unicode's confusables (UTS #39), for each character but marks and punctuation."""
    listed = json.loads((files("confusable_homoglyphs") / "confusables.json").read_bytes())
    twins = {}
    for key, entries in listed.items():
        char = key.strip("\u200e")  # the file wraps right-to-left characters in these
        if len(char) == 1 and not char.isascii() and unicodedata.category(char)[0] not in "MP":
            twins[char] = [entry["c"].replace("rn", "m") for entry in entries]
    return twins


def _named_glyph(char: str, name: str) -> Glyph | None:
    """A Latin letter in disguise, by its Unicode decomposition or name."""
    plain = unicodedata.normalize("NFKC", char)
    style = unicodedata.decomposition(char).partition(" ")[0]
    if style in ("<font>", "<wide>", "<circle>", "<square>") and re.fullmatch("[!-~]", plain):
        return Glyph("styled", True, plain) if style != "<circle>" or plain.isalpha() else None
    if "LATIN SMALL LIGATURE" in name and re.fullmatch("[a-z]{2}", plain):
        return Glyph("styled", True, plain)
    if boxed := _BOXED_NAME.fullmatch(name):
        return Glyph("styled", True, boxed[2].lower() if boxed[1] == "SMALL" else boxed[2])
    if re.fullmatch("[A-Za-z]", plain):  # superscripts and Roman numerals, which are mostly honest
        return Glyph("styled", False, plain)
    if latin := _LETTER_NAME.fullmatch(name):
        letter = latin["letter"] if latin["case"] == "CAPITAL " else latin["letter"].lower()
        repair = (
            "marks" if latin["mark"] or "DOTLESS" in name else "styled" if latin["small"] else "homoglyph"
        )
        return Glyph(repair, repair == "homoglyph", letter)
    return None


def _shapes(characters: str, glyphs: Mapping[str, Glyph]) -> str:
    shapes = dict.fromkeys(characters, "·")
    for shape, members in reversed(_SHAPES):
        shapes.update({char: shape or char for char in regex.findall(members, characters, regex.V1)})
    for char, glyph in glyphs.items():
        if glyph.repair == "styled" and glyph.sure:
            shapes[char] = "Ａ"
        elif shapes[char] == "·" or glyph.repair == "leetspeak":
            shapes[char] = "€"
    return "".join(shapes.values())
