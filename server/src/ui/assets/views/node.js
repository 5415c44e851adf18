// One node: its record, its own checks and its instances.

import { h } from "../dom.js";
import { own } from "../follow.js";
import { check, moreChecks } from "../parts/checks.js";
import { badge } from "../parts/health.js";
import { instances } from "../parts/instances.js";
import { facts, tags } from "../parts/lists.js";
import { notice, when } from "../parts/notices.js";
import { link, listQuery, param } from "../place.js";

const ofService = (it) => h("span", {}, "of ", h("a", { href: link("service", { name: it.Service }) }, it.Service));

function about(node, session) {
  if (!node) return notice("No such node", h("p", {}, "It will show here if it registers."));
  return [
    h("div.card.padded", {}, facts([
      ["Address", h("code", {}, node.Address)],
      ...Object.entries(node.TaggedAddresses ?? {}).map(([tag, it]) => [`Address (${tag})`, h("code", {}, it)]),
      ["ID", node.ID && h("code", {}, node.ID)],
      ["Meta", tags(Object.entries(node.Meta ?? {}).map(([key, value]) => `${key}: ${value}`))],
    ])),
    h("h2", {}, "Its own checks"),
    node.Checks.Rows.length
      ? h("ul.card.rows", { key: "checks" }, node.Checks.Rows.map((it) => h("li", { key: it.ID }, check(it))))
      : h("p.caption", {}, "It has none."),
    moreChecks(node.Checks),
    h("h2", {}, "Instances"),
    instances(node.Instances, session, ofService),
  ];
}

export default {
  section: "nodes",
  title: () => param("name"),
  sources: () => ({ node: own("node", listQuery()) }),
  draw: ({ node }, session) => [
    h("div.head", {}, h("a.up", { href: link("nodes") }, "Nodes"), h("h1", {}, param("name")),
      node?.value && badge(node.value.Status)),
    when(node, (it) => about(it, session)),
  ],
};
