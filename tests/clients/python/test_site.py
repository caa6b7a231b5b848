"""Keys, aliases, curation and analytics, through the official Python client."""

import pytest
from typesense.exceptions import ObjectNotFound, RequestUnauthorized


def found(collection, q, **parameters):
    reply = collection.documents.search({"q": q, "query_by": "name", **parameters})
    return "".join(hit["document"]["id"] for hit in reply["hits"])


def test_keys_and_scoped_keys(client, connect, huts):
    key = client.keys.create(
        {"description": "site", "actions": ["documents:search"], "collections": ["hu.*"]}
    )
    assert client.keys[key["id"]].retrieve()["value_prefix"] == key["value"][:4]
    assert key["id"] in [each["id"] for each in client.keys.retrieve()["keys"]]
    signed = client.keys.generate_scoped_search_key(key["value"], {"filter_by": "beds:>10", "limit_hits": 50})
    visitor = connect(signed.decode()).collections["huts"]
    assert found(visitor, "hut") == "b"
    with pytest.raises(RequestUnauthorized):
        visitor.documents["a"].retrieve()
    assert client.keys[key["id"]].delete() == {"id": key["id"]}
    with pytest.raises(RequestUnauthorized):
        found(visitor, "hut")


def test_aliases(client, huts):
    alias = client.aliases.upsert("shelters", {"collection_name": "huts"})
    assert client.aliases["shelters"].retrieve() == alias
    assert client.aliases.retrieve() == {"aliases": [alias]}
    assert found(client.collections["shelters"], "lodge") == "c"
    assert client.aliases["shelters"].delete() == alias


def test_stopwords(client, huts):
    stored = client.stopwords.upsert("plain", {"stopwords": ["otter"], "locale": "en"})
    assert client.stopwords["plain"].retrieve() == {"stopwords": stored}
    assert client.stopwords.retrieve()["stopwords"] == [stored]
    assert found(huts, "otter hut", stopwords="plain") == "ba"
    assert client.stopwords["plain"].delete() == {"id": "plain"}


def test_synonym_sets(client, huts):
    words = client.synonym_sets["words"]
    stored = words.upsert({"items": [{"id": "1", "synonyms": ["hut", "cabin"]}]})
    assert words.retrieve() == stored
    assert stored in client.synonym_sets.retrieve()
    item = words.upsert_item("2", {"id": "2", "root": "cabin", "synonyms": ["lodge"]})
    assert words.get_item("2") == item
    assert words.list_items(offset=1, limit=1) == [item]
    huts.update({"synonym_sets": ["words"]})
    assert found(huts, "cabin") == "cba"
    assert words.delete_item("2") == {"id": "2"}
    assert words.delete() == {"name": "words"}
    assert found(huts, "cabin") == ""


def test_curation_sets(client, huts):
    rules = client.curation_sets["rules"]
    pin = {"id": "1", "rule": {"query": "hut", "match": "exact"}, "includes": [{"id": "c", "position": 1}]}
    stored = rules.upsert({"items": [pin]})
    assert rules.retrieve() == stored
    assert stored in client.curation_sets.retrieve()
    item = rules.upsert_item("0", {"id": "0", "rule": {"tags": ["small"]}, "filter_by": "beds:<5"})
    assert rules.get_item("0") == item == rules.list_items()[0]
    huts.update({"curation_sets": ["rules"]})
    assert (found(huts, "hut"), found(huts, "hut", curation_tags="small")) == ("cba", "a")
    assert rules.delete_item("0") == {"id": "0"}
    assert rules.delete() == {"name": "rules"}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_collections_own_synonyms_and_overrides(huts):
    huts.synonyms.upsert("s", {"synonyms": ["hut", "lodge"]})
    huts.overrides.upsert("o", {"rule": {"query": "hut", "match": "contains"}, "excludes": [{"id": "b"}]})
    assert huts.synonyms.retrieve() == {"synonyms": [huts.synonyms["s"].retrieve()]}
    assert huts.overrides.retrieve() == {"overrides": [huts.overrides["o"].retrieve()]}
    assert found(huts, "hut") == "ca"
    assert (huts.synonyms["s"].delete(), huts.overrides["o"].delete()) == ({"id": "s"}, {"id": "o"})
    with pytest.raises(ObjectNotFound):
        huts.overrides["o"].retrieve()


def test_analytics(client, huts):
    rules, events = client.analytics.rules, client.analytics.events
    visits = {"collection": "huts", "event_type": "visit"}
    rules.create({"name": "count", "type": "counter", "params": {"counter_field": "beds"}, **visits})
    rules.create({"name": "log", "type": "log", **visits})
    rule = rules.upsert("count", {"rule_tag": "beds", "params": {"weight": 3}})
    assert rules.retrieve(rule_tag="beds") == [rule] == [rules["count"].retrieve()]
    for name in ["count", "log"]:
        assert events.create({"name": name, "data": {"doc_id": "a", "user_id": "u"}}) == {"ok": True}
    assert events.status()["doc_log_events"] == 1
    assert events.flush() == {"ok": True}
    assert huts.documents["a"].retrieve()["beds"] == 7
    assert [event["doc_id"] for event in events.retrieve(user_id="u", name="log", n=5)["events"]] == ["a"]
    assert (rules["count"].delete()["name"], rules["log"].delete()["name"]) == ("count", "log")


def test_the_cache(client, huts):
    assert found(huts, "hut", use_cache=True) == "ba"
    huts.documents["b"].delete()
    assert found(huts, "hut", use_cache=True) == "a"
    assert client.operations.perform("cache/clear") == {"success": True}
