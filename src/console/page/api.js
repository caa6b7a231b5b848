// Calls to the server, with the key that this tab was given.

const KEY_ITEM = "shrike-key";

/** The key is kept until the tab closes, and never put in a URL. */
export const key = {
  get: () => sessionStorage.getItem(KEY_ITEM),
  set: (/** @type {string} */ text) => sessionStorage.setItem(KEY_ITEM, text),
  forget: () => sessionStorage.removeItem(KEY_ITEM),
};

/**
 * Parses JSON, and keeps the digits of integers that a double would round.
 * @param {string} text
 */
export function parse(text) {
  return JSON.parse(text, (_, value, context) => {
    const isTooLong = Number.isInteger(value) && !Number.isSafeInteger(value);
    return isTooLong && context?.source && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
  });
}

/**
 * @param {unknown} value
 * @returns {value is JsonObject}
 */
export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON?.(value);
}

/**
 * The object that a user has typed.
 * @param {string} text
 */
export function parseObject(text) {
  const value = parse(text);
  if (!isObject(value)) throw new Error("This must be a JSON object, in braces.");
  return value;
}

/**
 * A value as a reader wants it: a string without its quotes.
 * @param {unknown} value
 */
export function shown(value) {
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}

/**
 * @typedef {object} Options
 * @property {Record<string, string>} [query]
 * @property {object | string} [body]
 * @property {AbortSignal} [signal]
 */

/**
 * Gives the reply's text, or throws its message.
 * @param {string} method
 * @param {string[]} path
 * @param {Options} options
 */
export async function send(method, path, { query, body, signal }) {
  // A browser resolves these however they are escaped, so deleting the document `..` would drop its collection.
  const dots = path.find((name) => name === "" || name === "." || name === "..");
  if (dots !== undefined) throw new Error(`A browser cannot put the name "${dots}" in a URL.`);
  const response = await fetch(`/${path.map(encodeURIComponent).join("/")}?${new URLSearchParams(query)}`, {
    method,
    headers: { "X-TYPESENSE-API-KEY": key.get() ?? "" },
    body: typeof body === "object" ? JSON.stringify(body) : body,
    signal,
  });
  const text = await response.text();
  if (response.ok) return text;
  const isOurs = response.headers.get("Content-Type")?.startsWith("application/json");
  throw new Error(isOurs ? JSON.parse(text).message : `The reply was a ${response.status}.`);
}

/**
 * @template [Reply=unknown]
 * @param {string} method
 * @param {string[]} path
 * @param {Options} [options]
 * @returns {Promise<Reply>}
 */
export async function call(method, path, options = {}) {
  return /** @type {Reply} */ (parse(await send(method, path, options)));
}

/**
 * Gives each call a signal that the next call aborts, so that a late reply never replaces a newer one.
 * @param {AbortSignal} outer
 */
export function latestOnly(outer) {
  let latest = new AbortController();
  return () => {
    latest.abort();
    latest = new AbortController();
    return AbortSignal.any([outer, latest.signal]);
  };
}

/**
 * The address of one of a collection's views.
 * @param {string} collection
 * @param {string} view
 */
export function linkTo(collection, view) {
  return `#collections/${encodeURIComponent(collection)}/${view}`;
}
