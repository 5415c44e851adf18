// Tables, and the search, filters and pager around them.

import { h } from "../dom.js";
import { capital, number } from "../format.js";
import { here, param } from "../place.js";
import { STATUSES } from "./health.js";

/** A column is `[title, cell, class]`. In a narrow window each row becomes a block. */
export function table(columns, rows, key) {
  return h("table.card", {},
    h("thead", {}, h("tr", {}, columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title)))),
    h("tbody", {}, rows.map((row) => h("tr", { key: key(row) },
      columns.map(([title, cell, kind]) => h("td", { class: kind, "data-title": title }, cell(row)))))));
}

export const toolbar = (hint, ...filters) => h("div.toolbar", { role: "search" },
  h("input", { type: "search", name: "search", value: param("search"), placeholder: hint, "aria-label": hint,
    maxlength: 64, autocomplete: "off", spellcheck: "false" }),
  filters);

/** One link for each value of a parameter. */
export const chips = (key, choices) => h("nav.chips", { key, "aria-label": capital(key) },
  choices.map(([value, ...label]) =>
    h("a", { key: value, href: here({ [key]: value }), "aria-current": param(key) === value && "true" }, label)));

export const statusChips = (counts, statuses = STATUSES) => chips("status", [
  ["", "All"],
  ...statuses.map((it) => [it, capital(it), counts?.[it] > 0 && h("small", {}, number(counts[it]))]),
]);

export function pager({ Rows, Previous, Next, Offset, Total }) {
  const step = (text, from, rel) => (from ? h("a", { rel, href: here({ from }) }, text) : h("span.off", {}, text));
  return (Previous || Next) && h("nav.pager", { "aria-label": "Pages" },
    Total !== undefined && Rows.length > 0
      && h("span.range", {}, `${number(Offset + 1)}–${number(Offset + Rows.length)} of ${number(Total)}`),
    step("First", Previous && []), step("Previous", Previous, "prev"), step("Next", Next, "next"));
}

export const tags = (all, more = 0) => all.length > 0 && h("span.tags", {},
  all.map((tag) => h("span.tag", {}, tag)), more > 0 && h("small", {}, `+${number(more)}`));

/** Pairs of a name and a value, without those that have no value. */
export const facts = (pairs) => h("dl.facts", {},
  pairs.filter(([, value]) => value).map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));
