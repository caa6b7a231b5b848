// The console in Chromium. What it claims to have done is checked through the API.

import assert from "node:assert/strict";
import { after, afterEach, before, beforeEach, describe, it } from "node:test";
import { gzipSync } from "node:zlib";
import { expectTexts, launch, watchedPage } from "../javascript/browser.js";
import { startServer } from "../javascript/server.js";

describe("The console", () => {
  let server, client, origin, browser, page, problems;

  before(async () => {
    server = await startServer();
    [client, origin] = [server.client, `http://127.0.0.1:${server.settings.nodes[0].port}`];
    browser = await launch();
  });
  after(async () => {
    await browser?.close();
    await server?.stop();
  });

  beforeEach(async () => {
    ({ page, problems } = await watchedPage(browser));
    await page.goto(`${origin}/console`);
    await signIn(server.settings.apiKey);
    await page.locator("h1").waitFor();
  });
  afterEach(async () => {
    await page.close();
    // The browser notes each refusal by the API, and some tests ask for one.
    const unexpected = problems.filter((problem) => !/status of 4\d\d/.test(problem));
    assert.deepEqual(unexpected, []);
  });

  const shows = (selector, expected) => expectTexts(page, selector, expected);
  const go = (address) => page.goto(`${origin}/console#${address}`);
  const press = (name) => page.getByRole("button", { name, exact: true }).click();
  const field = (label) => page.getByLabel(label, { exact: true });
  const warned = (cause) => page.getByRole("alert").filter({ hasText: cause }).waitFor();

  async function signIn(key) {
    await field("API key").fill(key);
    await press("Sign in");
  }

  /** Presses a dialog's button, and waits until it has worked. */
  async function confirm(name) {
    await page.getByRole("dialog").getByRole("button", { name, exact: true }).click();
    await page.getByRole("dialog").waitFor({ state: "detached" });
  }

  async function create(name, fields, documents) {
    await client.collections().create({ name, fields, enable_nested_fields: true });
    if (documents) await client.collections(name).documents().import(documents);
    return client.collections(name);
  }

  async function drop(name, content) {
    const dataTransfer = await page.evaluateHandle(
      ([name, bytes]) => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([new Uint8Array(bytes)], name));
        return transfer;
      },
      [name, [...Buffer.from(content)]],
    );
    await page.locator(".drop").dispatchEvent("drop", { dataTransfer });
  }

  it("asks for a key, and forgets it on signing out", async () => {
    await press("Sign out");
    await signIn("wrong");
    await warned("not valid");
    assert.equal(await page.evaluate(() => sessionStorage.length + localStorage.length), 0);
  });

  it("searches as you type, with highlights, facets, sorting and explain", async () => {
    await go("collections/shop/search");
    await shows(".summary strong", ["12 found"]);
    await field("Query").pressSequentially("lantren");
    await shows(".summary strong", ["7 found"]);
    assert.match(await page.getByRole("status").textContent(), /read “lantren” as “lantern”/);

    await page.getByLabel("Tarn, Inc.").check();
    await shows(".hit h3", ["Pocket Lantern", "Paper Lantern"]);
    await shows(".hit h3 mark", ["Lantern", "Lantern"]);
    await shows("[aria-label=brand] small", ["3", "2", "2"]);
    await field("Order").selectOption("name:asc");
    await shows(".hit h3", ["Paper Lantern", "Pocket Lantern"]);

    await field("Explain").check();
    await shows("span.stage >> nth=0", ["plan"]);
    assert.match(await page.locator(".hit footer").first().textContent(), /^words matched 1 .* cost 2/);
    await field("Filter").fill("nope:1");
    await warned("nope");
  });

  it("never takes a document's text for markup", async () => {
    const markup = '<img src=x onerror="document.title=1"> <mark>fox</mark> & `co`';
    const name = "<b>odd/name";
    await create(name, [{ name: "<i>t", type: "string", facet: true }], [{ id: "<u>", "<i>t": markup }]);
    await page.reload();
    await page.getByRole("link", { name }).click();
    await shows("h1", [name]);
    await field("Query").fill("fox");
    await shows(".hit mark", ["fox"]);
    await page.locator(".facets input").check();
    await shows(".hit h3", [markup]);
    await page.getByRole("link", { name: "Documents" }).click();
    await shows("td .clipped", ["<u>", markup]);
    assert.equal(await page.locator("main :is(img, b, u)").count(), 0);

    // Were the page's own code to try, the browser would refuse.
    await assert.rejects(
      page.evaluate(() => Object.assign(document.body, { innerHTML: "<b>x</b>" })),
      /TrustedHTML/,
    );
    assert.match(problems.pop(), /TrustedHTML/);
  });

  it("pages through documents, and adds, edits and deletes them", async () => {
    const fields = [
      { name: "t", type: "string" },
      { name: "secret", type: "string", store: false, optional: true },
    ];
    const first = '{"id":"..","t":"a","secret":"hush","big":9007199254740993,"o":{"keep":1,"lose":2}}';
    const rest = Array.from({ length: 24 }, (_, at) => JSON.stringify({ id: `d${at}`, t: "b" }));
    const notes = await create("notes", fields, [first, ...rest].join("\n"));
    await go("collections/notes/documents");
    await shows(".summary strong", ["25 found"]);

    await page.getByRole("button", { name: "Edit" }).first().click();
    const text = await field("Document").inputValue();
    assert.match(text, /9007199254740993/);
    await field("Document").fill(text.replace('"a"', "[]"));
    await press("Save");
    await warned("`t`");
    await field("Document").fill(
      text
        .replace('"a"', '"z"')
        .replace(/,\s*"lose": 2/, "")
        .replace("993", "995"),
    );
    await confirm("Save");
    const stored = await notes.documents().export({ filter_by: "secret:hush" });
    assert.equal(stored, '{"id":"..","t":"z","big":9007199254740995,"o":{"keep":1}}');

    await press("Delete ..");
    await press("Delete");
    await warned("cannot put");
    await press("Cancel");
    await press("Next");
    await shows("td:first-child", ["d19", "d20", "d21", "d22", "d23"]);
    await press("Delete d20");
    await confirm("Delete");
    await shows("td:first-child", ["d19", "d21", "d22", "d23"]);

    await press("Add a document");
    await field("Document").fill('{"id": "new", "t": "c"}');
    await confirm("Add");
    await field("Filter").fill("t:c");
    await shows("td:first-child", ["new"]);
    assert.equal((await notes.retrieve()).num_documents, 25);
  });

  it("keeps a wide row's buttons in view", async () => {
    const wide = Object.fromEntries([..."abcdef"].map((name) => [name, "word ".repeat(20)]));
    await create("wide", [{ name: "a", type: "string" }], [{ ...wide, id: "x".repeat(40) }]);
    await go("collections/wide/documents");
    const { x, width } = await page.getByRole("button", { name: /^Delete/ }).boundingBox();
    assert.ok(x + width <= page.viewportSize().width, `It ends at ${x + width}.`);
  });

  it("adds, changes and drops fields, and drops the collection", async () => {
    const huts = await create("huts", [{ name: "name", type: "string" }], [{ name: "Eagle", beds: 4 }]);
    await go("collections/huts/schema");
    await press("Add a field");
    await field("Name").fill("beds");
    await field("Type").selectOption("int32");
    await confirm("Save");
    await press("Change name");
    await field("facet").check();
    await confirm("Save");
    const result = await huts.documents().search({ q: "*", facet_by: "name", sort_by: "beds:asc" });
    assert.equal(result.facet_counts[0].counts[0].value, "Eagle");
    await press("Drop beds");
    await confirm("Drop");
    await shows("td:first-child", ["name"]);
    await press("Drop the collection huts");
    await confirm("Drop");
    assert.equal(await huts.exists(), false);
  });

  it("writes synonyms that searches then use", async () => {
    const found = async (q) => {
      const options = { q, query_by: "name", num_typos: 0 };
      return (await client.collections("shop").documents().search(options)).found;
    };
    await go("collections/shop/synonyms");
    await press("Add synonyms");
    await page.getByLabel("Words or phrases").fill("lantern, glim");
    await confirm("Save");
    assert.equal(await found("glim"), await found("lantern"));
    await press("Edit");
    await page.getByLabel("Words or phrases").fill("lantern\nflambeau");
    await confirm("Save");
    await shows("td .chip", ["lantern", "flambeau"]);
    await page.getByRole("button", { name: /^Delete/ }).click();
    await confirm("Delete");
    assert.deepEqual([await found("glim"), await found("flambeau")], [0, 0]);
  });

  it("makes a key, shows it once, and deletes it", async () => {
    await go("keys");
    await press("Make a key");
    await field("Description").fill("shop front");
    await confirm("Make");
    const headers = { "X-API-Key": await page.getByLabel("The new key").inputValue() };
    const status = async (path) => (await fetch(`${origin}/collections${path}`, { headers })).status;
    assert.deepEqual([await status("/shop/documents/search?q=*"), await status("")], [200, 401]);
    await press("Delete shop front");
    await confirm("Delete");
    assert.equal(await status("/shop/documents/search?q=*"), 401);
  });

  it("makes a collection of a dropped CSV", async () => {
    const rows = [
      'a,007,-3,1,true,"Said ""hi"",\nand left"',
      "b,012,4,2.5,false,",
      "c,1,2,3,true,x,y",
      "a,1,,,,",
    ];
    await go("new");
    await drop("agents.csv.gz", gzipSync(`\ufeffid,code,n,x,ok,note\r\n${rows.join("\r\n")}\r\n`));
    await press("Create and import");
    await shows(".summary", ["2 imported, 2 failed"]);
    await shows("td:first-child", ["5", "6"]);
    const agents = client.collections("agents");
    const types = (await agents.retrieve()).fields.map(({ type }) => type);
    assert.deepEqual(types, ["string", "int64", "float", "bool", "string"]);
    const note = 'Said "hi",\nand left';
    assert.deepEqual(await agents.documents("a").retrieve(), {
      id: "a",
      code: "007",
      n: -3,
      x: 1,
      ok: true,
      note,
    });
    await page.getByRole("link", { name: "Search agents" }).click();
    await shows(".summary strong", ["2 found"]);
  });

  it("imports JSON Lines in batches, and a JSON array", async () => {
    const lines = Array.from({ length: 3000 }, (_, n) =>
      JSON.stringify({ id: `${n}`, n, pad: "é".repeat(1000) }),
    );
    lines.splice(2500, 1, "", "{broken");
    const numbers = await create("numbers", [{ name: "n", type: "int64" }]);
    await go("collections/numbers/import");
    await field("File").setInputFiles({
      name: "n.jsonl",
      mimeType: "",
      buffer: Buffer.from(lines.join("\n")),
    });
    await shows(".summary", ["2,999 imported, 1 failed"]);
    await shows("td:first-child", ["2502"]);
    await shows("a[aria-current] small", ["2,999"]);

    await field("If the id exists").selectOption("upsert");
    await drop("n.json", '\n[{"id": "0", "n": 9223372036854775807}]');
    await shows(".summary", ["1 imported, 0 failed"]);
    assert.equal(
      await numbers.documents().export({ filter_by: "id:0" }),
      '{"id":"0","n":9223372036854775807}',
    );
  });

  it("changes no value to fit a field, and takes a number for an id", async () => {
    const parts = await create("parts", [
      { name: "n", type: "int64" },
      { name: ".*", type: "auto" },
    ]);
    await go("collections/parts/import");
    await drop("parts.csv", "id|n|t\na|0|x\nb|007|x\nc|8");
    await shows(".summary", ["1 imported, 2 failed"]);
    await shows("td:first-child", ["3", "4"]);
    await drop("parts.jsonl", '{"id": 1, "n": 1}\n{"id": 9007199254740993, "n": 2}\n{"id": "d", "n": 4.5}');
    await shows(".summary", ["2 imported, 1 failed"]);
    await drop("parts.json", '[{"id": 3, "n": 3}]');
    await shows(".summary", ["1 imported, 0 failed"]);
    const stored = (await parts.documents().export()).split("\n").map((line) => JSON.parse(line));
    assert.deepEqual(
      stored.map(({ id, n }) => `${id}=${n}`),
      ["a=0", "1=1", "9007199254740993=2", "3=3"],
    );
  });

  it("charts each core's load as it happens", async () => {
    await go("live");
    await field("Requests").selectOption("delete");
    await shows("td:first-child", ["Core 0", "Core 1"]);
    await shows(".tiles dd >> nth=2", ["–"]);
    let isLoading = true;
    const load = async () => {
      while (isLoading) await client.collections("shop").documents("none").delete({ ignore_not_found: true });
    };
    const loading = load();
    try {
      await page.locator(".tiles dd").nth(2).filter({ hasText: /^\d/ }).waitFor();
      const latencies = page.getByRole("img", { name: "Median latency" }).locator(".line");
      const paths = await latencies.evaluateAll((lines) => lines.map((line) => line.getAttribute("d")));
      assert.ok(paths.length === 2 && paths.some((path) => /^M[\d. ]+L/.test(path)), paths.join());
    } finally {
      isLoading = false;
      await loading;
    }
  });
});
