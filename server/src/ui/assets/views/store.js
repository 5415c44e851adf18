// The store under the catalog: its rows, its commits and wake-ups, and who is waiting on what.

import { h } from "../dom.js";
import { own } from "../follow.js";
import { duration, number } from "../format.js";
import { chart } from "../parts/chart.js";
import { facts, table, tags } from "../parts/lists.js";
import { forOperators, when } from "../parts/notices.js";
import { tiles } from "../parts/tiles.js";
import { params } from "../place.js";

const EVERY_MS = 1000;
const KEPT_S = 300;

/** The server keeps only counters, so the history is this tab's. */
let samples = [];

function remember({ Node, Clock, Commits, Wakeups }) {
  const last = samples.at(-1);
  // Another server, or one that has restarted, counts from elsewhere.
  if (last && (last.Node !== Node || last.Clock >= Clock || last.Commits > Commits || last.Wakeups > Wakeups)) samples = [];
  samples = [...samples.filter((it) => it.Clock >= Clock - KEPT_S), { Node, Clock, Commits, Wakeups }];
}

const rates = (counter) => samples.slice(1).map((it, at) => {
  const before = samples[at];
  return { start: before.Clock, end: it.Clock, value: (it[counter] - before[counter]) / (it.Clock - before.Clock) };
});

const readOf = ({ Table, Index, Reads }) => `${Table}${Index ? ` by ${Index}` : ""} × ${number(Reads)}`;

const WAITERS = [
  ["Who", (it) => (it.Name?.startsWith("/") ? h("code", {}, it.Name) : (it.Name ?? h("span.quiet", {}, "other tasks of the server")))],
  ["Watch sets", (it) => number(it.Sets), "figure"],
  ["Reads, by table and index", (it) => tags(it.Reads.map(readOf))],
];

const TABLES = [
  ["Table", (it) => h("code", {}, it.Name)],
  ["Rows", (it) => number(it.Rows), "figure"],
  ["Wake-ups", (it) => number(it.Wakeups), "figure"],
];

function inside(store) {
  const writers = store.Writers;
  const mean = (sum) => duration(sum / Math.max(writers.Transactions, 1));
  const isUsed = (it) => it.Rows > 0 || it.Wakeups > 0;
  const unused = store.Tables.filter((it) => !isUsed(it)).map((it) => it.Name);
  return [
    tiles(
      ["Rows", number(store.Tables.reduce((sum, it) => sum + it.Rows, 0))],
      ["Commits", number(store.Commits)],
      ["Watch sets", number(store.ArmedSets)],
      ["Blocked requests", number(store.BlockedRequests)],
    ),
    h("div.pair", { key: "charts" }, chart("Commits a second", rates("Commits")), chart("Wake-ups a second", rates("Wakeups"))),
    h("h2", {}, "Who is waiting on what"),
    store.Waiters.length ? table(WAITERS, store.Waiters, (it) => it.Name ?? "") : h("p.caption", {}, "Nobody is waiting."),
    h("div.pair", { key: "details" },
      h("section", {}, h("h2", {}, "Rows by table"), table(TABLES, store.Tables.filter(isUsed), (it) => it.Name),
        unused.length > 0 && h("p.caption", {}, `Empty: ${unused.join(", ")}.`)),
      h("section", {}, h("h2", {}, "Writers"), h("div.card.padded", {}, facts([
        ["Transactions", number(writers.Transactions)],
        ["Waiting to begin", number(writers.Waiting)],
        ["Open now", writers.OpenFor === null ? "None" : `For ${duration(writers.OpenFor)}`],
        ["Wait for the lock", `${mean(writers.Waited)} on average, ${duration(writers.LongestWait)} at most`],
        ["Hold of the lock", `${mean(writers.Held)} on average, ${duration(writers.LongestHold)} at most`],
        ["Last index", h("code", {}, store.LastIndex)],
      ])))),
  ];
}

export default {
  section: "store",
  title: () => "Store",
  sources: (session) => (session?.IsOperator ? { store: { ...own("store", params("dc"), EVERY_MS), onValue: remember } } : {}),
  draw: ({ store }, session) => [h("h1.unseen", {}, "Store"), forOperators(session, () => when(store, inside))],
};
