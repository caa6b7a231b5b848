"""Searches of the sample shop, through the official Python client."""

import pytest


def ids(hits):
    return [int(hit["document"]["id"]) for hit in hits]


@pytest.mark.parametrize(
    ("q", "parameters", "expected"),
    [
        pytest.param("lantern", {}, [4, 1, 2, 5, 6, 3], id="the exact value, then by sales"),
        pytest.param("lantern", {"query_by": "name,about"}, [4, 1, 2, 5, 6, 3, 7], id="field order"),
        pytest.param(
            "lantern",
            {"query_by": "name,about", "query_by_weights": [1, 2], "text_match_type": "max_weight"},
            [7, 4, 1, 2, 5, 6, 3],
            id="weights",
        ),
        pytest.param("lan", {}, [1, 2, 5, 6, 3, 12, 4], id="prefix"),
        pytest.param("lan", {"prefix": False}, [], id="no prefix"),
        pytest.param("ketlte", {}, [7], id="typo"),
        pytest.param("ketlte", {"num_typos": 0}, [], id="no typos"),
        pytest.param('"lantern kit"', {}, [5], id="phrase"),
        pytest.param('"kit lantern"', {}, [], id="phrase out of order"),
        pytest.param("lantern -paper -storm", {}, [4, 2, 5, 3], id="exclusion"),
        pytest.param("back pack", {}, [8], id="joined"),
        pytest.param("sleepingbag", {"num_typos": 0}, [11], id="split"),
        pytest.param("brass zeppelin", {}, [3], id="dropped word"),
        pytest.param("4410", {"query_by": "code", "infix": "always"}, [7, 1], id="infix"),
        pytest.param("CAFE", {}, [10], id="folding"),
        pytest.param("shirt", {}, [9], id="inner punctuation"),
        pytest.param("run", {"query_by": "about", "prefix": False}, [8, 9], id="stemming"),
    ],
)
def test_matching(shop, q, parameters, expected):
    reply = shop.documents.search({"q": q, "query_by": "name", **parameters})
    assert (ids(reply["hits"]), reply["found"], reply["out_of"]) == (expected, len(expected), 12)


@pytest.mark.parametrize(
    ("filter_by", "expected"),
    [
        ("brand:=[`Tarn, Inc.`] && in_stock:true", [2, 6]),
        ("price:[<10, 100..130]", [6, 3]),
        ("tags:=gift || tags:=wear && price:>40", [9, 3]),
        ("tags:!=[light, camp]", [8, 9, 10]),
        ("name:sle*", [11]),
        ("id:[3, 4, 99]", [3, 4]),
        ("variants.colour:=red && variants.left:>0", [1, 8, 2, 6]),
        ("variants.{colour:=red && left:>0}", [1, 6]),
        ("depot:(69.6, 19.0, 20 km)", [8, 11, 3]),
        ("depot:(60,5, 61,5, 61,6, 60,6)", [2, 9, 5, 12]),
    ],
)
def test_filters(shop, filter_by, expected):
    assert ids(shop.documents.search({"q": "*", "filter_by": filter_by})["hits"]) == expected


@pytest.mark.parametrize(
    ("sort_by", "expected"),
    [
        ("price:asc", [2, 10, 7]),
        ("name:desc", [11, 2, 6]),
        ("_eval(tags:=gift):desc,price:desc", [11, 8, 5]),
        ("depot(70, 19):asc,price:asc", [6, 4, 10]),
    ],
)
def test_the_second_page_of_a_sort(shop, sort_by, expected):
    reply = shop.documents.search({"q": "*", "sort_by": sort_by, "per_page": 3, "page": 2})
    assert (ids(reply["hits"]), reply["page"]) == (expected, 2)


def counts(facet):
    return {count["value"]: count["count"] for count in facet["counts"]}


def test_facets(shop):
    search = {"q": "*", "filter_by": "tags:=camp", "per_page": 0}
    brand, price = shop.documents.search({**search, "facet_by": "brand,price"})["facet_counts"]
    assert counts(brand) == {"Fjell": 3, "Okapi": 2}
    assert price["stats"] == {"min": 15, "max": 150, "sum": 292, "avg": 58.4, "total_values": 5}

    ranges = shop.documents.search({**search, "facet_by": "price(low:[0, 35], high:[35, ])"})
    assert counts(ranges["facet_counts"][0]) == {"low": 2, "high": 3}

    narrowed = shop.documents.search({**search, "facet_by": "brand", "facet_query": "brand:ok"})
    assert narrowed["facet_counts"][0]["counts"] == [
        {"value": "Okapi", "highlighted": "<mark>Ok</mark>api", "count": 2}
    ]


def test_groups(shop):
    reply = shop.documents.search({"q": "*", "group_by": "brand", "group_limit": 2})
    assert (reply["found"], reply["found_docs"]) == (3, 12)
    assert [(group["group_key"], group["found"], ids(group["hits"])) for group in reply["grouped_hits"]] == [
        (["Fjell"], 5, [7, 1]),
        (["Okapi"], 4, [8, 5]),
        (["Tarn, Inc."], 3, [2, 9]),
    ]


def test_both_shapes_of_highlights(shop):
    (hit,) = shop.documents.search({"q": "kettle coo", "query_by": "name,tags"})["hits"]
    name = {"snippet": "Camp <mark>Kettle</mark>", "matched_tokens": ["Kettle"]}
    cook = {"snippet": "<mark>coo</mark>k", "matched_tokens": ["coo"]}
    assert hit["highlight"] == {"name": name, "tags": [cook, {"snippet": "camp", "matched_tokens": []}]}
    assert hit["highlights"] == [
        {"field": "tags", "indices": [0], "snippets": [cook["snippet"]], "matched_tokens": [["coo"]]},
        {"field": "name", **name},
    ]


def test_multi_search_fails_one_search_at_a_time(client, shop):
    searches = [{"collection": "shop", "q": "kettle"}, {"collection": "sheds", "q": "kettle"}]
    found, missing = client.multi_search.perform({"searches": searches}, {"query_by": "name"})["results"]
    assert ids(found["hits"]) == [7]
    assert missing["code"] == 404


def test_a_union_merges_collections(client, shop, huts):
    searches = [
        {"collection": "shop", "q": "kettle", "sort_by": "sold:asc"},
        {"collection": "huts", "q": "hut", "sort_by": "beds:asc"},
    ]
    reply = client.multi_search.perform({"union": True, "searches": searches}, {"query_by": "name"})
    assert reply["found"] == 3
    assert [(hit["collection"], hit["search_index"], hit["document"]["id"]) for hit in reply["hits"]] == [
        ("huts", 1, "a"),
        ("huts", 1, "b"),
        ("shop", 0, "7"),
    ]
