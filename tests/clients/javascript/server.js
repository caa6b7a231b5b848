// Starts the server that `SHRIKE` names, with the sample shop in it.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Typesense from "typesense";

const KEY = "javascript-test-key";
const PATIENCE_SECONDS = 30;

function portOnceReady(server) {
  return new Promise((resolve, reject) => {
    let log = "";
    const fail = () => reject(new Error(`The server did not start:\n${log}`));
    setTimeout(fail, PATIENCE_SECONDS * 1000).unref();
    server.on("error", reject).on("close", fail);
    server.stderr.on("data", (text) => {
      log += text;
      const ready = log.match(/listening on http:\/\/127\.0\.0\.1:(\d+).*ready/s);
      if (ready) resolve(Number(ready[1]));
    });
  });
}

async function addShop(client) {
  const read = (name) => readFile(new URL(`../shop/${name}`, import.meta.url), "utf8");
  await client.collections().create(JSON.parse(await read("schema.json")));
  const products = (await read("products.jsonl")).trim().split("\n");
  await client
    .collections("shop")
    .documents()
    .import(products.map((line) => JSON.parse(line)));
}

/** Gives a client, its settings and `stop`. The settings allow no retry, which would hide a failure. */
export async function startServer() {
  const folder = await mkdtemp(join(tmpdir(), "shrike-"));
  const flags = ["--api-key", KEY, "--listen", "127.0.0.1:0", "--cores", "2", "--spin-us", "0"];
  const server = spawn(process.env.SHRIKE, ["serve", "--data-dir", join(folder, "data"), ...flags], {
    env: {},
    stdio: ["ignore", "ignore", "pipe"],
  });
  const stop = async () => {
    if (server.kill("SIGKILL")) await once(server, "exit");
    await rm(folder, { recursive: true });
  };
  try {
    const settings = {
      nodes: [{ host: "127.0.0.1", port: await portOnceReady(server), protocol: "http" }],
      apiKey: KEY,
      numRetries: 0,
      connectionTimeoutSeconds: PATIENCE_SECONDS,
      logLevel: "silent",
    };
    const client = new Typesense.Client({ ...settings });
    await addShop(client);
    return { client, settings, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
