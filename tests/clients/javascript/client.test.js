// The official JavaScript client, against the real server.

import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { after, before, describe, it } from "node:test";
import Typesense from "typesense";
import { startServer } from "./server.js";

const { Errors } = Typesense;
const ids = (hits) => hits.map((hit) => Number(hit.document.id));
const lines = (jsonl) => jsonl.split("\n").map((line) => JSON.parse(line));

describe("Client", () => {
  let server, client;
  before(async () => {
    server = await startServer();
    client = server.client;
  });
  after(() => server?.stop());

  async function createPeaks(name) {
    const fields = [
      { name: "name", type: "string" },
      { name: "height", type: "int32" },
    ];
    await client.collections().create({ name, fields });
    await client
      .collections(name)
      .documents()
      .import([
        { id: "1", name: "Grey Tooth", height: 2100 },
        { id: "2", name: "Little Tooth", height: 900 },
        { id: "3", name: "The Anvil", height: 1500 },
      ]);
    return client.collections(name);
  }

  it("creates, changes and drops a collection", async () => {
    const peaks = await createPeaks("changed");
    const name = { name: "name", type: "string", facet: true };
    await peaks.update({ fields: [{ name: "name", drop: true }, name], metadata: { owner: "maps" } });
    assert.deepEqual((await peaks.retrieve()).metadata, { owner: "maps" });
    const reply = await peaks.documents().search({ q: "*", facet_by: "name" });
    assert.equal(reply.facet_counts[0].stats.total_values, 3);
    assert.equal((await peaks.delete()).num_documents, 3);
    assert.equal(await peaks.exists(), false);
  });

  it("clones a collection, with or without its documents", async () => {
    const source = await (await createPeaks("source")).retrieve();
    const empty = await client.collections().create({ name: "empty" }, { src_name: "source" });
    assert.deepEqual([empty.fields, empty.num_documents], [source.fields, 0]);
    await client.collections().create({ name: "full" }, { src_name: "source", copy_documents: true });
    const reply = await client.collections("full").documents().search({ q: "tooth", query_by: "name" });
    assert.deepEqual(ids(reply.hits), [2, 1]);
  });

  it("writes and reads a document whose id needs escaping", async () => {
    const peaks = await createPeaks("escaped");
    const peak = { id: "north/øst 1?", name: "Split Top", height: 1200 };
    assert.deepEqual(await peaks.documents().create(peak), peak);
    assert.deepEqual(await peaks.documents(peak.id).update({ height: 1201 }), { ...peak, height: 1201 });
    assert.deepEqual(await peaks.documents().upsert(peak), peak);
    assert.deepEqual(await peaks.documents(peak.id).delete(), peak);
    await assert.rejects(peaks.documents(peak.id).retrieve(), Errors.ObjectNotFound);
  });

  it("reports the lines of an import that failed, and keeps the others", async () => {
    const peaks = await createPeaks("partial");
    const documents = [
      { id: "1", name: "Twin", height: 1 },
      { id: "4", name: "Far Horn", height: 1800 },
      { id: "5", name: "Unmeasured" },
    ];
    await assert.rejects(peaks.documents().import(documents), (error) => {
      assert.ok(error instanceof Errors.ImportError);
      assert.deepEqual(
        error.importResults.map((result) => result.code),
        [409, undefined, 400],
      );
      return true;
    });
    assert.deepEqual(await peaks.documents("4").retrieve(), documents[1]);
  });

  it("updates, deletes and exports by filter", async () => {
    const documents = (await createPeaks("filtered")).documents();
    assert.deepEqual(await documents.update({ height: 0 }, { filter_by: "name:tooth" }), { num_updated: 2 });
    assert.deepEqual(await documents.delete({ filter_by: "name:little" }), { num_deleted: 1 });
    assert.deepEqual(lines(await documents.export({ exclude_fields: "name" })), [
      { id: "1", height: 0 },
      { id: "3", height: 1500 },
    ]);
    const stream = await documents.exportStream({ filter_by: "height:>0", include_fields: "name" });
    assert.deepEqual(lines(await text(stream)), [{ name: "The Anvil" }]);
  });

  it("joins two collections", async () => {
    const fields = [
      { name: "product", type: "string", reference: "shop.id" },
      { name: "stars", type: "int32" },
    ];
    await client.collections().create({ name: "reviews", fields });
    await client
      .collections("reviews")
      .documents()
      .import([
        { product: "7", stars: 5 },
        { product: "8", stars: 2 },
      ]);
    const search = { q: "*", filter_by: "$reviews(stars:>3)", include_fields: "name,$reviews(stars)" };
    const { hits } = await client.collections("shop").documents().search(search);
    assert.deepEqual(
      hits.map((hit) => hit.document),
      [{ name: "Camp Kettle", reviews: { stars: 5 } }],
    );
  });

  it("keeps stemming dictionaries", async () => {
    const words = [{ word: "cacti", root: "cactus" }];
    assert.deepEqual(await client.stemming.dictionaries().upsert("plants", words), words);
    assert.deepEqual(await client.stemming.dictionaries("plants").retrieve(), { id: "plants", words });
    assert.deepEqual(await client.stemming.dictionaries("plants").delete(), { id: "plants" });
  });

  it("merges searches in a union, without repeats", async () => {
    const searches = ["tags:=gift", "price:>100"].map((filter_by) => ({ collection: "shop", filter_by }));
    const reply = await client.multiSearch.perform(
      { union: true, searches },
      { q: "*", sort_by: "price:asc" },
    );
    assert.deepEqual([ids(reply.hits), reply.found], [[6, 10, 3, 11], 4]);
  });

  it("gets each error as its class", async () => {
    const shop = client.collections("shop").documents();
    const stranger = new Typesense.Client({ ...server.settings, apiKey: "another-key" });
    await assert.rejects(stranger.collections().retrieve(), Errors.RequestUnauthorized);
    await assert.rejects(shop.search({ q: "*", filter_by: "price:cheap" }), Errors.RequestMalformed);
    await assert.rejects(shop.search({ q: "*", facet_by: "name" }), Errors.ObjectNotFound);
    await assert.rejects(shop.search({ q: "*", per_page: 251 }), Errors.ObjectUnprocessable);
    const twin = { name: "shop", fields: [{ name: "name", type: "string" }] };
    await assert.rejects(client.collections().create(twin), Errors.ObjectAlreadyExists);
  });
});

