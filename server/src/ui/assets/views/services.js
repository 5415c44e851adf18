// Every service, with the health of its instances.

import { h } from "../dom.js";
import { own } from "../follow.js";
import { healthBar, mark, worst } from "../parts/health.js";
import { chips, pager, statusChips, table, tags, toolbar } from "../parts/lists.js";
import { emptyList, when } from "../parts/notices.js";
import { kinds } from "../parts/service.js";
import { summary, summarySource } from "../parts/tiles.js";
import { link, listQuery } from "../place.js";

const KINDS = [["", "Any kind"], ["service", "Services"], ["proxy", "Proxies"], ["gateway", "Gateways"]];

const COLUMNS = [
  ["Service", (it) => h("span.line", {},
    mark(worst(it.Counts)), h("a.name", { href: link("service", { name: it.Name }) }, it.Name), kinds(it))],
  ["Instances", (it) => healthBar(it.Counts)],
  ["Tags", (it) => tags(it.Tags, it.MoreTags)],
];

export default {
  section: "services",
  title: () => "Services",
  sources: () => ({ list: own("service-list", listQuery()), summary: summarySource() }),
  draw: (data, session) => [
    h("h1.unseen", {}, "Services"),
    summary(data.summary),
    toolbar("Search names and tags", statusChips(), chips("kind", KINDS)),
    when(data.list, (page) => [
      page.Rows.length
        ? table(COLUMNS, page.Rows, (it) => it.Name)
        : emptyList("services", session, "They will show here as they register."),
      pager(page),
    ]),
  ],
};
