// A collection's fields: showing, adding, changing and dropping them, and dropping it all.

import { call } from "./api.js";
import { ask, button, chips, count, destroyer, h, labelled, select, submit, table } from "./dom.js";

const SCALARS = ["string", "int32", "int64", "float", "bool", "geopoint", "object"];
const TYPES = [...SCALARS.flatMap((type) => [type, `${type}[]`]), "geopolygon", "string*", "auto"];
const OPTIONS = /** @type {const} */ (["optional", "facet", "sort", "infix", "stem", "index"]);

/** @param {Field} field */
function traits(field) {
  return [
    ...OPTIONS.filter((option) => option !== "index" && field[option]),
    field.index === false ? "not indexed" : "",
    field.store === false ? "not stored" : "",
    field.locale ? `locale ${field.locale}` : "",
    field.reference ? `refers to ${field.reference}` : "",
  ].filter(Boolean);
}

/**
 * @param {Collection} collection
 * @param {Context} context
 */
export function schemaView(collection, context) {
  const path = ["collections", collection.name];
  const alter = (/** @type {object[]} */ fields) =>
    call("PATCH", path, { body: { fields } }).then(context.redraw);

  /** @param {Field} [old] None for a new field. */
  const edit = (old) => {
    const field = old ?? { name: "", type: "string", optional: true, index: true };
    const name = h("input", { value: field.name, required: true, readOnly: old !== undefined });
    const type = Object.assign(select("Type", TYPES), { value: field.type });
    const boxes = OPTIONS.map((id) =>
      h("input", { type: "checkbox", name: id, checked: field[id] === true }),
    );
    const controls = [
      labelled("Name", name),
      labelled("Type", type),
      h("div", "toolbar", ...boxes.map((box) => labelled(box.name, box))),
      h("p", "hint", "The collection is indexed again. Searches and writes go on meanwhile."),
    ];
    ask(old ? `Change ${old.name}` : "Add a field", controls, submit("Save"), () => {
      // What is not ticked and was not set is left to the server, whose defaults depend on the type.
      const set = boxes
        .filter((box) => box.checked || box.name in field)
        .map((box) => [box.name, box.checked]);
      const added = { ...field, name: name.value, type: type.value, ...Object.fromEntries(set) };
      return alter(old ? [{ name: old.name, drop: true }, added] : [added]);
    });
  };

  const rows = collection.fields.map((field) => {
    const loss =
      field.store === false ? "Its values are discarded." : "Documents keep its values, unindexed.";
    const drop = destroyer("Drop", field.name, loss, () => alter([{ name: field.name, drop: true }]));
    const change = Object.assign(
      button("Change", () => edit(field), "quiet"),
      { ariaLabel: `Change ${field.name}` },
    );
    return [
      h("strong", "", field.name),
      h("code", "", field.type),
      chips(traits(field)),
      h("div", "actions", change, drop),
    ];
  });
  const loss = `Its ${count(collection.num_documents ?? 0)} documents are deleted. This cannot be undone.`;
  const dropAll = destroyer("Drop", `the collection ${collection.name}`, loss, async () => {
    await call("DELETE", path);
    location.hash = "";
  });
  dropAll.textContent = "Drop the collection";
  return h(
    "div",
    "stack",
    h(
      "div",
      "actions",
      dropAll,
      button("Add a field", () => edit(), "primary"),
    ),
    table(["Field", "Type", "Options", ""], rows, "No fields."),
    h("details", "card", h("summary", "", "As JSON"), h("pre", "", JSON.stringify(collection, null, 2))),
  );
}
