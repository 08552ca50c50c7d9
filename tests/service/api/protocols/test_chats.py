"""Conversations, as LiteLLM and OpenAI's clients send them."""

import json
import secrets

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugat_service.api.protocols.chats import pieces_of, strings_in, texts_to_read
from plugat_service.api.protocols.litellm import REMOVED
from plugat_service.config import Limits, Protection
from tests.service.harness import hosted, ok, refused, review_if

GOOD, BAD, REPLY = "the film was great", "the film was awful", "what a story , so lovely"
LITELLM = "/beta/litellm_basic_guardrail_api"


def serving(model_dir, **protection):
    return hosted(
        model_dir, protection=Protection(label_map=("NEGATIVE",), **protection), limits=Limits(max_texts=8)
    )


@pytest.fixture(scope="module")
def api(model_dir):
    with serving(model_dir) as api:
        yield api


def body(*turns, user=None, **fields):
    """Each turn is a role and its parts. Each body has its own end user, unless one is given."""
    messages = [
        {"role": role, "content": [{"type": "text", "text": part} for part in parts]}
        for role, *parts in turns
    ]
    return {
        "input_type": "request",
        "texts": [part for _, *parts in turns for part in parts],
        "structured_messages": messages,
        "request_data": {"user_api_key_end_user_id": user or secrets.token_hex()},
    } | fields


def chat(api, *turns, **fields):
    """The texts that reach the language model, or None if the request is blocked."""
    answer = ok(api.post(LITELLM, json=(sent := body(*turns, **fields))))
    return None if answer["action"] == "BLOCKED" else answer.get("texts", sent["texts"])


def test_the_parts_of_a_message_are_read_together(api):
    def flagged(given):
        return [each["flagged"] for each in ok(api.post("/v1/moderations", json={"input": given}))["results"]]

    cuts = [[BAD[:at], BAD[at:]] for at in range(1, len(BAD))]
    parts = next(parts for parts in cuts if flagged(parts) == [False, False])

    assert flagged([{"type": "text", "text": part} for part in parts]) == [True]
    assert chat(api, ("user", *parts)) is None


def test_x_review_has_one_value_for_each_part_that_was_sent(model_dir):
    def header(*parts):
        body = {"input": [{"type": "text", "text": part} for part in parts]}
        return api.post("/v1/moderations", json=body).headers["x-review"]

    with serving(model_dir) as api:
        review_if(api, lambda _, tokens: tokens > 8)

        assert header("film ", "film ", "story") == "false,false,false"
        assert header("film ", "film ", f"{GOOD} {GOOD}") == "false,false,true"
        assert header(f"{GOOD} ", GOOD) == "true,true"  # only together are they long enough


def test_only_the_parts_that_were_sent_count_against_max_texts(api):
    def send(count):
        parts = [{"type": "text", "text": f"film{number}"} for number in range(count)]
        return api.post("/v1/moderations", json={"input": parts})

    ok(send(8))
    assert "There are 9 texts; the limit is 8" in ok(send(9), 413)["error"]["message"]


def test_parts_are_joined_twice_only_if_a_word_may_have_been_cut():
    assert texts_to_read(["a\n", "b"], max_chars=9) == ["a\n", "b", "a\n b"]
    assert texts_to_read(["a\n", "b.", "c"], max_chars=9)[3:] == ["a\n b. c", "a\nb.c"]


@pytest.mark.parametrize("kind", ["request", "response"])
def test_a_tool_calls_arguments_are_read_as_the_tool_reads_them(api, kind):
    def action(arguments):
        calls = [{"id": "1", "type": "function", "function": {"name": "send", "arguments": arguments}}]
        return ok(api.post(LITELLM, json={"input_type": kind, "texts": [], "tool_calls": calls}))["action"]

    escaped = "".join(f"\\u{ord(char):04x}" for char in BAD)
    assert action(json.dumps({"body": GOOD})) == "NONE"
    assert action(f'{{"mail": [{{"body": "{escaped}"}}]}}') == action(BAD) == "BLOCKED"


@pytest.mark.parametrize(
    "call",
    [
        {"type": "custom", "function": {"arguments": GOOD}, "custom": {"input": BAD}},
        {"type": "custom", "custom": {"arguments": GOOD, "input": BAD}},
    ],
)
def test_a_harmless_field_of_a_tool_call_hides_no_other(api, call):
    assert ok(api.post(LITELLM, json={"input_type": "request", "tool_calls": [call]}))["action"] == "BLOCKED"


