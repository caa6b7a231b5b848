"""Collections, documents and dictionaries, through the official Python client."""

import json

import pytest
from typesense import exceptions


def exported(collection, **parameters):
    return [json.loads(line) for line in collection.documents.export(parameters).splitlines()]


def test_a_collection_is_described_and_listed(client, huts):
    described = huts.retrieve()
    assert described["num_documents"] == 3
    assert [(field["name"], field["sort"]) for field in described["fields"]] == [
        ("name", False),
        ("beds", True),
    ]
    assert client.collections.retrieve()[0] == described
    assert "huts" in client.collections
    assert "sheds" not in client.collections
    assert client.operations.is_healthy()


def test_an_added_field_indexes_what_is_stored(huts):
    search = {"q": "upper", "query_by": "valley"}
    with pytest.raises(exceptions.ObjectNotFound):
        huts.documents.search(search)
    with pytest.raises(exceptions.RequestMalformed, match="valley"):
        huts.update({"fields": [{"name": "valley", "type": "string"}]})
    huts.update({"fields": [{"name": "valley", "type": "string", "optional": True}]})
    assert [hit["document"]["id"] for hit in huts.documents.search(search)["hits"]] == ["a"]


def test_a_document_from_creation_to_deletion(huts):
    hut = {"id": "d", "name": "Lynx Hut", "beds": 2}
    assert huts.documents.create(hut) == hut
    assert huts.documents["d"].update({"beds": 3}) == {**hut, "beds": 3}
    assert huts.documents["d"].retrieve({"include_fields": "beds"}) == {"beds": 3}
    assert huts.documents.upsert(hut) == hut
    assert huts.documents["d"].delete() == hut
    assert huts.documents["d"].delete({"ignore_not_found": True}) == {"id": "d"}


def test_a_dirty_value_is_converted_on_request(huts):
    hut = {"name": "Hare Hut", "beds": "6"}
    with pytest.raises(exceptions.RequestMalformed, match="beds"):
        huts.documents.create(hut)
    created = huts.documents.create(hut, {"dirty_values": "coerce_or_reject"})
    assert huts.documents[created["id"]].retrieve()["beds"] == 6


def test_an_import_answers_each_line(huts):
    lines = [{"id": "a", "beds": 5}, {"id": "x", "beds": 1}, {"id": "y", "name": "Elk Hut", "beds": 8}]
    results = huts.documents.import_(lines, {"action": "emplace", "return_id": True})
    assert [(result["id"], result["success"], result.get("code")) for result in results] == [
        ("a", True, None),
        ("x", False, 400),
        ("y", True, None),
    ]
    assert exported(huts, filter_by="beds:<10", include_fields="name,beds") == [
        {"name": "Eagle Hut", "beds": 5},
        {"name": "Elk Hut", "beds": 8},
    ]


def test_an_export_can_be_imported(client, huts):
    client.collections.create({"name": "moved", "fields": huts.retrieve()["fields"]})
    moved = client.collections["moved"]
    assert moved.documents.import_(huts.documents.export()) == "\n".join(['{"success":true}'] * 3)
    assert exported(moved) == exported(huts)
    assert moved.delete()["num_documents"] == 3


def test_update_and_delete_by_filter(huts):
    assert huts.documents.update({"beds": 10}, {"filter_by": "beds:>10"}) == {"num_updated": 2}
    assert huts.documents.delete({"filter_by": "beds:10 && name:hut"}) == {"num_deleted": 1}
    assert [(hut["id"], hut["beds"]) for hut in exported(huts)] == [("a", 4), ("c", 10)]
    assert huts.documents.delete({"truncate": True}) == {"num_deleted": 2}


def test_a_stemming_dictionary_joins_irregular_forms(client):
    words = [{"word": "geese", "root": "goose"}, {"word": "oxen", "root": "ox"}]
    assert client.stemming.dictionaries.upsert("plurals", words) == words
    assert client.stemming.dictionaries.retrieve() == {"dictionaries": ["plurals"]}
    assert client.stemming.dictionaries["plurals"].retrieve() == {"id": "plurals", "words": words}

    field = {"name": "text", "type": "string", "stem_dictionary": "plurals"}
    client.collections.create({"name": "farm", "fields": [field]})
    farm = client.collections["farm"].documents
    farm.import_([{"text": "Three geese"}, {"text": "Two oxen"}])
    hits = farm.search({"q": "goose", "query_by": "text", "num_typos": 0})["hits"]
    assert [hit["highlight"]["text"]["snippet"] for hit in hits] == ["Three <mark>geese</mark>"]


def test_each_error_becomes_its_exception(connect, client, huts):
    with pytest.raises(exceptions.RequestUnauthorized):
        connect("another-key").collections.retrieve()
    with pytest.raises(exceptions.ObjectNotFound):
        huts.documents["z"].retrieve()
    with pytest.raises(exceptions.ObjectAlreadyExists):
        huts.documents.create({"id": "a", "name": "Twin", "beds": 1})
    with pytest.raises(exceptions.ObjectUnprocessable):
        huts.documents.search({"q": "*", "per_page": 251})
    with pytest.raises(exceptions.RequestMalformed, match="vector_query"):
        huts.documents.search({"q": "*", "vector_query": "v:([1, 0])"})
