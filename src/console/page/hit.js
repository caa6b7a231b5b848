// One hit, with its highlights, and the account of a search that `explain` gives.

import { isObject, shown } from "./api.js";
import { button, chips, count, duration, h, rounded } from "./dom.js";

const MAX_FIELDS = 12;
const MAX_CHARACTERS = 320;

/** Stands on both sides of each match. It is random, so that no document can hold it. */
export const MARK = `\u{e000}${crypto.getRandomValues(new Uint32Array(2)).join("")}\u{e001}`;

/** @param {string} text */
export const shortened = (text) =>
  text.length > MAX_CHARACTERS ? `${text.slice(0, MAX_CHARACTERS)}…` : text;

/**
 * @param {unknown} value
 * @param {unknown} highlight The part of the hit's `highlight` that mirrors it.
 * @returns {import("./dom.js").Child[]}
 */
function marked(value, highlight) {
  if (Array.isArray(value)) {
    const own = (/** @type {number} */ at) => (Array.isArray(highlight) ? highlight[at] : undefined);
    return value.flatMap((element, at) => [at > 0 && ", ", ...marked(element, own(at))]);
  }
  const members = isObject(highlight) ? highlight : {};
  if (isObject(value)) {
    const each = Object.entries(value).map(([name, own]) => [` ${name}: `, ...marked(own, members[name])]);
    return ["{", ...each.flat(), " }"];
  }
  if (typeof value !== "string" || typeof members.snippet !== "string") return [shortened(shown(value))];
  const pieces = members.snippet.split(MARK);
  if (pieces.length === 1) return [shortened(value)];
  const [before, after] = [value.startsWith(pieces.join("")), value.endsWith(pieces.join(""))];
  return [
    !before && "… ",
    ...pieces.map((text, at) => (at % 2 ? h("mark", "", text) : text)),
    !after && " …",
  ];
}

/**
 * Why a hit scored as it did, in a few words for each part.
 * @param {JsonObject} explain
 * @returns {string[]}
 */
function reasons(explain) {
  if (Array.isArray(explain.parts)) {
    return explain.parts.map(({ match, score }) => `${shown(match)} adds ${rounded(score)}`);
  }
  return Object.entries(explain).flatMap(([name, value]) =>
    isObject(value) ? reasons(value) : `${name.replaceAll("_", " ")} ${shown(value)}`,
  );
}

/**
 * @param {Hit} hit
 * @param {string | undefined} title The field that heads it.
 * @param {() => unknown} edit
 */
export function hitCard({ document, highlight = {}, score, curated, explain }, title, edit) {
  const others = Object.keys(document).filter((name) => name !== "id" && name !== title);
  /** What matched comes first, and then text. @param {string} name */
  const interest = (name) => 2 * Number(name in highlight) + Number(typeof document[name] === "string");
  const listed = others.toSorted((a, b) => interest(b) - interest(a)).slice(0, MAX_FIELDS);
  const field = (/** @type {string} */ name) =>
    h("div", "", h("dt", "", name), h("dd", "", marked(document[name], highlight[name])));
  const heading = title && title in document ? marked(document[title], highlight[title]) : document.id;
  const tags = [curated ? "pinned" : "", score === undefined ? "" : `score ${rounded(score)}`].filter(
    Boolean,
  );
  return h(
    "article",
    "card hit",
    h(
      "header",
      "",
      h("h3", "", heading),
      chips(tags),
      h("code", "", document.id),
      button("Edit", edit, "quiet"),
    ),
    h("dl", "", listed.map(field), others.length > listed.length && h("div", "hint", "…")),
    explain && h("footer", "", reasons(explain).join(" · ")),
  );
}

/** @param {NonNullable<SearchResult["explain"]>} explain */
export function explanation({ plan, stages }) {
  const total = stages.reduce((sum, { micros }) => sum + micros, 0);
  let elapsed = 0;
  const rows = stages.flatMap(({ stage, micros, shards }) => {
    const row = (/** @type {string} */ name, /** @type {number} */ time, /** @type {string} */ className) => {
      const bar = h("i", className);
      bar.style.marginLeft = `${(100 * elapsed) / total}%`;
      bar.style.width = `${(100 * time) / total}%`;
      return [h("span", className, name), h("span", "track", bar), h("span", "time", duration(time))];
    };
    const ofShards = shards.map((own, at) =>
      row(`shard ${at}: ${count(own.found)} found`, own.micros, "shard"),
    );
    const all = [...row(stage, micros, "stage"), ...ofShards.flat()];
    elapsed += micros;
    return all;
  });
  const details = h("details", "", h("summary", "", "Plan"), h("pre", "", JSON.stringify(plan, null, 2)));
  return h(
    "section",
    { className: "card explain", ariaLabel: "Explanation" },
    h("div", "stages", rows),
    details,
  );
}