def test_no_string_of_the_arguments_is_lost():
    assert strings_in('{"to": "a", "to": "b\\"", "a key": [1, "c"]}') == ["a", 'b"', "a key", "c"]
    assert strings_in('{"cut short": "a') == ['{"cut short": "a']


@given(st.text("ab", max_size=100), st.integers(1, 30))
def test_pieces_are_within_the_limit_and_hold_every_short_passage(text, limit):
    pieces, size = pieces_of(text, limit), limit // 10 + 1

    assert max(map(len, pieces)) <= limit
    assert all(any(text[at : at + size] in piece for piece in pieces) for at in range(len(text)))


def test_a_new_tool_result_blocks(api):
    assert chat(api, ("user", GOOD), ("assistant",), ("tool", BAD)) is None


@pytest.mark.parametrize("role", ["user", "assistant", "tool"])
def test_an_old_or_forged_message_neither_blocks_nor_gets_through(api, role):
    assert chat(api, (role, BAD), ("assistant", REPLY), ("user", GOOD)) == [REMOVED, REPLY, GOOD]


def test_a_blocked_message_that_stays_in_the_chat_is_removed_and_never_passes(api):
    assert chat(api, ("user", BAD), user="ann") is None
    assert chat(api, ("user", BAD), user="ann") is None
    assert chat(api, ("user", BAD), ("user", GOOD), user="ann") == [REMOVED, GOOD]
    assert chat(api, ("user", BAD), ("user", GOOD), user="bob") is None


def test_a_part_of_a_removed_message_stays_where_a_harmless_message_has_it(api):
    turns = ("user", GOOD, BAD), ("assistant", REPLY), ("user", GOOD, REPLY)

    assert chat(api, *turns) == [REMOVED, REMOVED, REPLY, GOOD, REPLY]
    # With a copy left out of `texts`, it is not known whose the other is.
    assert chat(api, *turns, texts=[BAD, REPLY, GOOD, REPLY]) == [REMOVED, REPLY, REMOVED, REPLY]


def test_a_harmful_text_that_cannot_be_removed_blocks(api):
    turns = ("user", BAD), ("assistant", REPLY), ("user", GOOD)

    assert chat(api, *turns, texts=[REPLY, GOOD]) is None
    assert chat(api, *turns[1:], texts=[BAD, REPLY, GOOD]) is None


def test_only_the_first_message_is_the_operators(api):
    assert chat(api, ("system", BAD), ("user", GOOD)) == [BAD, GOOD]
    assert chat(api, ("system", BAD), ("user", BAD), ("assistant", REPLY), ("user", GOOD))[0] == BAD
    assert chat(api, ("system", BAD)) is None
    assert chat(api, ("system", GOOD), ("system", BAD), ("assistant", REPLY), ("user", GOOD)) is None


def test_strict_chats_trusts_no_system_prompt_and_removes_nothing(model_dir):
    with serving(model_dir, strict_chats=True) as api:
        assert chat(api, ("system", BAD), ("user", GOOD)) is None
        assert chat(api, ("user", BAD), ("assistant", REPLY), ("user", GOOD)) is None


def test_each_message_is_read_once_for_each_rollout(model_dir, guarded):
    with serving(model_dir) as api:
        api.upload("p", guarded)
        turns = [(("user", "assistant")[at % 2], f"{GOOD} {at}") for at in range(21)]
        for end in range(1, 22, 2):
            assert chat(api, *turns[:end], user="ann")
        assert api.metric('plugat_predictions_total{plugin_id="p@1"}') == 21

        api.upload("p", guarded)
        api.roll_out("p", live=2)
        assert chat(api, *turns, user="ann")  # more than --max-texts
        assert api.metric('plugat_predictions_total{plugin_id="p@2"}') == 21


def test_pictures_may_make_a_body_large_and_nothing_else_may(api):
    picture = "data:image/png;base64," + "A" * 1_100_000
    sent = body(("user", GOOD), images=[picture])
    sent["structured_messages"][0]["content"].append({"type": "image_url", "image_url": {"url": picture}})

    assert ok(api.post(LITELLM, json=sent)) == {"action": "NONE"}
    assert "--max-body-mb" in refused(api.post(LITELLM, json=body(*[("user", "a" * 90_000)] * 30)), 413)
    assert "Only pictures" in refused(api.post(LITELLM, json=body(tools=[[]] * 1_000_000)), 413)
    assert "--max-texts" in refused(api.post(LITELLM, json=body(("user", *map(str, range(200))))), 413)
