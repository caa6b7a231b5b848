// Reads a file as documents, a piece at a time, and guesses a schema for them.

import { isObject, parse, parseObject, shown } from "./api.js";

/** A field becomes a facet if it has no more values than this, and each is repeated. */
const MAX_FACET_VALUES = 50;

/**
 * A document's JSON, or why a row has none.
 * @typedef {{ line: number, text: string, problem?: string }} Entry
 */

/**
 * @param {File} file
 * @param {(bytes: number) => void} onRead Told how much of the file has been read.
 */
async function* pieces(file, onRead) {
  let read = 0;
  const counter = new TransformStream({
    transform(chunk, controller) {
      read += chunk.length;
      onRead(read);
      controller.enqueue(chunk);
    },
  });
  const [first, second] = new Uint8Array(await file.slice(0, 2).arrayBuffer());
  let bytes = file.stream().pipeThrough(counter);
  if (first === 0x1f && second === 0x8b) bytes = bytes.pipeThrough(new DecompressionStream("gzip"));
  const reader = bytes.pipeThrough(new TextDecoderStream("utf-8", { fatal: true })).getReader();
  try {
    for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
  } catch {
    throw new Error(`${file.name} cannot be read: it must be UTF-8 text, plain or in gzip.`);
  } finally {
    reader.cancel().catch(() => {});
  }
}

/** @param {AsyncIterable<string>} text */
async function* lines(text) {
  let rest = "";
  for await (const piece of text) {
    const whole = piece.split("\n");
    whole[0] = rest + whole[0];
    rest = whole.pop() ?? "";
    yield* whole;
  }
  if (rest) yield rest;
}

/**
 * The rows of RFC 4180, whose quoted cells may span lines.
 * @param {AsyncIterable<string>} all
 * @param {string} delimiter
 */
async function* rows(all, delimiter) {
  let [number, line, cells, cell, isQuoted] = [0, 0, /** @type {string[]} */ ([]), "", false];
  for await (const text of all) {
    number += 1;
    if (!isQuoted) line = number;
    for (let at = 0; at < text.length; at += 1) {
      const character = text[at];
      if (isQuoted && character === '"' && text[at + 1] === '"') cell += text[at++];
      else if (character === '"' && (isQuoted || cell === "")) isQuoted = !isQuoted;
      else if (isQuoted) cell += character;
      else if (character === delimiter) {
        cells.push(cell);
        cell = "";
      } else if (character !== "\r" || at < text.length - 1) cell += character;
    }
    if (isQuoted) cell += "\n";
    else {
      if (cell || cells.length > 0) yield { line, cells: [...cells, cell] };
      [cells, cell] = [[], ""];
    }
  }
  if (isQuoted) throw new Error(`Line ${line} opens a quote that is never closed.`);
}

/**
 * Cells stay strings, for the server to convert by the schema. An empty one is left out.
 * @param {AsyncIterable<string>} all
 * @param {string} delimiter
 * @param {Field[]} fields
 * @returns {AsyncGenerator<Entry>}
 */
async function* fromTable(all, delimiter, fields) {
  const numeric = new Set(fields.filter(({ type }) => /^(int|float)/.test(type)).map(({ name }) => name));
  /** @type {string[] | undefined} */
  let names;
  for await (const { line, cells } of rows(all, delimiter)) {
    if (!names) {
      names = cells.map((name, at) => name.trim() || `column_${at + 1}`);
      if (new Set(names).size < names.length) throw new Error("Two columns have the same name.");
    } else if (cells.length !== names.length) {
      yield { line, text: "", problem: `It has ${cells.length} cells, and the header ${names.length}.` };
    } else {
      const members = names.flatMap((name, at) => (cells[at] ? [[name, cells[at]]] : []));
      // The server would make 7 of `007`.
      const [name, code] =
        members.find(([name = "", cell = ""]) => numeric.has(name) && /^[-+]?0\d/.test(cell)) ?? [];
      const problem =
        code && `\`${name}\` has \`${code}\`, whose zeros a number would lose. Make the field a string.`;
      yield { line, text: JSON.stringify(Object.fromEntries(members)), problem };
    }
  }
}

