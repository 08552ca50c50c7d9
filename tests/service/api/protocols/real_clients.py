"""Calls a service with each protocol's real client, and prints what they return as JSON.

python real_clients.py URL KEY GOOD BAD DOUBTFUL

It runs in the clients' own environment, which has no plugat.
"""

import asyncio
import json
import os
import sys


def refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1"):
        print(f"A client tried to reach {host!r}.", file=sys.stderr, flush=True)
        os._exit(1)


def with_openai(url, key, good, bad, doubtful):
    import openai

    def moderate(api_key=key, **request):
        # Strict validation makes the client check the answer against its own types.
        client = openai.OpenAI(base_url=f"{url}/v1", api_key=api_key, _strict_response_validation=True)
        try:
            results = client.moderations.create(**request).results
        except openai.APIStatusError as error:
            return [type(error).__name__, error.body["message"]]
        return [[r.flagged, r.categories.harassment, r.category_scores.harassment, r.review] for r in results]

    return {
        "list": moderate(input=[good, bad, doubtful], model="omni-moderation-latest"),
        "parts": moderate(input=[{"type": "text", "text": text} for text in (good, bad)]),
        "image": moderate(input=[{"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}]),
        "wrong key": moderate("wrong", input=good),
    }


async def with_litellm(url, key, good, bad, doubtful):
    from litellm.exceptions import GuardrailRaisedException
    from litellm.llms.openai.chat.guardrail_translation.handler import OpenAIChatCompletionsHandler
    from litellm.proxy.guardrails.guardrail_hooks.generic_guardrail_api import GenericGuardrailAPI

    async def check(*texts, api_key=key):
        guardrail = GenericGuardrailAPI(api_base=url, api_key=api_key, guardrail_name="plugat")
        request = {"metadata": {"user_api_key_hash": "abc", "user_api_key_end_user_id": "user-17"}}
        try:
            return (await guardrail.apply_guardrail({"texts": list(texts)}, request, "request"))["texts"]
        except GuardrailRaisedException as error:
            return f"blocked: {error.message}"
        except Exception as error:
            return f"failed: {error}"

    async def chat(*messages):
        """Through LiteLLM's own handling of a chat. Returns what its language model would get."""
        guardrail = GenericGuardrailAPI(api_base=url, api_key=key, guardrail_name="plugat")
        data = {"model": "any", "messages": list(messages), "metadata": {}}
        try:
            await OpenAIChatCompletionsHandler().process_input_messages(data, guardrail)
        except GuardrailRaisedException:
            return "blocked"
        return [message["content"] for message in data["messages"]]

    def said(role, content, **more):
        return {"role": role, "content": content, **more}

    def call(text):
        function = {"name": "send", "arguments": json.dumps({"body": text})}
        return said("assistant", None, tool_calls=[{"id": "1", "type": "function", "function": function}])

    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 1_100_000}}
    old_parts = [{"type": "text", "text": bad}]
    return {
        "old": await chat(
            said("system", f"{bad} ."), said("user", old_parts), said("assistant", good), said("user", good)
        ),
        "tool call": await chat(said("user", good), call(bad), said("tool", good, tool_call_id="1")),
        "tool result": await chat(said("user", good), call(good), said("tool", bad, tool_call_id="1")),
        "picture": len((await chat(said("user", [{"type": "text", "text": good}, picture])))[0]),
        "good": await check(good),
        "none": await check(),
        "bad": await check(good, bad),
        "doubtful": await check(doubtful),
        "wrong key": await check(good, api_key="wrong"),
    }


def with_google(url, key, good, bad, doubtful):
    from googleapiclient import discovery
    from googleapiclient.errors import HttpError

    client = discovery.build(
        "commentanalyzer",
        "v1alpha1",
        developerKey=key,
        discoveryServiceUrl=f"{url}/$discovery/rest?version=v1alpha1",
        static_discovery=False,
        cache_discovery=False,
    )

    def analyze(text, attribute="TOXICITY"):
        body = {"comment": {"text": text}, "requestedAttributes": {attribute: {}}, "doNotStore": True}
        try:
            return (
                client.comments().analyze(body=body).execute()["attributeScores"][attribute]["summaryScore"]
            )
        except HttpError as error:
            return [error.status_code, error.reason]

    def suggest():
        body = {"comment": {"text": bad}, "attributeScores": {"TOXICITY": {"summaryScore": {"value": 0}}}}
        try:
            return client.comments().suggestscore(body=body).execute()
        except HttpError as error:
            return [error.status_code, error.reason]

    scores = [analyze(text) for text in (good, bad, doubtful)]
    return {"scores": scores, "unknown": analyze(good, "THREAT"), "suggested": suggest()}


if __name__ == "__main__":
    sys.addaudithook(refuse_other_hosts)
    given = sys.argv[1:]
    found = {
        "openai": with_openai(*given),
        "litellm": asyncio.run(with_litellm(*given)),
        "google": with_google(*given),
    }
    print(json.dumps(found))
