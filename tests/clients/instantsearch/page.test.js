// An InstantSearch page in Chromium. It has another origin than the server, so CORS is tested too.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { after, afterEach, before, beforeEach, describe, it } from "node:test";
import { expectTexts, launch, watchedPage } from "../javascript/browser.js";
import { startServer } from "../javascript/server.js";

async function serveSite(settings) {
  const read = (path) => readFileSync(new URL(path, import.meta.url));
  const files = {
    "/": read("index.html"),
    "/shop.js": read("shop.js"),
    "/settings.js": `window.settings = ${JSON.stringify(settings)};`,
    "/instantsearch.js": read("../node_modules/instantsearch.js/dist/instantsearch.production.min.js"),
    "/adapter.js": read(
      "../node_modules/typesense-instantsearch-adapter/dist/typesense-instantsearch-adapter.min.js",
    ),
  };
  const site = createServer(({ url }, response) => {
    response.writeHead(url in files ? 200 : 404, {
      "Content-Type": url === "/" ? "text/html" : "text/javascript",
    });
    response.end(files[url]);
  });
  await once(site.listen(0, "127.0.0.1"), "listening");
  return site;
}

describe("An InstantSearch page", () => {
  let server, site, browser, page, problems;

  before(async () => {
    server = await startServer();
    site = await serveSite(server.settings);
    browser = await launch();
  });
  after(async () => {
    await browser?.close();
    site?.close();
    await server?.stop();
  });

  beforeEach(async () => {
    ({ page, problems } = await watchedPage(browser));
    await page.goto(`http://127.0.0.1:${site.address().port}/`);
    await shows("#stats", ["12 found"]);
  });
  afterEach(async () => {
    await page.close();
    assert.deepEqual(problems, []);
  });

  const shows = (selector, expected) => expectTexts(page, selector, expected);
  const type = (text) => page.locator("#search input").pressSequentially(text);

  it("marks a prefix, then forgives a typo", async () => {
    await type("lant");
    await shows("#hits mark", ["Lant", "Lant", "Lant", "Lant"]);
    await type("ren");
    await shows("#hits mark", ["Lantern", "Lantern", "Lantern", "Lantern"]);
    await shows("#hits li", ["Storm Lantern", "Pocket Lantern", "Solar Lantern Kit", "Paper Lantern"]);
    await shows("#stats", ["7 found"]);
  });

  it("refines by brand and by price", async () => {
    await type("lantern");
    await shows("#brands .ais-RefinementList-count", ["3", "2", "2"]);
    await page.getByLabel("Tarn, Inc.").click();
    await shows("#hits li", ["Pocket Lantern", "Paper Lantern"]);
    // The other brands keep their counts, and the price box learns the range of what is left.
    await shows("#brands .ais-RefinementList-count", ["3", "2", "2"]);
    assert.equal(await page.locator("#price input").first().getAttribute("placeholder"), "6");

    await page.getByLabel("Okapi").click();
    await shows("#stats", ["4 found"]);
    await page.locator("#price input").first().fill("10");
    await page.locator("#price input").last().fill("100");
    await page.locator("#price button").click();
    await shows("#hits li", ["Pocket Lantern", "Solar Lantern Kit"]);
    await shows("#brands .ais-RefinementList-count", ["3", "1", "1"]);
    if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT });
  });

  it("sorts and pages", async () => {
    await page.locator("#sort select").selectOption({ label: "Cheapest" });
    await shows("#hits li", ["Paper Lantern", "Lantern", "Land Compass", "Pocket Lantern"]);
    await shows("#pages .ais-Pagination-item--page", ["1", "2", "3"]);
    await page.locator("#pages .ais-Pagination-item--page a").last().click();
    await shows("#hits li", ["Solar Lantern Kit", "Trail Backpack", "Brass Lantern", "Sleeping Bag"]);
  });
});
