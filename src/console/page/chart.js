// A line chart of the last minute.

import { fill, h } from "./dom.js";

export const POINTS = 60;
const GRID_LINES = 4;

/** Neighbours are far apart in hue, however many cores there are. @param {number} series */
export const colourOf = (series) => `oklch(0.62 0.16 ${(40 + series * 137.5) % 360})`;

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 */
function shape(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}

/** The least step of 1, 2, 2.5 or 5 times a power of ten with which the grid reaches `most`. @param {number} most */
function gridStep(most) {
  const least = (most || 1) / GRID_LINES;
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 2.5, 5].find((factor) => factor * power >= least) ?? 10);
}

/**
 * @param {string} title
 * @param {(value: number) => string} format
 */
export function chart(title, format) {
  const plot = shape("svg", { viewBox: `0 0 ${POINTS - 1} 100`, preserveAspectRatio: "none", role: "img" });
  plot.ariaLabel = `${title}, for each core`;
  const scale = h("div", "scale");
  const times = h("div", "times", h("span", "", `${POINTS} s ago`), h("span", "", "now"));

  /** @param {(number | null)[][]} series Each is oldest first. A null is a gap in its line. */
  const draw = (series) => {
    const step = gridStep(Math.max(0, ...series.flat().map(Number)));
    const levels = Array.from({ length: GRID_LINES + 1 }, (_, at) => GRID_LINES - at);
    const height = (/** @type {number} */ value) => 100 - (100 * value) / (step * GRID_LINES);
    const grid = levels.map((level) => `M0 ${height(level * step)}H${POINTS - 1}`).join("");
    const lines = series.map((values, number) => {
      const steps = values.map((value, at) => {
        const point = `${POINTS - values.length + at} ${height(value ?? 0)}`;
        // A line of no length is drawn as a dot, so a lone value shows.
        return value === null ? "" : `${(values[at - 1] ?? null) === null ? `M${point}` : ""}L${point}`;
      });
      return shape("path", { class: "line", d: steps.join(""), stroke: colourOf(number) });
    });
    fill(plot, shape("path", { class: "grid", d: grid }), lines);
    fill(scale, ...levels.map((level) => h("span", "", format(level * step))));
  };
  return { element: h("figure", "card chart", h("figcaption", "", title), scale, plot, times), draw };
}
