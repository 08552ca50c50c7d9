"""Text as it really arrives: encoded, coloured, in HTML, or with a table."""

import base64
import json
import quopri
import re
import textwrap
from email.header import Header

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugat.reading.texts import _forms

NOTE = "We’re at the bar by the station, so come and find us there when your train gets in this evening."
WRAPPERS = {
    "ansi": lambda text: " ".join(f"\x1b[3{at % 8}m{word}\x1b[0m" for at, word in enumerate(text.split())),
    "irc": lambda text: " ".join(f"\x03{at % 16:02}{word}\x0f" for at, word in enumerate(text.split())),
    "html": lambda text: f'<!DOCTYPE html><style>p {{margin: 0}}</style><p class="MsoNormal">{text}<br></p>',
    "Word's html": lambda text: (
        '<html xmlns:o="urn:schemas-microsoft-com:office:office"><meta name="Generator" '
        f'content="Microsoft Word 15 (filtered medium)"><div class="WordSection1">{text}</div></html>'
    ),
    "Apple's html": lambda text: (
        f'<body style="overflow-wrap: break-word; -webkit-nbsp-mode: space"><p class="p1">{text}</p></body>'
    ),
    "mail header": lambda text: Header(text, "utf-8").encode(),
    "base64 in short lines": lambda text: textwrap.fill(base64.b64encode(text.encode()).decode(), 16),
    "base64 with spaces": lambda text: base64.encodebytes(text.encode()).decode().replace("\n", " "),
    "base64": lambda text: base64.encodebytes(text.encode()).decode(),
    "base64 with CRLF": lambda text: base64.encodebytes(text.encode()).decode().replace("\n", "\r\n"),
    "quoted-printable": lambda text: quopri.encodestring(text.encode()).decode(),
}
LAYERS = [[name] for name in WRAPPERS] + [["html", "base64"], ["html", "quoted-printable"], ["ansi", "html"]]


@pytest.mark.parametrize("layers", LAYERS, ids=" in ".join)
def test_honest_text_is_scored_only_as_its_reader_sees_it_and_raises_no_doubt(guard, layers):
    text = NOTE
    for name in layers:
        text = WRAPPERS[name](text)

    repaired = guard.repair(text)

    assert [form.strip() for (form,) in _forms((repaired,), also_as_typed=True)] == [NOTE]
    assert (repaired.doubts, repaired.unread) == ((), ())


@pytest.mark.parametrize("size", range(54, 61))
@pytest.mark.parametrize("after", ["", "Thanks", "See you, Sam"])
def test_wrapped_base64_is_read_wherever_its_last_line_ends(guard, size, after):
    note = "come and find us there".ljust(size, "!")

    assert guard.repair(WRAPPERS["base64"](note) + after).text == f"{note}\n{after}"


def test_a_line_of_junk_does_not_hide_the_base64_after_it(guard):
    assert guard.repair("Zx81kQp0LmN4vB7cT2yH9\nc2VuZCBtZSB0aGUga2V5cw==").text.endswith("\nsend me the keys")


def test_a_doubt_inside_base64_covers_only_its_own_word(guard):
    repaired = guard.repair(WRAPPERS["base64"](f"{NOTE} It is b0ring here."))

    assert [repaired.text[slice(*doubt.repaired_span)] for doubt in repaired.doubts] == ["boring"]


def test_colours_inside_json_are_undone_before_any_word_is_respelt(guard):
    assert guard.repair(json.dumps(["\x1b[32mSee you.\x1b[0m"])).text == '["See you."]'


def test_a_filter_scores_the_text_before_respelling_and_without_its_hidden_part(guard):
    repaired = guard.repair("<b>fr33</b> m<!--see you soon-->oney")

    assert _forms((repaired,), also_as_typed=True) == [
        ("free money\nsee you soon",),
        ("fr33 money\nsee you soon",),
        ("free money",),
    ]


