// Browsing, adding, editing and deleting documents.

import { call, isObject, latestOnly, parseObject, shown } from "./api.js";
import { ask, button, count, destroyer, failure, fill, h, jsonEditor, pager, submit, table } from "./dom.js";
import { shortened } from "./hit.js";

const PER_PAGE = 20;
const MAX_COLUMNS = 6;

/**
 * The update that turns `before` into `after`. Sending only that keeps values that are not
 * stored for replies, and what others have written meanwhile.
 * @param {JsonObject} before
 * @param {JsonObject} after
 * @returns {JsonObject}
 */
function changes(before, after) {
  const removed = Object.keys(before).filter((name) => !Object.hasOwn(after, name));
  const changed = Object.entries(after)
    .filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name]))
    .map(([name, value]) => {
      const old = before[name];
      return [name, isObject(old) && isObject(value) ? changes(old, value) : value];
    });
  return Object.fromEntries([...removed.map((name) => [name, null]), ...changed]);
}

/**
 * @param {Collection} collection
 * @param {Doc} document
 * @param {() => Promise<unknown>} then
 */
export function editDocument({ name }, document, then) {
  const editor = jsonEditor("Document", document);
  ask(`Edit ${document.id}`, [editor], submit("Save"), async () => {
    const body = changes(document, parseObject(editor.value));
    if ("id" in body) throw new Error("A document's id cannot change.");
    const request = { query: { action: "update" }, body: { ...body, id: document.id } };
    await call("POST", ["collections", name, "documents"], request);
    await then();
  });
}

/** @param {Field} field */
function blank({ type }) {
  if (type.endsWith("[]")) return [];
  return { string: "", bool: false, object: {}, geopoint: [0, 0], geopolygon: [] }[type] ?? 0;
}

/**
 * @param {Collection} collection
 * @param {Context} context
 */
export function documentsView(collection, context) {
  const path = ["collections", collection.name, "documents"];
  const filter = h("input", { className: "code", ariaLabel: "Filter", placeholder: "Filter, as in id:42" });
  const [list, nextSignal] = [h("div", "stack"), latestOnly(context.signal)];
  /** Where each page that has been reached begins. @type {Record<string, string>[]} */
  const starts = [{}];

  /** @param {number} page */
  async function load(page) {
    const signal = nextSignal();
    const reload = () => Promise.all([load(page), context.recount()]);
    try {
      const query = { filter_by: filter.value, limit: String(PER_PAGE), ...starts[page] };
      /** @type {{ found: number, documents: Doc[], next_cursor: string | null }} */
      const { found, documents, next_cursor } = await call("GET", path, { query, signal });
      if (next_cursor) starts[page + 1] = { cursor: next_cursor };
      const texts = documents.flatMap((own) =>
        Object.keys(own).filter((name) => typeof own[name] === "string"),
      );
      const columns = [...new Set(["id", ...texts, ...documents.flatMap(Object.keys)])].slice(0, MAX_COLUMNS);
      const row = (/** @type {Doc} */ document) => {
        const remove = () => call("DELETE", [...path, document.id]).then(reload);
        const edit = button("Edit", () => editDocument(collection, document, reload), "quiet");
        const cells = columns.map((name) => {
          const text = shortened(shown(document[name]));
          return h("span", { className: "clipped", title: text }, text);
        });
        return [
          ...cells,
          h("div", "actions", edit, destroyer("Delete", document.id, "This cannot be undone.", remove)),
        ];
      };
      fill(
        list,
        h(
          "p",
          { className: "summary", role: "status" },
          h("strong", "", `${count(found)} found`),
          ", oldest first",
        ),
        table([...columns, ""], documents.map(row), "No documents."),
        pager(page, next_cursor !== null, load),
      );
    } catch (error) {
      if (!signal.aborted) fill(list, failure(error));
    }
  }

  const add = () => {
    const required = collection.fields.filter((field) => !field.optional);
    const editor = jsonEditor(
      "Document",
      Object.fromEntries(required.map((field) => [field.name, blank(field)])),
    );
    ask("Add a document", [editor], submit("Add"), async () => {
      await call("POST", path, { body: editor.value });
      await Promise.all([load(0), context.recount()]);
    });
  };
  filter.oninput = () => load(0);
  load(0);
  return h("div", "stack", h("div", "toolbar", filter, button("Add a document", add, "primary")), list);
}
