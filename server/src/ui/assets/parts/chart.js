// A rate over time.

import { h } from "../dom.js";
import { rate } from "../format.js";

const SHORTEST_SPAN_S = 30;

/** Each point is `{start, end, value}`, in seconds. The last one ends now. */
export function chart(title, points) {
  const last = points.at(-1);
  const span = Math.max(SHORTEST_SPAN_S, Math.round(last ? last.end - points[0].start : 0));
  const peak = Math.max(0, ...points.map((it) => it.value));
  const top = roundUp(peak);
  const x = (time) => Math.max(0, 1 - (last.end - time) / span);
  const corners = last ? [[points[0].start, points[0].value], ...points.map((it) => [it.end, it.value])] : [];
  const line = corners.map(([time, value]) => `${x(time)} ${1 - value / top}`).join("L");
  return h("figure.card.chart", { key: title },
    h("figcaption", {}, h("span", {}, title), h("strong", {}, last ? rate(last.value) : "–")),
    h("div.scale", { "aria-hidden": "true" }, [top, top / 2, 0].map((it) => h("small", {}, rate(it)))),
    h("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img", "aria-label": `${title}: at most ${rate(peak)}` },
      [0, 0.5, 1].map((y) => h("line", { x1: 0, x2: 1, y1: y, y2: y })),
      last && [h("path.area", { d: `M${x(points[0].start)} 1L${line}L1 1Z` }), h("path.curve", { d: `M${line}` })]),
    h("div.times", { "aria-hidden": "true" }, h("small", {}, `${span} s ago`), h("small", {}, "now")));
}

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return [1, 2, 4, 6, 10].map((it) => it * unit).find((it) => it >= value);
}
