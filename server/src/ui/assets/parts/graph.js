// Columns of boxes with lines between neighbours. The boxes are plain elements, so they can be read
// aloud and reached by keyboard, and in a narrow window they stack without the lines.

import { h } from "../dom.js";

/** A short column sits beside the middle of a long one, but not so low as to be out of sight. */
const MOST_ROWS_ABOVE = 3;

/**
 * A column is `{title, boxes}`, and a box `{id, title, lines, href, mark, kind}`.
 * An edge is `{from, to, kind, inWords}`, by the IDs of boxes in neighbouring columns. Its words
 * are for those who do not see the line.
 */
export function graph(columns, edges) {
  const height = Math.max(...columns.map((it) => it.boxes.length));
  // In half rows.
  const above = (column) => Math.min(height - column.boxes.length, 2 * MOST_ROWS_ABOVE);
  const middles = (column) => new Map(column.boxes.map((it, at) => [it.id, above(column) / 2 + at + 0.5]));
  const between = (left, right) => {
    const [starts, ends] = [middles(left), middles(right)];
    const paths = edges.filter((it) => starts.has(it.from) && ends.has(it.to)).map(({ from, to, kind }) => {
      const [a, b] = [starts.get(from), ends.get(to)];
      return h("path", { class: kind, d: `M0 ${a}C.5 ${a} .5 ${b} 1 ${b}` });
    });
    return h("div.edges", {}, h("svg", { viewBox: `0 0 1 ${height}`, preserveAspectRatio: "none", "aria-hidden": "true" }, paths));
  };
  const reached = new Set(edges.map((it) => it.to));
  const onwards = Map.groupBy(edges.filter((it) => it.inWords), (it) => it.from);
  return h("div.card.graph", {}, columns.map((column, at) => [
    at > 0 && between(columns[at - 1], column),
    h("section.column", { key: column.title }, h("h3", {}, column.title),
      h("ul", { class: `above-${above(column)}` }, column.boxes.map((it) => box(it, reached.has(it.id), onwards.get(it.id) ?? [])))),
  ]));
}

function box({ id, title, lines, href, mark, kind }, isReached, onwards) {
  return h("li", { key: id, class: isReached && "reached" },
    h(href ? "a.box" : "div.box", { href, class: kind, title: [title, ...lines].join("\n") },
      h("span.name", {}, mark, h("b", {}, title)), lines.map((line) => h("small", {}, line)),
      onwards.map((it) => h("small.onwards", {}, `→ ${it.inWords}`))));
}
