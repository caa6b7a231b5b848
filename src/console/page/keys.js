// Listing, making and deleting keys.

import { call } from "./api.js";
import { ask, button, chips, destroyer, entries, fill, h, labelled, submit, table } from "./dom.js";

/** What the server gives as the end of a key that has none. */
const NEVER = 64723363199;

/** @param {Context} context */
export async function keysView(context) {
  const [made, list] = [h("div", "made"), h("div", "")];

  async function load() {
    /** @type {{ keys: Key[] }} */
    const { keys } = await call("GET", ["keys"], context);
    const rows = keys.map(({ id, description, value_prefix, actions, collections, expires_at }) => {
      const remove = () =>
        call("DELETE", ["keys", String(id)])
          .then(() => fill(made))
          .then(load);
      return [
        h("strong", "", description),
        h("code", "", `${value_prefix}…`),
        chips(actions),
        chips(collections),
        expires_at >= NEVER ? "never" : new Date(expires_at * 1e3).toLocaleString(),
        h(
          "div",
          "actions",
          destroyer("Delete", description, "It and its scoped keys stop working at once.", remove),
        ),
      ];
    });
    const heads = ["Description", "Key", "Actions", "Collections", "Expires", ""];
    fill(list, table(heads, rows, "There is only the start-up key."));
  }

  const create = () => {
    const description = h("input", { required: true });
    const actions = h("input", { className: "code", value: "documents:search", required: true });
    const collections = h("input", { className: "code", value: "*", required: true });
    const expires = h("input", { type: "datetime-local" });
    const controls = [
      labelled("Description", description),
      labelled("Actions, with commas", actions),
      labelled("Collections, with commas", collections),
      labelled("Expires, if ever", expires),
    ];
    ask("Make a key", controls, submit("Make"), async () => {
      const body = {
        description: description.value,
        actions: entries(actions.value),
        collections: entries(collections.value),
        expires_at: expires.value ? Math.floor(new Date(expires.value).getTime() / 1e3) : undefined,
      };
      /** @type {{ value: string }} */
      const { value } = await call("POST", ["keys"], { body });
      const text = h("input", { className: "code", value, readOnly: true, onfocus: () => text.select() });
      fill(made, h("div", "card notice", labelled("The new key. Copy it now: it is shown only once", text)));
      await load();
    });
  };
  await load();
  return h("div", "stack", h("div", "actions", button("Make a key", create, "primary")), made, list);
}
