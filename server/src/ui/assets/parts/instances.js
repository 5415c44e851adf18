// The instances of a service or of a node. Failing checks are open, and the rest is a click away.

import { h } from "../dom.js";
import { address, plural } from "../format.js";
import { link } from "../place.js";
import { check, moreChecks } from "./checks.js";
import { mark } from "./health.js";
import { facts, pager, statusChips, tags, toolbar } from "./lists.js";
import { emptyList } from "./notices.js";

/** `beside` gives the link that follows an instance's ID. */
export function instances(page, session, beside) {
  return [
    toolbar("Search instances, addresses and tags", statusChips(page.Counts)),
    page.Rows.length
      ? h("ul.card.rows", {}, page.Rows.map((it) => instance(it, beside(it))))
      : emptyList("instances", session, "They will show here as they register."),
    pager(page),
  ];
}

function instance(it, beside) {
  const passing = it.Checks.Rows.filter((one) => one.Status === "passing");
  const failing = it.Checks.Rows.filter((one) => one.Status !== "passing");
  const meta = Object.entries(it.Meta ?? {});
  const inside = [passing.length && plural(passing.length, "passing check"), meta.length && "meta"].filter(Boolean);
  return h("li.instance", { key: JSON.stringify([it.Node, it.ID]) },
    h("p.line", {}, mark(it.Status), h("b", {}, it.ID), beside,
      it.ProxyFor && h("span", {}, "for ", h("a", { href: link("service", { name: it.ProxyFor }) }, it.ProxyFor)),
      tags(it.Tags), h("code.end", {}, it.SocketPath || address(it.Address, it.Port))),
    failing.map((one) => check(one)),
    inside.length > 0 && h("details", {}, h("summary", {}, inside.join(" and ")),
      passing.map((one) => check(one)), meta.length > 0 && facts(meta.map(([key, value]) => [key, value || "(empty)"]))),
    it.Checks.Rows.length === 0 && h("small", {}, "No checks"),
    moreChecks(it.Checks));
}
