// Every node, with its own health and that of its instances.

import { h } from "../dom.js";
import { own } from "../follow.js";
import { healthBar, mark } from "../parts/health.js";
import { pager, statusChips, table, toolbar } from "../parts/lists.js";
import { emptyList, when } from "../parts/notices.js";
import { summary, summarySource } from "../parts/tiles.js";
import { link, listQuery } from "../place.js";

const COLUMNS = [
  ["Node", (it) => h("span.line", {}, mark(it.Status), h("a.name", { href: link("node", { name: it.Name }) }, it.Name))],
  ["Instances", (it) => healthBar(it.Counts)],
  ["Address", (it) => h("code", {}, it.Address)],
];

export default {
  section: "nodes",
  title: () => "Nodes",
  sources: () => ({ list: own("node-list", listQuery()), summary: summarySource() }),
  draw: (data, session) => [
    h("h1.unseen", {}, "Nodes"),
    summary(data.summary),
    toolbar("Search names, addresses and meta", statusChips()),
    when(data.list, (page) => [
      page.Rows.length
        ? table(COLUMNS, page.Rows, (it) => it.Name)
        : emptyList("nodes", session, "They will show here as they register."),
      pager(page),
    ]),
  ],
};
