// A check, with its output.

import { h } from "../dom.js";
import { plural } from "../format.js";
import { mark } from "./health.js";

export function check(it, ...where) {
  const about = [it.Name && it.Name !== it.ID && it.ID, it.Type, !it.ServiceID && "node check"].filter(Boolean);
  return h("div.check", { key: JSON.stringify([it.Node, it.ID]), class: it.Status },
    h("p.line", {}, mark(it.Status), h("b", {}, it.Name || it.ID), where, h("small", {}, about.join(" · "))),
    it.Notes && h("p.notes", {}, it.Notes),
    it.Output && h("pre", { tabindex: it.Output.length > 400 || it.Output.split("\n").length > 8 ? 0 : null }, it.Output),
    it.MoreOutput > 0 && h("small", {}, `${plural(it.MoreOutput, "more byte")} of output not shown.`));
}

export const moreChecks = ({ More }) => More > 0 && h("small", {}, `${plural(More, "more check")} not shown.`);
