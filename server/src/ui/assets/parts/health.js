// Statuses. Each has a shape and a word, so that none is told by its colour alone.

import { h } from "../dom.js";
import { capital, number } from "../format.js";

/** The worst first. */
export const STATUSES = ["critical", "maintenance", "warning", "passing"];

export const total = (counts) => STATUSES.reduce((sum, status) => sum + counts[status], 0);

export const worst = (counts) => STATUSES.find((status) => counts[status]) ?? "absent";

export const mark = (status) => h("span.mark", { class: status, role: "img", "aria-label": status, title: capital(status) });

export const badge = (status, text = capital(status)) => h("span.badge", { class: status }, text);

export function inWords(counts) {
  const parts = STATUSES.filter((it) => counts[it]).map((it) => `${number(counts[it])} ${it}`);
  return parts.join(", ") || "no instances";
}

export function healthBar(counts) {
  // One failure among thousands must still show.
  const widths = STATUSES.map((it) => counts[it] && Math.max(counts[it], total(counts) / 20));
  const before = (end) => widths.slice(0, end).reduce((sum, it) => sum + it, 0);
  return h("span.health", {},
    h("svg.bar", { viewBox: `0 0 ${before() || 1} 1`, preserveAspectRatio: "none", "aria-hidden": "true" },
      STATUSES.map((status, at) => h("rect", { class: status, x: before(at), width: widths[at], height: 1 }))),
    h("span", {}, inWords(counts)));
}
