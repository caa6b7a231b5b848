// The synonyms that act on a collection: its own, and those of the sets that it names.

import { call } from "./api.js";
import { ask, button, chips, destroyer, entries, fill, h, labelled, pager, submit, table } from "./dom.js";

const PER_PAGE = 50;

/**
 * @param {Collection} collection
 * @param {Context} context
 */
export async function synonymsView({ name }, context) {
  /** @type {{ synonyms: Synonym[] }} */
  const everywhere = await call("GET", ["synonyms"], context);
  const synonyms = everywhere.synonyms.filter((synonym) => synonym.collection === name);
  const ownSet = `${name}_synonyms_index`;
  /** @type {(set: string, id: string) => string[]} */
  const pathOf = (set, id) =>
    set === ownSet ? ["collections", name, "synonyms", id] : ["synonym_sets", set, "items", id];

  /** @param {Synonym} [old] None for a new one. */
  const edit = (old) => {
    const words = h("textarea", { value: old?.synonyms.join("\n") ?? "", required: true, rows: 5 });
    const root = h("input", { value: old?.root ?? "" });
    const controls = [
      labelled("Words or phrases, with commas or one on each line", words),
      labelled("Root, if only that should find them", root),
    ];
    ask(old ? `Edit ${old.id}` : "Add synonyms", controls, submit("Save"), async () => {
      const lines = words.value.trim().split("\n");
      const list = lines.length > 1 ? lines.flatMap((line) => line.trim() || []) : entries(words.value);
      const id = old?.id ?? `${list[0]?.slice(0, 40)}-${Date.now().toString(36)}`;
      const body = { ...old, synonyms: list, root: root.value.trim() || undefined };
      await call("PUT", pathOf(old?.set ?? ownSet, id), { body });
      await context.redraw();
    });
  };

  const row = (/** @type {Synonym} */ synonym) => {
    const { id, set, root } = synonym;
    const reach =
      set === ownSet ? "Searches stop using them." : `Every collection that uses ${set} loses them.`;
    const remove = destroyer("Delete", id, reach, () => call("DELETE", pathOf(set, id)).then(context.redraw));
    return [
      [root && h("strong", "", `${root} → `), ...chips(synonym.synonyms)],
      h("code", "", id),
      set === ownSet ? "its own" : set,
      h(
        "div",
        "actions",
        button("Edit", () => edit(synonym), "quiet"),
        remove,
      ),
    ];
  };
  const list = h("div", "stack");
  const show = (/** @type {number} */ page) => {
    const rows = synonyms.slice(page * PER_PAGE, (page + 1) * PER_PAGE).map(row);
    const more = pager(page, (page + 1) * PER_PAGE < synonyms.length, show);
    fill(list, table(["Synonyms", "Id", "Set", ""], rows, "No synonyms yet."), more);
  };
  show(0);
  return h(
    "div",
    "stack",
    h(
      "div",
      "actions",
      button("Add synonyms", () => edit(), "primary"),
    ),
    list,
  );
}
