// Importing a dropped file, into a collection or as a new one.

import { call, linkTo, parseObject, send } from "./api.js";
import { count, failure, fill, form, h, jsonEditor, labelled, select, submit, table } from "./dom.js";
import { guessFields, open } from "./records.js";

const BATCH_CHARACTERS = 2 << 20;
const SAMPLED_DOCUMENTS = 10_000;
const MAX_LISTED_FAILURES = 100;

/** @param {(file: File) => Promise<unknown>} take */
function dropZone(take) {
  const problem = h("div", "problem");
  const input = h("input", { type: "file", ariaLabel: "File" });
  const hint = h("span", "hint", "JSON Lines, a JSON array, CSV or TSV, plain or in gzip");
  const zone = h("label", "drop", h("strong", "", "Drop a file here, or choose one"), hint, input);
  const accept = async (/** @type {File | undefined} */ file) => {
    if (!file || input.disabled) return;
    input.disabled = true;
    fill(problem);
    await take(file).catch((error) => fill(problem, failure(error)));
    Object.assign(input, { disabled: false, value: "" });
  };
  input.onchange = () => accept(input.files?.[0]);
  zone.ondragover = (event) => {
    event.preventDefault();
    zone.classList.add("over");
  };
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = (event) => {
    event.preventDefault();
    zone.classList.remove("over");
    accept(event.dataTransfer?.files[0]);
  };
  return [zone, problem];
}

/**
 * Sends a file in batches, and shows in `report` how that goes. It goes on if the user leaves the view.
 * @param {File} file
 * @param {Collection} collection
 * @param {string} action
 * @param {HTMLElement} report
 */
async function upload(file, { name, fields }, action, report) {
  const progress = h("progress", { max: file.size, value: 0 });
  const status = h("p", { className: "summary", role: "status" }, `Reading ${file.name}`);
  fill(report, h("div", "card stack", status, progress));
  const { isTable, entries } = await open(file, fields, (bytes) => Object.assign(progress, { value: bytes }));
  // A schema with a pattern would by default cut 4.5 to fit an integer.
  const query = { action, dirty_values: isTable ? "coerce_or_reject" : "reject" };
  /** @type {[line: number, cause: string][]} */
  const failures = [];
  let [imported, failed, characters] = [0, 0, 0];
  let batch = /** @type {import("./records.js").Entry[]} */ ([]);

  /** @type {(line: number, cause: string) => void} */
  const fail = (line, cause) => {
    failed += 1;
    if (failures.length < MAX_LISTED_FAILURES) failures.push([line, cause]);
  };
  const flush = async () => {
    const body = batch.map(({ text }) => text).join("\n");
    const path = ["collections", name, "documents", "import"];
    const results = body ? (await send("POST", path, { query, body })).split("\n") : [];
    batch.forEach(({ line }, at) => {
      const { success, error } = JSON.parse(results[at] ?? "{}");
      if (success) imported += 1;
      else fail(line, error ?? "The server gave no result for it.");
    });
    [batch, characters] = [[], 0];
    fill(status, h("strong", "", `${count(imported)} imported`), `, ${count(failed)} failed`);
  };
  for await (const entry of entries) {
    if (entry.problem) fail(entry.line, entry.problem);
    else batch.push(entry);
    characters += entry.text.length;
    if (characters >= BATCH_CHARACTERS) await flush();
  }
  await flush();
  progress.replaceWith(h("a", { href: linkTo(name, "search") }, `Search ${name}`));
  if (failed > 0)
    report.append(
      table(
        ["Line", "Why it failed"],
        failures.sort(([a], [b]) => a - b),
      ),
    );
}

/**
 * @param {Collection} collection
 * @param {Context} context
 */
export function importView(collection, context) {
  const report = h("div", "stack");
  const action = select("If the id exists", [
    ["create", "Refuse the document"],
    ["upsert", "Replace the old one"],
    ["emplace", "Merge it into the old one"],
  ]);
  const zone = dropZone((file) => upload(file, collection, action.value, report).finally(context.recount));
  return h("div", "stack", h("div", "toolbar", labelled("If the id exists", action)), zone, report);
}

/** @param {File} file */
async function guessSchema(file) {
  const { isTable, entries } = await open(file);
  const sample = [];
  for await (const { text } of entries) {
    try {
      if (sample.push(parseObject(text)) === SAMPLED_DOCUMENTS) break;
    } catch {
      // The import reports it, with its line.
    }
  }
  if (sample.length === 0) throw new Error(`${file.name} holds no documents.`);
  const fields = guessFields(sample, isTable);
  const nests = fields.some(({ type }) => type.startsWith("object"));
  return { name: file.name.split(".")[0], ...(nests && { enable_nested_fields: true }), fields };
}

/** @param {Context} context */
export function newCollectionView(context) {
  const below = h("div", "stack");
  /**
   * @param {object} schema
   * @param {File} [file]
   */
  const offer = (schema, file) => {
    const editor = Object.assign(jsonEditor("Schema", schema), { autofocus: false, rows: file ? 18 : 10 });
    // A field on each line. A string cannot hold a line break, so only the layout changes.
    editor.value = editor.value.replace(/\n {6}|\n {4}(?=\})/g, " ");
    const create = async () => {
      /** @type {Collection} */
      const created = await call("POST", ["collections"], { body: editor.value });
      if (!file) return location.assign(linkTo(created.name, "import"));
      await upload(file, created, "create", below).catch((error) => below.append(failure(error)));
      await context.recount();
    };
    const title = file ? `A schema for ${file.name}, to change as you like` : "Or begin with a schema";
    const send = submit(file ? "Create and import" : "Create");
    fill(below, h("div", "card", form("stack", [h("h2", "", title), editor], [send], create)));
  };
  offer({ name: "", fields: [{ name: ".*", type: "auto" }] });
  return h(
    "div",
    "stack",
    dropZone(async (file) => offer(await guessSchema(file), file)),
    below,
  );
}