describe("SearchClient", () => {
  let server, client;
  before(async () => {
    server = await startServer();
    client = new Typesense.SearchClient(server.settings);
  });
  after(() => server?.stop());

  it("searches with a typo, a filter, a sort and a facet", async () => {
    const reply = await client
      .collections("shop")
      .documents()
      .search({
        q: "lantren",
        query_by: ["name", "about"],
        filter_by: "price:[20..70]",
        sort_by: "price:desc",
        facet_by: ["brand"],
        include_fields: ["id", "name"],
      });
    assert.deepEqual(ids(reply.hits), [5, 1, 7]);
    assert.deepEqual(reply.hits[0].document, { id: "5", name: "Solar Lantern Kit" });
    assert.equal(reply.hits[0].highlight.name.snippet, "Solar <mark>Lantern</mark> Kit");
    const counts = reply.facet_counts[0].counts.map(({ value, count }) => [value, count]);
    assert.deepEqual(counts, [
      ["Fjell", 2],
      ["Okapi", 1],
    ]);
  });

  it("sends numbers and booleans in a multi_search", async () => {
    const searches = [
      { q: "lan", prefix: false },
      { q: "lan", per_page: 2, page: 2 },
      { q: "*", sort_by: "depot(59.91, 10.76):asc", limit: 1 },
      { q: "*", sort_by: "tags:asc" },
    ];
    const { results } = await client.multiSearch.perform(
      { searches },
      { collection: "shop", query_by: "name" },
    );
    assert.equal(results[0].found, 0);
    assert.deepEqual([ids(results[1].hits), results[1].found], [[5, 6], 7]);
    assert.deepEqual(results[2].hits[0].geo_distance_meters, { depot: 557 });
    assert.equal(results[3].code, 404);
  });
});
