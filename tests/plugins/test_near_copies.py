from plugat.near_copies import NEAR_COPY, SAME_ORIGIN, Hasher, group_numbers, likeness, likenesses

PRIZE = "You have won a prize. Call now to claim your reward"
sketch = Hasher(b"key").sketch


def test_a_sketch_is_what_stores_already_hold():
    assert sketch(PRIZE).hex() == "105a62515a8a343457b539bb12c562342815045a92b558575a34030396c5b596"


def test_a_disguise_changes_nothing_and_an_edit_little():
    others = [
        "Y0u h a v e wоn a PRIZE!! cаll nów to claim your rewaaard",
        f"{PRIZE} today",
        "Lunch is at noon",
    ]

    disguised, edited, unrelated = shares = [likeness(sketch(PRIZE), sketch(text)) for text in others]

    assert disguised == 1 > edited >= NEAR_COPY
    assert unrelated < SAME_ORIGIN
    assert likenesses(sketch(PRIZE), b"".join(map(sketch, others))).tolist() == shares


def test_texts_of_under_five_letters_are_grouped_only_with_their_equals():
    assert group_numbers([sketch(text) for text in ("ok", "👍", "OK!", "👎", "no")], least=SAME_ORIGIN) == [
        2,
        1,
        2,
        3,
        4,
    ]
