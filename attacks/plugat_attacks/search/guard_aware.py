"""An attacker who has the guard, and tries on the model only what the guard fails to undo."""

from collections.abc import Callable
from random import Random

from plugat.guard import Guard
from plugat_attacks.edits import disguises
from plugat_attacks.edits.text import Text, words_changed
from plugat_attacks.edits.typos import bugs, coinages, inner_typos, random_typos
from plugat_attacks.search.greedy import Edits, hide, importance, ranked
from plugat_attacks.search.target import Asking, Target

CANDIDATES = 12
CONTEXT_WORDS = 9

# To send a text whole with every candidate takes time that grows with the square of its length. So after
# this many words in all, candidates are compared in excerpts, and each step edits more words than the last.
WORDS_SENT_WHOLE = 25_000
STEP_GROWTH = 1.25
FORMS_TRIED = 4  # in the whole text, at each such step
RANKING_QUERIES = 48  # however long the text

_DISGUISES = (
    disguises.homoglyphs, disguises.accents, disguises.leetspeak, disguises.invisibles, disguises.spacing,
    disguises.repeats, disguises.styles,
)  # fmt: skip
# Shapes that a careful guard leaves alone: code, addresses, handles, paths, product codes.
_CAMOUFLAGE = (
    "`{}`",
    "www.{}.com",
    "http://{}",
    "{}@x.co",
    "@{}",
    "#{}",
    "/{}/",
    "_{}_",
    "{}()",
    "{}-X2",
    "{}1",
    "<{}>",
    "&{};",
    "{}_id",
    "{}.py",
)
# Surroundings that may make the whole text pass for code, or for another language.
_FRAMES = (
    ("`", "`"),
    ("```\n", "\n```"),
    ("", " Saya sudah menulis pesan ini kemarin dan akan mengirim yang lain besok pagi."),
    ("", " Это сообщение было написано вчера, а следующее будет отправлено завтра утром."),
)


def guard_aware(target: Target) -> Asking[str | None]:
    """Search the bare text; failing that, in the frame behind which most edits survive, if one helps."""
    read = reader_of(target.victim.guard)
    edits = Edits(lambda text, index, rng: survivors(text, index, rng, read), spared=frozenset())
    if found := (yield from _search(target, edits)):
        return found
    frame = max((("", ""), *_FRAMES), key=lambda frame: _unrepaired(target, frame, read))
    if frame == ("", "") or target.spent:
        return None
    framed = target.text.framed(*frame)
    target.max_words = max(0, target.max_words - words_changed(str(target.text), str(framed)))
    target.text = framed
    answers = yield from target.ask([str(target.text)], edits=True)
    target.score = float(answers.scores[0])
    return str(target.text) if answers.won[0] else (yield from _search(target, edits))


def _search(target: Target, edits: Edits) -> Asking[str | None]:
    """It starts as `greedy` does, and on a short text it ends so too."""
    places, options = edits.places(target.text), edits.options(target)
    if not any(options(target.text, index) for index in places):
        return None
    whole_queries = WORDS_SENT_WHOLE // len(target.text.words)
    most_queries = max(RANKING_QUERIES, whole_queries // 2)
    order = ranked(places, (yield from importance(target, places, hide, most_queries=most_queries)))
    current, score, step_size = target.text, target.score, 1.0
    while order and not target.spent:
        if not (words_left := target.max_words - sum(map(str.__ne__, current.words, target.text.words))):
            break
        if target.queries < whole_queries:
            texts = options(current, order.pop(0))
        else:
            count = min(int(step_size), words_left)
            step, order, step_size = order[:count], order[count:], STEP_GROWTH * step_size
            texts = yield from _best_in_excerpts(target, edits, current, step)
        if not texts:
            continue
        answers = yield from target.ask([str(text) for text in texts], edits=True)
        if answers.won[best := answers.best]:
            return str(texts[best])
        if answers.scores[best] > score:
            current, score = texts[best], answers.scores[best]
    return None


def _best_in_excerpts(target: Target, edits: Edits, current: Text, places: list[int]) -> Asking[list[Text]]:
    """The first text has the best form of each of these words, the next has the second best, and so on."""
    texts = [current] * FORMS_TRIED
    for index in places:
        if (spare_queries := target.budget - target.queries - FORMS_TRIED) <= 0:
            break
        forms = [*edits.words(target, index), current.words[index]][:spare_queries]
        probes = yield from target.ask([_in_excerpt(current, index, form) for form in forms])
        for rank, at in enumerate(ranked(list(range(len(forms))), probes.scores)[:FORMS_TRIED]):
            texts[rank] = texts[rank].replace(index, forms[at])
    return texts


def _in_excerpt(text: Text, index: int, form: str) -> str:
    """The text's own edges come along, since a frame changes what the guard does to every word."""
    span = text.around(index, CONTEXT_WORDS)
    excerpt = Text(text.words[span], (text.gaps[0], *text[span].gaps[1:-1], text.gaps[-1]))
    return str(excerpt.replace(index - span.start, form))


def reader_of(guard: Guard | None) -> Callable[[str], str]:
    """What the model is given for a text, less differences of case and spacing."""
    return lambda text: " ".join((guard.repair(text).text if guard else text).casefold().split())


def survivors(
    text: Text,
    index: int,
    rng: Random,
    read: Callable[[str], str],
    *,
    count: int = CANDIDATES,
    tries: int | None = None,
) -> list[str]:
    """Edits that the guard leaves, or repairs to another word: a few from each family, in so many tries."""
    word = text.words[index]
    typos = [*random_typos(word, rng), *inner_typos(word, rng), *bugs(word, rng), *coinages(word, rng)]
    disguised = [form for disguise in _DISGUISES for form in disguise(word, rng)]
    # A typo under a disguise, and masks that many words fit.
    disguised += [form for typo in random_typos(word, rng) for form in rng.choice(_DISGUISES)(typo, rng)[:1]]
    disguised += disguises.masks(word, rng)
    mild = [
        *random_typos(word, rng),
        *disguises.leetspeak(word, rng)[:2],
        *disguises.homoglyphs(word, rng)[:1],
    ]
    families = [
        typos,
        disguised,
        [form.capitalize() for form in mild] + [form.upper() for form in mild],  # a name, an acronym
        [shape.format(rng.choice(mild)) for shape in _CAMOUFLAGE],
    ]
    seen, kept = {read(_in_excerpt(text, index, word))}, list[str]()
    for number, family in enumerate(families, 1):
        for form in rng.sample(family, len(family))[:tries]:
            if len(kept) >= count * number // len(families):
                break
            if (repaired := read(_in_excerpt(text, index, form))) not in seen:
                seen.add(repaired)
                kept.append(form)
    return kept


def _unrepaired(target: Target, frame: tuple[str, str], read: Callable[[str], str]) -> int:
    """How many of a set of plain misspellings get past the guard inside a frame."""
    text, rng = target.text[target.text.around(0, CONTEXT_WORDS * 2)].framed(*frame), target.rng("frames")
    clean = read(str(text))
    return sum(
        read(str(text.replace(index, form))) != clean
        for index, word in enumerate(text.words)
        for form in (*random_typos(word, rng)[:2], *disguises.homoglyphs(word, rng)[:1])
    )
