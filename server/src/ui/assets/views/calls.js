// Who calls a service and whom it calls, and what the intentions say of each call.

import { h } from "../dom.js";
import { own } from "../follow.js";
import { plural } from "../format.js";
import { graph } from "../parts/graph.js";
import { inWords, mark, worst } from "../parts/health.js";
import { when } from "../parts/notices.js";
import { isInMeshScope, outsideMesh, serviceHead } from "../parts/service.js";
import { link, param, params } from "../place.js";

const VERDICTS = {
  allowed: "Allowed",
  denied: "Denied",
  "by-request": "Per request",
  unknown: "Decided by the peer",
};

function neighbour(side, it) {
  const where = (it.Peer && `in peer ${it.Peer}`) || (it.Datacenter && `in datacenter ${it.Datacenter}`);
  const isAny = it.Name === "*";
  return {
    id: JSON.stringify([side, it.Name, it.Peer, it.Datacenter]),
    title: isAny ? "Any service" : it.Name,
    href: !isAny && link(it.Peer ? "service" : "calls", { name: it.Name, peer: it.Peer, dc: it.Datacenter || param("dc") }),
    mark: it.Counts && mark(worst(it.Counts)),
    lines: [VERDICTS[it.Verdict] + (it.IsConfigured ? "" : " · intention only"), where || inWords(it.Counts)],
    kind: `${it.Verdict} ${it.IsConfigured ? "" : "possible"}`,
  };
}

function boxes(side, { Rows, More, Others }) {
  const more = { id: `${side}-more`, title: plural(More, "more service"), lines: ["Not drawn"], kind: "unknown possible" };
  const others = {
    id: `${side}-others`,
    title: Rows.length ? "Any other service" : "Any service",
    lines: [VERDICTS[Others], side === "to" ? "unless its own intentions differ" : "by a wildcard or by default"],
    kind: `${Others} possible`,
  };
  return [...Rows.map((it) => neighbour(side, it)), ...(More ? [more] : []), others];
}

function drawing({ Name, Counts, Callers, Callees }) {
  const [callers, callees] = [boxes("from", Callers), boxes("to", Callees)];
  const self = { id: "self", title: Name, mark: mark(worst(Counts)), lines: [inWords(Counts)], kind: "self" };
  const isAlone = !Callers.Rows.length && !Callees.Rows.length;
  return [
    graph(
      [{ title: "Called by", boxes: callers }, { title: "Service", boxes: [self] }, { title: "Calls", boxes: callees }],
      [
        ...callers.map(({ id, kind }) => ({ from: id, to: "self", kind })),
        ...callees.map(({ id, kind }) => ({ from: "self", to: id, kind })),
      ],
    ),
    h("p.caption", {}, isAlone
      ? "No upstream, ingress listener or intention that you may read links this service to another."
      : "A solid line is a proxy's upstream or an ingress listener, and a dashed one only an intention or the default. “Per request” means that HTTP permissions decide. This is configuration, not traffic."),
  ];
}

export default {
  section: "services",
  title: () => `Calls of ${param("name")}`,
  sources: () => (isInMeshScope() ? { calls: own("calls", params("name", "dc")) } : {}),
  draw: ({ calls }) => [serviceHead(), isInMeshScope() ? when(calls, drawing) : outsideMesh()],
};
