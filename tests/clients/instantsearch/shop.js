// A shop page, as it would be written for Typesense.

const { instantsearch, TypesenseInstantSearchAdapter, settings } = window;
const { widgets } = instantsearch;

const adapter = new TypesenseInstantSearchAdapter({
  server: settings,
  additionalSearchParameters: { query_by: "name,about" },
});
const search = instantsearch({ indexName: "shop", searchClient: adapter.searchClient });

search.addWidgets([
  widgets.configure({ hitsPerPage: 4 }),
  widgets.searchBox({ container: "#search" }),
  widgets.refinementList({ container: "#brands", attribute: "brand", sortBy: ["name:asc"] }),
  widgets.rangeInput({ container: "#price", attribute: "price" }),
  widgets.sortBy({
    container: "#sort",
    items: [
      { label: "Best match", value: "shop" },
      { label: "Cheapest", value: "shop/sort/price:asc" },
    ],
  }),
  widgets.stats({ container: "#stats", templates: { text: ({ nbHits }) => `${nbHits} found` } }),
  widgets.hits({
    container: "#hits",
    templates: { item: (hit, { components }) => components.Highlight({ hit, attribute: "name" }) },
  }),
  widgets.pagination({ container: "#pages" }),
]);
search.start();