/**
 * Quotes an id that is a whole number, since the server takes only strings.
 * @param {string} text
 */
function withTextId(text) {
  if (!/"id"\s*:\s*-?\d/.test(text)) return text;
  try {
    const document = parseObject(text);
    const id = shown(document.id);
    return /^-?\d+$/.test(id) ? JSON.stringify({ ...document, id }) : text;
  } catch {
    // The server says what is wrong with it.
    return text;
  }
}

/**
 * @param {AsyncIterable<string>} all
 * @returns {AsyncGenerator<Entry>}
 */
async function* fromLines(all) {
  let line = 0;
  for await (const text of all) {
    line += 1;
    if (text.trim()) yield { line, text: withTextId(text) };
  }
}

/**
 * An array is held whole in memory. An entry's `line` is its place in the array.
 * @param {AsyncIterable<string>} text
 * @returns {AsyncGenerator<Entry>}
 */
async function* fromArray(text) {
  let whole = "";
  for await (const piece of text) whole += piece;
  let line = 0;
  for (const element of /** @type {unknown[]} */ (parse(whole)))
    yield { line: ++line, text: withTextId(JSON.stringify(element)) };
}

/**
 * Tells the format from the file's first line.
 * @param {File} file
 * @param {Field[]} [fields] Those of the collection that it is for.
 * @param {(bytes: number) => void} [onRead]
 */
export async function open(file, fields = [], onRead = () => {}) {
  let head = "";
  for await (const piece of pieces(file, () => {})) {
    head = piece.trimStart().split("\n", 1)[0] ?? "";
    if (head) break;
  }
  const text = pieces(file, onRead);
  if (head.startsWith("[")) return { isTable: false, entries: fromArray(text) };
  if (head.startsWith("{")) return { isTable: false, entries: fromLines(lines(text)) };
  const [delimiter = ","] = [",", "\t", ";", "|"].sort((a, b) => head.split(b).length - head.split(a).length);
  return { isTable: true, entries: fromTable(lines(text), delimiter, fields) };
}

/**
 * The type of a table's cell. `007` is a string, and so is an integer too long for 64 bits.
 * @param {string} cell
 */
function cellType(cell) {
  if (/^-?(0|[1-9]\d*)$/.test(cell))
    return BigInt.asIntN(64, BigInt(cell)) === BigInt(cell) ? "int64" : "string";
  if (/^-?(0|[1-9]\d*)(\.\d+([eE][-+]?\d+)?)$/.test(cell)) return "float";
  return cell === "true" || cell === "false" ? "bool" : "string";
}

/** @param {unknown} value */
function valueType(value) {
  if (typeof value === "string") return "string";
  if (typeof value === "boolean") return "bool";
  if (isObject(value)) return "object";
  return typeof value === "number" && !Number.isInteger(value) ? "float" : "int64";
}

/**
 * Every field is optional, since a sample cannot show that none will be missing.
 * @param {JsonObject[]} sample
 * @param {boolean} isTable
 * @returns {Field[]}
 */
export function guessFields(sample, isTable) {
  const names = new Set(sample.flatMap(Object.keys).filter((name) => name !== "id"));
  return [...names].flatMap((name) => {
    const held = sample
      .map((document) => document[name])
      .filter((value) => value !== undefined && value !== null);
    const values = held.flat();
    if (values.length === 0 || values.some(Array.isArray)) return [];
    const types = new Set(values.map((value) => (isTable ? cellType(String(value)) : valueType(value))));
    if (types.has("float")) types.delete("int64");
    const [scalar = "string"] = types.size === 1 ? types : [];
    const distinct = new Set(values).size;
    const facet =
      ["string", "bool"].includes(scalar) && distinct <= Math.min(MAX_FACET_VALUES, values.length / 2);
    const type = held.some(Array.isArray) ? `${scalar}[]` : scalar;
    return { name, type, optional: true, ...(facet && { facet }) };
  });
}
