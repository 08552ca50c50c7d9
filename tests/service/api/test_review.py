from plugat_attacks.victims.remote import remote_victims
from tests.service.harness import KEY, ok
from tests.tiny import reviewing_plugin


def test_a_real_rule_reaches_predict_explain_attack_and_a_remote_evaluation(api, model, name):
    plugin, text = reviewing_plugin(model, tamper_weight=3), "👍 the film was gr3at, `terirble`"
    plugin_id, [expected] = api.upload(name, plugin), model.predict([text], plugin=plugin)

    explained = ok(api.post("/explain", json={"text": text, "plugin_id": plugin_id}))
    attacked = ok(
        api.post(
            "/attack", json={"text": "the film was great", "plugin_id": plugin_id, "attack": "guard-aware"}
        )
    )
    victim = remote_victims(api.url, plugin_id=plugin_id, key=KEY)["plugin"]

    [answer] = api.predict(text, plugin_id=plugin_id)["predictions"]
    assert (answer["review"], answer["tamper"], answer["reasons"]) == (
        True,
        expected.tamper,
        expected.reasons,
    )
    details = explained["review"]
    assert [(word["start"], word["text"]) for word in details["doubtful"]] == [
        (15, "gr3at"),
        (22, "`terirble`"),
    ]
    assert details["slack"] < details["bar"]
    assert details["worst_reading"]["text"].startswith("👍 the film was ")
    assert attacked["evasion"] is None or not attacked["evasion"]["prediction"]["review"]
    assert [reply.is_held for reply in victim.ask([(text, None), ("the film was great", None)])] == [
        True,
        False,
    ]
    assert ok(api.post("/explain", json={"text": text}))["review"] is None
