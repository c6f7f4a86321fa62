for (const table of document.querySelectorAll("table.browsed")) {
  table.parentElement.replaceWith(table); // Its pages take the place of the box that scrolls.
  new DataTable(table, {
    order: [],
    autoWidth: false,
    layout: { topStart: "search", topEnd: "pageLength" },
    language: { entries: { _: "hits", 1: "hit" }, searchPlaceholder: "gene or CpG", zeroRecords: "No such hit is listed." },
  });
}