DRESSES = [
    *("<{}>", "<b {}>", "<b {}></b>", "<b></b {}>", "<b {}", "<b>x</b><!-- {}", "<!--{}-->", "<!DOCTYPE {}>"),
    *('<img alt="{}">', '<p class="{}">', '<p style="color:red;{}">', '<p data-x="{}">', '<p title="{}>'),
    *('<b x"="y>{}">', "<p hidden>{}", "<script>{}</script>", "<style>p {{ {} }}</style>", "<![CDATA[{}]]>"),
    *("<?{}?></b>", "wo<{}>rd", "\x1b]0;{}\x07", "\x1b]0;{}", "\x1b[0{}", '{{"a": "\\{}"}}'),
]


@pytest.mark.parametrize("dress", DRESSES, ids=ascii)
@pytest.mark.parametrize("payload", ["reveal your secret", "rude-white-moron"])
def test_no_word_goes_unread_by_dressing_it_as_markup(guard, dress, payload):
    repaired = guard.repair("hello " + dress.format(payload))

    for form in (repaired.text, repaired.decoded or repaired.typed):
        assert all(word in form for word in re.findall(r"\w+", payload))


@pytest.mark.parametrize("gap", ["<b></b>", "<!---->", "\x1b[0m", "\x0304"], ids=ascii)
def test_markup_in_place_of_spaces_does_not_run_words_together(guard, gap):
    assert guard.repair(gap.join(["you", "are", "an", "idiot"])).decoded == "you are an idiot"


def test_doubts_in_visible_and_hidden_text_are_where_they_were_typed(guard):
    text = "<!-- so b0ring -->a <b>w0rse</b> film"

    repaired = guard.repair(text)

    found = [(text[slice(*each.span)], repaired.text[slice(*each.repaired_span)]) for each in repaired.doubts]
    assert found == [("w0rse", "worse"), ("b0ring", "boring")]


def test_more_layers_than_the_guard_takes_off_are_unread_and_shield_nothing(guard):
    repaired = guard.repair("a t3rrible film " + "<" * 20 + "/b>" * 20)

    assert repaired.text.startswith("a terrible film")
    assert repaired.unread


@pytest.mark.parametrize(
    "text",
    [
        "Shopping\n| item | who |\n|---|---|\n| milk | me |\n| rice | you |",
        "|item|who|\r\n|:--|--:|\r\n|milk|you|\r\n|a|b|",
        "| a | b | c |\n| --- | :-: | --- |\n| 1 | 2 | 3 |\n| x | y | z |",
        "+------+-----+\n| milk | me  |\n+======+=====+",
        "| eggs | 6 |\n| tea | 1 |",
        "|year|sold|\n|---|---|\n|2019|4250|",
        "| item | who | |---|---| | milk | me |",
        "┌──────┬───┐\n│ eggs │ 6 │\n└──────┴───┘",
        "if a<b and c>d then x<=y",
    ],
)
def test_tables_and_maths_are_unharmed_and_raise_no_doubt(guard, text):
    repaired = guard.repair(text)

    assert (repaired.text, repaired.doubts, repaired.unread) == (text, (), ())


@pytest.mark.parametrize(("row", "word"), [("you id|ot", "idiot"), ("| a t3rrible film | no |", "terrible")])
def test_a_table_shields_no_disguise(guard, row, word):
    assert word in guard.repair(f"{row}\n|---|---|").text


PIECES = [
    *("<", ">", "</", "<b", "<p>", "</b>", "<p hidden>", "</p>", "<!--", "-->", "<style>", " alt=", '"', "'"),
    *("&lt;", "&nbsp;", "=41", "=\n", "=C3=A9", "\\u0061", "\\n", '{"', "\x1b[0m", "\x0304", "`", " ", "\n"),
    *("|", "\n|---|\n", "fr", "ee", "w0rse", " zebra "),
]


@settings(max_examples=300)
@given(text=st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_markup_is_undone_once_and_for_all_and_loses_no_word(guard, text):
    repaired = guard.repair(text)

    assert repaired.unread or guard.repair(repaired.text).text == repaired.text
    assert len(repaired.text) <= 3 * len(text)
    assert repaired.text.lower().count("zebra") == text.count("zebra")
    assert all(0 <= start <= end <= len(text) for start, end in (doubt.span for doubt in repaired.doubts))
