// The frame: signing in, the list of collections, and which view the address stands for.

import { call, key, linkTo } from "./api.js";
import { documentsView } from "./documents.js";
import { button, count, failure, fill, form, h, labelled, submit } from "./dom.js";
import { importView, newCollectionView } from "./import.js";
import { keysView } from "./keys.js";
import { liveView } from "./live.js";
import { schemaView } from "./schema.js";
import { searchView } from "./search.js";
import { synonymsView } from "./synonyms.js";

/** @type {Map<string, [title: string, (collection: Collection, context: Context) => Node | Promise<Node>]>} */
const COLLECTION_VIEWS = new Map([
  ["search", ["Search", searchView]],
  ["documents", ["Documents", documentsView]],
  ["schema", ["Schema", schemaView]],
  ["synonyms", ["Synonyms", synonymsView]],
  ["import", ["Import", importView]],
]);

/** @type {Map<string, [title: string, (context: Context) => Node | Promise<Node>]>} */
const SERVER_VIEWS = new Map([
  ["new", ["New collection", newCollectionView]],
  ["live", ["Cores", liveView]],
  ["keys", ["Keys", keysView]],
]);

const side = h("nav", { className: "side", ariaLabel: "Collections and server" });
const main = h("main", "");
let leaving = new AbortController();

const brand = () => h("div", "brand", h("img", { src: "/console/icon.svg", alt: "" }), "Shrike");

/** @returns {Promise<Collection[]>} */
const listCollections = () => call("GET", ["collections"], { query: { exclude_fields: "fields" } });

/**
 * @param {string} href
 * @param {boolean} isCurrent
 * @param {...import("./dom.js").Child} content
 */
function link(href, isCurrent, ...content) {
  return h("a", { href, ariaCurrent: isCurrent ? "page" : null }, content);
}

/** @param {Collection[]} collections */
function drawSide(collections) {
  const links = collections
    .toSorted((a, b) => a.name.localeCompare(b.name))
    .map(({ name, num_documents }) => {
      const size = h("small", "", num_documents === null ? "failed" : count(num_documents));
      return link(
        linkTo(name, "search"),
        location.hash.startsWith(linkTo(name, "")),
        h("span", "", name),
        size,
      );
    });
  const [create, ...server] = [...SERVER_VIEWS].map(([view, [title]]) =>
    link(`#${view}`, location.hash === `#${view}`, view === "new" ? `+ ${title}` : title),
  );
  const signOut = () => {
    key.forget();
    draw();
  };
  fill(side, brand(), h("h2", "", "Collections"), links, create, h("h2", "", "Server"), server);
  side.append(button("Sign out", signOut, "quiet"));
}

/**
 * The heading and the content for the address.
 * @param {Context} context
 */
async function view(context) {
  const [section = "", name = "", tab = ""] = location.hash.slice(1).split("/").map(decodeURIComponent);
  const [ofServer, ofCollection] = [SERVER_VIEWS.get(section), COLLECTION_VIEWS.get(tab)];
  if (ofServer) return [h("header", "", h("h1", "", ofServer[0])), await ofServer[1](context)];
  if (!ofCollection) throw new Error("The console has no such page.");
  /** @type {Collection} */
  const collection = await call("GET", ["collections", name], context);
  const tabs = [...COLLECTION_VIEWS].map(([own, [title]]) => link(linkTo(name, own), own === tab, title));
  const header = h("header", "", h("h1", "", collection.name), h("nav", "tabs", tabs));
  return [header, await ofCollection[1](collection, context)];
}

function signIn() {
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  const hint = h(
    "p",
    "hint",
    "If the server was given no key, it keeps one in the file api-key in its data directory.",
  );
  const enter = async () => {
    key.set(input.value.trim());
    await listCollections().catch((error) => {
      key.forget();
      throw error;
    });
    await draw();
  };
  const controls = [brand(), labelled("API key", input), hint];
  fill(document.body, h("div", "card sign-in", form("stack", controls, [submit("Sign in")], enter)));
  input.focus();
}

async function draw() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  if (!key.get()) return signIn();
  if (!main.isConnected) fill(document.body, side, main);
  try {
    const collections = await listCollections();
    if (signal.aborted) return;
    if (!location.hash) {
      history.replaceState(null, "", collections[0] ? linkTo(collections[0].name, "search") : "#new");
    }
    drawSide(collections);
    const content = await view({ signal, redraw: draw, recount: () => listCollections().then(drawSide) });
    if (signal.aborted) return;
    fill(main, content);
    /** @type {HTMLElement | null} */ (main.querySelector("[autofocus]"))?.focus();
  } catch (error) {
    if (signal.aborted) return;
    if (!side.hasChildNodes()) drawSide([]);
    fill(main, failure(error));
  }
}

addEventListener("hashchange", () => {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  fill(main);
  draw();
});
draw();
