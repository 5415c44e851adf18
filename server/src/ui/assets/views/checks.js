// Every check that does not pass.

import { h } from "../dom.js";
import { own } from "../follow.js";
import { check } from "../parts/checks.js";
import { STATUSES } from "../parts/health.js";
import { pager, statusChips, toolbar } from "../parts/lists.js";
import { emptyList, when } from "../parts/notices.js";
import { summary, summarySource } from "../parts/tiles.js";
import { link, listQuery } from "../place.js";

const row = (it) => h("li", { key: JSON.stringify([it.Node, it.ID]) }, check(it,
  it.ServiceName && h("span", {}, "of ", h("a", { href: link("service", { name: it.ServiceName }) }, it.ServiceName)),
  h("span", {}, "on ", h("a", { href: link("node", { name: it.Node }) }, it.Node))));

export default {
  section: "checks",
  title: () => "Failing checks",
  sources: () => ({ list: own("check-list", listQuery()), summary: summarySource() }),
  draw: (data, session) => [
    h("h1.unseen", {}, "Failing checks"),
    summary(data.summary),
    toolbar("Search names and output", statusChips(data.summary?.value?.Failing, STATUSES.filter((it) => it !== "passing"))),
    when(data.list, (page) => [
      page.Rows.length ? h("ul.card.rows", {}, page.Rows.map(row)) : emptyList("failing checks", session, "Every check passes."),
      pager(page),
    ]),
  ],
};
