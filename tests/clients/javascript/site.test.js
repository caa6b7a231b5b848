// Keys, aliases, presets, curation and analytics, through the official JavaScript client.

import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";
import Typesense from "typesense";
import { startServer } from "./server.js";

const { Errors } = Typesense;

async function found(client, parameters, name = "shop") {
  const search = { query_by: "name", ...parameters };
  const { hits } = await client.collections(name).documents().search(search);
  return hits.map((hit) => Number(hit.document.id));
}

describe("A public site", () => {
  let server, client;
  before(async () => {
    server = await startServer();
    client = server.client;
  });
  after(() => server?.stop());

  it("searches with a scoped key until its parent is deleted", async () => {
    const key = await client
      .keys()
      .create({ description: "site", actions: ["documents:search"], collections: ["shop"] });
    assert.deepEqual((await client.keys().retrieve()).keys, [await client.keys(key.id).retrieve()]);
    const signed = { filter_by: "brand:=Okapi && price:>100", include_fields: ["id", "name"] };
    const apiKey = client.keys().generateScopedSearchKey(key.value, signed);
    const visitor = new Typesense.SearchClient({ ...server.settings, apiKey });
    const search = () =>
      visitor.multiSearch.perform({ searches: [{ collection: "shop", q: "lantern", query_by: "name" }] });
    assert.deepEqual(
      (await search()).results[0].hits.map((hit) => hit.document),
      [{ id: "3", name: "Brass Lantern" }],
    );
    await client.keys(key.id).delete();
    await assert.rejects(search, Errors.RequestUnauthorized);
  });

  it("uses aliases, presets and stopwords", async () => {
    const alias = await client.aliases().upsert("store", { collection_name: "shop" });
    const preset = await client.presets().upsert("dear", { value: { sort_by: ["price:desc"], per_page: 1 } });
    const set = await client.stopwords().upsert("plain", { stopwords: ["storm"] });
    assert.deepEqual(
      await found(client, { q: "storm lantern", preset: "dear", stopwords: "plain" }, "store"),
      [3],
    );
    assert.deepEqual(await client.aliases().retrieve(), { aliases: [alias] });
    assert.deepEqual(await client.presets().retrieve(), {
      presets: [await client.presets("dear").retrieve()],
    });
    assert.deepEqual(await client.stopwords("plain").retrieve(), { stopwords: set });
    assert.deepEqual(await client.aliases("store").delete(), alias);
    assert.deepEqual(await client.presets("dear").delete(), preset);
    assert.deepEqual(await client.stopwords("plain").delete(), { id: "plain" });
  });

  it("uses sets of synonyms and curations", async () => {
    const [words, rules] = [client.synonymSets("words"), client.curationSets("rules")];
    await words.upsert({ items: [] });
    const synonym = await words.items().upsert("1", { synonyms: ["rucksack", "backpack"] });
    await rules.upsert({ items: [] });
    const pin = {
      id: "1",
      rule: { query: "rucksack", match: "exact" },
      includes: [{ id: "7", position: 1 }],
    };
    const curation = await rules.items("1").upsert(pin);
    await client.collections("shop").update({ synonym_sets: ["words"], curation_sets: ["rules"] });
    assert.deepEqual(await found(client, { q: "rucksack" }), [7, 8]);
    assert.deepEqual(await client.synonymSets().retrieve(), [{ name: "words", items: [synonym] }]);
    assert.deepEqual(await client.curationSets().retrieve(), [{ name: "rules", items: [curation] }]);
    assert.deepEqual(await words.items().retrieve(), [await words.items("1").retrieve()]);
    assert.deepEqual(await rules.items().retrieve(), [await rules.items("1").retrieve()]);
    assert.deepEqual(await words.items("1").delete(), { id: "1" });
    assert.deepEqual(await rules.delete(), { name: "rules" });
    assert.deepEqual(await found(client, { q: "rucksack", num_typos: 0 }), []);
  });

  it("uses a collection's own synonyms and overrides", async () => {
    const shop = client.collections("shop");
    await shop.synonyms().upsert("s", { root: "pot", synonyms: ["kettle"] });
    await shop.overrides().upsert("o", { rule: { query: "boiler", match: "exact" }, replace_query: "pot" });
    assert.deepEqual(await found(client, { q: "boiler" }), [7]);
    assert.deepEqual(await shop.synonyms().retrieve(), { synonyms: [await shop.synonyms("s").retrieve()] });
    assert.deepEqual(await shop.overrides().retrieve(), {
      overrides: [await shop.overrides("o").retrieve()],
    });
    assert.deepEqual(
      [await shop.synonyms("s").delete(), await shop.overrides("o").delete()],
      [{ id: "s" }, { id: "o" }],
    );
  });

  it("sends events to analytics rules", async () => {
    const { analytics } = client;
    await analytics.rules().create({ name: "log", type: "log", collection: "shop", event_type: "click" });
    const rule = await analytics.rules().upsert("log", { rule_tag: "all" });
    assert.deepEqual(await analytics.rules().retrieve("all"), [rule]);
    await analytics
      .events()
      .create({ name: "log", event_type: "click", data: { doc_id: "7", user_id: "u", q: "pot" } });
    const { events } = await analytics.events().retrieve({ user_id: "u", name: "log", n: 5 });
    assert.deepEqual(
      events.map((event) => [event.doc_id, event.query]),
      [["7", "pot"]],
    );
    assert.deepEqual(await analytics.rules("log").delete(), rule);
  });
});
