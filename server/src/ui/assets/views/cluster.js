// Members, peerings and replication, with their errors.

import { h } from "../dom.js";
import { address, capital, number, plural, time } from "../format.js";
import { badge, mark } from "../parts/health.js";
import { facts, table } from "../parts/lists.js";
import { forOperators, when } from "../parts/notices.js";
import { link, params } from "../place.js";

/** Streams and elections have no index to block on. */
const EVERY_MS = 2000;
const PEERING_STATUSES = { ACTIVE: "passing", FAILING: "critical", TERMINATED: "critical" };

const fault = (title, text) => text && h("div.check.critical", { key: title }, h("p.line", {}, mark("critical"), h("b", {}, title)), h("pre", {}, text));
const nodeLink = (name) => h("a.name", { href: link("node", { name, peer: "", partition: "", ns: "" }) }, name);

function members(all) {
  return table([
    ["Member", (it) => h("span.line", {}, mark(it.Healthy ? "passing" : "critical"), nodeLink(it.Node))],
    ["Role", (it) => it.Role ?? (it.Leader ? "Leader" : it.Voter ? "Follower" : "Learner, without a vote")],
    ["Health", (it) => (it.Healthy ? badge("passing", "Healthy") : badge("critical", "Not healthy"))],
    ["Address", (it) => h("code", {}, it.Address)],
  ], all.toSorted((a, b) => a.Node.localeCompare(b.Node)), (it) => it.Address);
}

const alone = (it) => ({ Node: it.Name, Healthy: it.Status === 1, Role: "Alone, in memory", Address: address(it.Addr, it.Port) });

function peering({ Name, State, Healthy, Remote, ImportsHeld, StreamStatus: stream }) {
  const status = Healthy ? (PEERING_STATUSES[State] ?? "warning") : "critical";
  const failure = (title, it) => it && fault(`${title}, ${time(it.At)}`, it.Message || "No cause was given.");
  return h("li.instance", { key: Name },
    h("p.line", {}, mark(status), h("b", {}, Name), badge(status, capital(State.toLowerCase())),
      h("a.end", { href: link("services", { peer: Name }) }, plural(stream.ImportedServices?.length ?? 0, "imported service"))),
    facts([
      ["Stream", stream.Connected ? "Connected" : stream.EverConnected ? "Disconnected" : "Never connected"],
      ["Datacenter", Remote.Datacenter],
      ["Exported services", number(stream.ExportedServices?.length ?? 0)],
      ["Last received", time(stream.LastReceive)],
      ["Last heartbeat", time(stream.LastHeartbeat)],
    ]),
    fault("Imports are held", ImportsHeld),
    !stream.Connected && failure("Disconnected", stream.Disconnected),
    failure("The peer last refused an update", stream.LastNack),
    failure("A send last failed", stream.LastSendError),
    failure("An update from the peer was last refused", stream.LastReceiveError));
}

function replication({ PrimaryDatacenter, IntentionFormat, Progress: it }, session) {
  const isPrimary = PrimaryDatacenter === session.Datacenter;
  const unknown = it.UnknownPrimary;
  return h("div.card.padded", {},
    facts([
      ["Role", isPrimary ? "Primary: it copies from no other" : `Secondary of ${PrimaryDatacenter}`],
      ["Copied up to index", !isPrimary && (it.ReplicatedIndex ? String(it.ReplicatedIndex) : "Nothing yet")],
      ["Intention format", IntentionFormat],
      ["Intention migration", capital(it.Stage.replaceAll("-", " "))],
      ["Entries to write", it.EntriesToWrite > 0 && number(it.EntriesToWrite)],
    ]),
    fault("Replication fails", it.ReplicationError),
    fault("The migration fails", it.LastError),
    fault("Left out of the migration", it.LeftOut.join("\n")),
    unknown && fault("The primary may have lost its state",
      `Its identity is ${unknown.Offered ?? "unnamed"}, and the data here came from ${unknown.Followed ?? "an unnamed one"}. Nothing is copied until its snapshot is restored or an operator accepts it.`));
}

export default {
  section: "cluster",
  title: () => "Cluster",
  sources(session) {
    if (!session?.IsOperator) return {};
    const asked = (path, query) => ({ path, query: { ...params("dc"), ...query }, every: EVERY_MS });
    return {
      members: session.HasRaft ? asked("operator/raft/configuration", { stale: "1" }) : asked("agent/members", { wan: "1" }),
      // Not stale: only the leader knows these.
      peerings: asked("peerings"),
      replication: asked("replication/status"),
    };
  },
  draw: (data, session) => [
    h("h1.unseen", {}, "Cluster"),
    forOperators(session, () => [
      h("h2", {}, "Members"),
      when(data.members, (it) => members(it.Servers ?? it.map(alone))),
      h("h2", {}, "Peerings"),
      when(data.peerings, (all) => (all.length
        ? h("ul.card.rows", {}, all.map(peering))
        : h("p.card.padded.quiet", {}, "This cluster has no peers."))),
      h("h2", {}, "Replication"),
      when(data.replication, (it) => replication(it, session)),
    ]),
  ],
};
