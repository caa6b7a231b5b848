// Search as you type, with facets.

import { call, latestOnly } from "./api.js";
import { editDocument } from "./documents.js";
import { count, failure, fill, h, labelled, pager, select } from "./dom.js";
import { explanation, hitCard, MARK } from "./hit.js";

const PER_PAGE = 10;
const MAX_FACETS = 8;
const MAX_FACET_VALUES = 8;

/** Whether it is one field, rather than a pattern or an object that stands for others. */
const isPlain = (/** @type {Field} */ { name, type, index }) =>
  index !== false && !name.includes(".*") && /^(string|int|float|bool)/.test(type);

/**
 * A filter for any of a facet's values.
 * @param {Field} field
 * @param {Set<string>} values
 */
function anyOf(field, values) {
  // A filter has no escapes, so a value that holds both kinds of quote goes bare.
  const quoted = (/** @type {string} */ value) => {
    const quote = ["`", '"'].find((own) => !value.includes(own)) ?? "";
    return quote + value + quote;
  };
  return `${field.name}:=[${[...values].map(field.type.startsWith("string") ? quoted : String).join(",")}]`;
}

/** @param {SearchResult} result */
function remarks({ relaxed, search_cutoff }) {
  const corrected = Object.entries(relaxed?.corrected ?? {});
  return [
    ...corrected.map(([typed, found]) => `read “${typed}” as “${found.join("”, “")}”`),
    ...(relaxed?.dropped ?? []).map((word) => `left out “${word}”`),
    ...(search_cutoff ? ["cut off by the time limit"] : []),
  ].map((remark) => ` · ${remark}`);
}

/**
 * @param {Collection} collection
 * @param {Context} context
 */
export function searchView(collection, context) {
  const fields = collection.fields.filter(isPlain);
  const texts = fields.filter(({ type }) => type.startsWith("string"));
  const title = (texts.find(({ name }) => /^(title|name)$/i.test(name)) ?? texts[0])?.name;
  const facets = fields.filter(({ facet }) => facet).slice(0, MAX_FACETS);
  const chosen = new Map(facets.map((field) => [field, /** @type {Set<string>} */ (new Set())]));
  const nextSignal = latestOnly(context.signal);

  const placeholder = `Search ${count(collection.num_documents ?? 0)} documents`;
  const query = h("input", {
    type: "search",
    className: "query",
    ariaLabel: "Query",
    placeholder,
    autofocus: true,
  });
  const filter = h("input", {
    className: "code",
    ariaLabel: "Filter",
    placeholder: "Filter, as in price:<50",
  });
  const ranking = select("Ranking", [
    ["tiered", "Tiered ranking"],
    ["bm25", "BM25"],
    ["advanced", "Advanced syntax"],
  ]);
  /** @type {(field: Field) => [string, string][]} */
  const orders = ({ name }) => [
    [`${name}:desc`, `${name}, descending`],
    [`${name}:asc`, `${name}, ascending`],
  ];
  const sort = select("Order", [["", "Best first"], ...fields.filter((field) => field.sort).flatMap(orders)]);
  const explain = h("input", { type: "checkbox" });
  const [sidebar, results] = [h("aside", "facets"), h("div", "results")];

  /** The filter, less what is chosen of one facet. @param {Field} [except] */
  const filterBy = (except) => {
    const active = [...chosen].filter(([field, values]) => field !== except && values.size > 0);
    const typed = filter.value.trim() ? [`(${filter.value})`] : [];
    return [...typed, ...active.map(([field, values]) => anyOf(field, values))].join(" && ");
  };

  /** @param {Field} field @param {Set<string>} values @param {SearchResult[]} replies */
  const facetBox = (field, values, replies) => {
    const all = replies.flatMap((reply) => reply.facet_counts);
    const counts = all.findLast(({ field_name }) => field_name === field.name)?.counts ?? [];
    const unlisted = [...values].filter((value) => !counts.some((own) => own.value === value));
    const rows = [...counts, ...unlisted.map((value) => ({ value, count: undefined }))].map((own) => {
      const onchange = () => {
        if (!values.delete(own.value)) values.add(own.value);
        run(0);
      };
      const id = `facet ${field.name} ${own.value}`;
      const box = h("input", { type: "checkbox", id, checked: values.has(own.value), onchange });
      return h(
        "label",
        "check",
        box,
        h("span", "", own.value),
        h("small", "", own.count && count(own.count)),
      );
    });
    return rows.length > 0 && h("section", { ariaLabel: field.name }, h("h3", "", field.name), rows);
  };

  /** @param {number} page */
  async function run(page) {
    const common = {
      collection: collection.name,
      q: query.value.trim() ? query.value : "*",
      max_facet_values: MAX_FACET_VALUES,
      ...(ranking.value === "advanced" ? { syntax: "advanced" } : { ranking: ranking.value }),
    };
    const hits = {
      ...common,
      filter_by: filterBy(),
      facet_by: facets.map(({ name }) => name).join(","),
      sort_by: sort.value,
      page: page + 1,
      per_page: PER_PAGE,
      explain: explain.checked,
      highlight_start_tag: MARK,
      highlight_end_tag: MARK,
      highlight_affix_num_tokens: 12,
      enable_highlight_v1: false,
    };
    // A facet's other values are counted without its own choices, so that more can be added.
    const counting = facets
      .filter((field) => chosen.get(field)?.size)
      .map((field) => ({ ...common, filter_by: filterBy(field), facet_by: field.name, per_page: 0 }));
    const signal = nextSignal();
    try {
      const request = {
        body: { searches: [hits, ...counting] },
        query: { enable_analytics: "false" },
        signal,
      };
      /** @type {{ results: [SearchResult, ...SearchResult[]] }} */
      const { results: replies } = await call("POST", ["multi_search"], request);
      for (const reply of replies) if ("error" in reply) throw reply.error;
      const [result] = replies;
      const focused = document.activeElement?.id;
      fill(sidebar, ...[...chosen].map(([field, values]) => facetBox(field, values, replies)));
      if (focused) document.getElementById(focused)?.focus();
      const found = h("strong", "", `${count(result.found)} found`);
      const edit = (/** @type {Hit} */ hit) => editDocument(collection, hit.document, () => run(page));
      fill(
        results,
        h(
          "p",
          { className: "summary", role: "status" },
          found,
          ` in ${result.search_time_ms || "under 1"} ms`,
          remarks(result),
        ),
        result.explain && explanation(result.explain),
        result.hits.map((hit) => hitCard(hit, title, () => edit(hit))),
        pager(page, (page + 1) * PER_PAGE < result.found, run),
      );
    } catch (error) {
      if (!signal.aborted) fill(results, failure(error));
    }
  }

  const options = h("div", "toolbar", filter, ranking, sort, labelled("Explain", explain));
  run(0);
  return h(
    "div",
    "stack",
    h("div", { className: "stack", oninput: () => run(0) }, query, options),
    h("div", "columns", sidebar, results),
  );
}
