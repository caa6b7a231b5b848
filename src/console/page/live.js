// Each core's rate, latency and busyness, second by second.

import { call } from "./api.js";
import { chart, colourOf, POINTS } from "./chart.js";
import { count, duration, failure, fill, h, rounded, select, table } from "./dom.js";

const percent = (/** @type {number} */ share) => `${rounded(Math.round(share * 1e3) / 10)}%`;

/** @param {Context} context */
export function liveView({ signal }) {
  /** @type {Stats[]} */
  const history = [];
  const operation = select("Requests", [
    ["search", "Searches"],
    ["read", "Reads"],
    ["write", "Writes"],
    ["delete", "Deletes"],
    ["import", "Imports"],
    ["all", "All requests"],
  ]);
  const requests = (/** @type {Activity} */ { recent }) => recent.requests[operation.value];
  /** @type {(name: "p50" | "p99") => (activity: Activity) => number | null} */
  const latency = (name) => (activity) => {
    const own = requests(activity);
    return own?.count ? own.latency_us[name] : null;
  };
  /** @type {[title: string, (activity: Activity) => number | null, (value: number) => string][]} */
  const figures = [
    ["Requests a second", (activity) => requests(activity)?.per_second ?? 0, rounded],
    ["Busy", ({ recent }) => recent.busy, percent],
    ["Median latency", latency("p50"), duration],
    ["99th percentile", latency("p99"), duration],
  ];
  const written = (/** @type {Activity} */ activity) =>
    figures.map(([, read, format]) => {
      const value = read(activity);
      return value === null ? "–" : format(value);
    });
  const charts = figures.map(([title, read, format]) => ({ read, ...chart(title, format) }));
  const [about, problem, tiles, cores] = [
    h("p", "summary"),
    h("div", "problem"),
    h("dl", "tiles"),
    h("div", ""),
  ];

  function draw() {
    const now = history.at(-1);
    if (!now) return;
    const documents = Object.values(now.collections).reduce((sum, own) => sum + own.documents, 0);
    fill(about, `Shrike ${now.version} · ${now.simd} · ${count(documents)} documents`);
    const titles = figures.map(([title]) => title);
    fill(
      tiles,
      ...written(now).map((text, at) => h("div", "card", h("dt", "", titles[at]), h("dd", "", text))),
    );
    for (const { read, draw } of charts) {
      const line = (/** @type {number} */ at) =>
        history.map(({ cores }) => (cores[at] ? read(cores[at]) : null));
      draw(now.cores.map(({ core }) => line(core)));
    }
    const rows = now.cores.map((core) => {
      const swatch = h("i", "swatch");
      swatch.style.background = colourOf(core.core);
      const gauges = [core.connections, core.queued_writes, core.stalls].map(count);
      return [[swatch, `Core ${core.core}`], core.cpu ?? "any", ...written(core), ...gauges];
    });
    fill(cores, table(["", "CPU", ...titles, "Connections", "Queued writes", "Stalls"], rows));
  }

  async function poll() {
    try {
      history.push(await call("GET", ["stats"], { query: { window: "1" }, signal }));
      if (history.length > POINTS) history.shift();
      fill(problem);
      draw();
    } catch (error) {
      fill(problem, failure(error));
    }
    if (!signal.aborted) setTimeout(poll, 1000);
  }

  operation.onchange = draw;
  poll();
  const plots = h("div", "charts", ...charts.map(({ element }) => element));
  return h("div", "stack", h("div", "toolbar", about, operation), problem, tiles, plots, cores);
}
