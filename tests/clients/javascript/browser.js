// Chromium, and pages that note whatever goes wrong in them.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { chromium } from "playwright-core";

const PATIENCE_MS = 15_000;

function findChromium() {
  const folders = process.env.PATH.split(delimiter);
  const paths = folders.flatMap((folder) => [join(folder, "chromium"), join(folder, "chromium-browser")]);
  return process.env.CHROMIUM || paths.find(existsSync) || assert.fail("Install Chromium, or set CHROMIUM.");
}

export function launch() {
  return chromium.launch({ executablePath: findChromium(), args: ["--disable-gpu", "--disable-quic"] });
}

/** A page, and a list that gains its errors and whatever it loads from another host. */
export async function watchedPage(browser, options) {
  const [page, problems] = [await browser.newPage(options), []];
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
  page.on("request", (request) => {
    if (new URL(request.url()).hostname !== "127.0.0.1") problems.push(`It loads ${request.url()}`);
  });
  return { page, problems };
}

/** Waits until the elements that `selector` finds hold these texts. */
export async function expectTexts(page, selector, expected) {
  const deadline = Date.now() + PATIENCE_MS;
  const texts = () => page.locator(selector).allTextContents();
  while (!isDeepStrictEqual(await texts(), expected) && Date.now() < deadline) await sleep(20);
  assert.deepEqual(await texts(), expected);
}
