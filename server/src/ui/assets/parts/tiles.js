// A row of figures.

import { h } from "../dom.js";
import { own } from "../follow.js";
import { number } from "../format.js";
import { SCOPE, link, params } from "../place.js";
import { total, worst } from "./health.js";

export const tiles = (...all) => h("div.tiles", {}, all.map(([title, figure, href, status]) =>
  h(href ? "a.tile" : "div.tile", { href, class: status }, h("span", {}, title), h("strong", {}, figure))));

export const summarySource = () => own("summary", params(...SCOPE));

/** It takes its room before it has figures, so that the list below does not jump. */
export function summary(state) {
  const all = state?.value;
  const figure = (pick) => (all ? number(pick(all)) : "–");
  return tiles(
    ["Services", figure((it) => it.Services), link("services")],
    ["Instances", figure((it) => it.Instances)],
    ["Nodes", figure((it) => it.Nodes), link("nodes")],
    ["Failing checks", figure((it) => total(it.Failing)), link("checks"), all && total(all.Failing) > 0 && worst(all.Failing)],
  );
}
