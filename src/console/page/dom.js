// Building the page. Strings only ever become text nodes.

/** @typedef {Node | string | number | false | null | undefined} Child */

/** @param {(Child | Child[])[]} children */
function nodes(children) {
  const present = children.flat().filter((child) => child !== false && child !== null && child !== undefined);
  return present.map((child) => (child instanceof Node ? child : String(child)));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]> | string} properties Or just its classes.
 * @param {...(Child | Child[])} children
 */
export function h(tag, properties, ...children) {
  const element = document.createElement(tag);
  if (typeof properties !== "string") Object.assign(element, properties);
  else if (properties) element.className = properties;
  element.append(...nodes(children));
  return element;
}

/**
 * @param {Element} parent
 * @param {...(Child | Child[])} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...nodes(children));
}

/** @param {unknown} error */
export function failure(error) {
  return h(
    "p",
    { className: "failure", role: "alert" },
    error instanceof Error ? error.message : String(error),
  );
}

/**
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {string} [className]
 */
export function button(label, onclick, className = "") {
  return h("button", { type: "button", className, onclick }, label);
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export function labelled(label, control) {
  const isBox = control instanceof HTMLInputElement && control.type === "checkbox";
  return isBox ? h("label", "check", control, label) : h("label", "labelled", h("span", "", label), control);
}

/**
 * @param {string} label
 * @param {(string | [value: string, shown: string])[]} choices
 */
export function select(label, choices) {
  const pairs = choices.map((choice) => (typeof choice === "string" ? [choice, choice] : choice));
  const options = pairs.map(([value, shown]) => h("option", { value: value ?? "" }, shown));
  return h("select", { ariaLabel: label }, options);
}

/**
 * @param {string[]} heads
 * @param {(Child | Child[])[][]} rows
 * @param {string} [whenEmpty]
 */
export function table(heads, rows, whenEmpty = "") {
  if (rows.length === 0) return h("p", "card empty", whenEmpty);
  const head = h("thead", "", h("tr", "", ...heads.map((text) => h("th", "", text))));
  const body = rows.map((cells) => h("tr", "", ...cells.map((cell) => h("td", "", cell))));
  return h("div", "card scroll", h("table", "", head, h("tbody", "", body)));
}

/** @param {string[]} texts */
export function chips(texts) {
  return texts.map((text) => h("span", "chip", text));
}

/**
 * A form that shows why `act` failed, and cannot be sent again while it runs.
 * @param {string} className
 * @param {Child[]} controls
 * @param {HTMLButtonElement[]} buttons The last one sends it.
 * @param {() => Promise<unknown>} act
 */
export function form(className, controls, buttons, act) {
  const problem = h("div", "problem");
  const fields = h("fieldset", className, controls, problem, h("div", "actions", buttons));
  /** @param {SubmitEvent} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    fields.disabled = true;
    fill(problem);
    await act().catch((error) => fill(problem, failure(error)));
    fields.disabled = false;
  };
  return h("form", { onsubmit }, fields);
}

/**
 * @param {string} label
 * @param {string} [className]
 */
export function submit(label, className = "primary") {
  return h("button", { type: "submit", className }, label);
}

/**
 * A form over the page, which closes once `act` has worked.
 * @param {string} title
 * @param {Child[]} controls
 * @param {HTMLButtonElement} confirm
 * @param {() => Promise<unknown>} act
 */
export function ask(title, controls, confirm, act) {
  const buttons = [button("Cancel", () => dialog.close()), confirm];
  const dialog = h("dialog", { ariaLabel: title, onclose: () => dialog.remove() }, h("h2", "", title));
  dialog.append(form("stack", controls, buttons, () => act().then(() => dialog.close())));
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * A button that asks before it destroys something.
 * @param {string} verb
 * @param {string} what
 * @param {string} consequence
 * @param {() => Promise<unknown>} act
 */
export function destroyer(verb, what, consequence, act) {
  const confirm = () => ask(`${verb} ${what}?`, [h("p", "", consequence)], submit(verb, "danger"), act);
  return Object.assign(button(verb, confirm, "quiet"), { ariaLabel: `${verb} ${what}` });
}

/**
 * @param {string} label
 * @param {unknown} value
 */
export function jsonEditor(label, value) {
  const text = JSON.stringify(value, null, 2);
  return h("textarea", { ariaLabel: label, value: text, rows: 18, spellcheck: false, autofocus: true });
}

/**
 * @param {number} page From 0.
 * @param {boolean} hasNext
 * @param {(page: number) => unknown} turnTo
 */
export function pager(page, hasNext, turnTo) {
  /** @type {(label: string, to: number, disabled: boolean) => HTMLElement} */
  const turn = (label, to, disabled) => h("button", { disabled, onclick: () => turnTo(to) }, label);
  const parts = [
    turn("Previous", page - 1, page === 0),
    `Page ${page + 1}`,
    turn("Next", page + 1, !hasNext),
  ];
  return (page > 0 || hasNext) && h("div", "pager", parts);
}

/**
 * The entries of a list that is written with commas.
 * @param {string} text
 */
export function entries(text) {
  return text.split(",").flatMap((entry) => entry.trim() || []);
}

/** @param {number} number */
export const count = (number) => number.toLocaleString("en", { maximumFractionDigits: 0 });

/** @param {number} number */
export const rounded = (number) => number.toLocaleString("en", { maximumSignificantDigits: 3 });

/** @param {number} micros */
export function duration(micros) {
  if (micros < 1e3) return `${rounded(micros)} µs`;
  return micros < 1e6 ? `${rounded(micros / 1e3)} ms` : `${rounded(micros / 1e6)} s`;
}
