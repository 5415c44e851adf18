// A service's discovery chain: routes, then splits, then resolvers and where they fail over to.

import { h } from "../dom.js";
import { own } from "../follow.js";
import { graph } from "../parts/graph.js";
import { when } from "../parts/notices.js";
import { isInMeshScope, outsideMesh, serviceHead } from "../parts/service.js";
import { link, param, params } from "../place.js";

const COLUMNS = { start: "Service", route: "Routes, in order", split: "Splits", resolver: "Resolvers", failover: "Failover" };

/** Headers and parameters go by name alone, since the value to match may be a credential. */
function describeRoute({ Match, Destination }) {
  const http = Match?.HTTP ?? {};
  const conditions = [
    http.Methods?.join(", "),
    ...(http.Header ?? []).map((it) => `header ${it.Name}`),
    ...(http.QueryParam ?? []).map((it) => `parameter ${it.Name}`),
  ];
  const effects = [
    Destination?.PrefixRewrite && `rewrite to ${Destination.PrefixRewrite}`,
    Destination?.NumRetries && `retries ${Destination.NumRetries}`,
    Destination?.RequestTimeout && `timeout ${Destination.RequestTimeout}`,
  ];
  return {
    title: http.PathExact || (http.PathRegex ? `~ ${http.PathRegex}` : `${http.PathPrefix || "/"}*`),
    lines: [conditions, effects].map((it) => it.filter(Boolean).join(" · ")).filter(Boolean),
  };
}

function describeTarget(target, home, detail) {
  const isAway = target.Datacenter && target.Datacenter !== home;
  const about = [
    target.Peer && `in peer ${target.Peer}`,
    isAway && `in ${target.Datacenter}`,
    target.ServiceSubset && `subset ${target.ServiceSubset}`,
    target.External && "external",
    target.MeshGateway?.Mode && `${target.MeshGateway.Mode} gateway`,
  ];
  return {
    title: target.Service,
    href: link("service", { name: target.Service, peer: target.Peer, dc: isAway ? target.Datacenter : param("dc") }),
    lines: [about.filter(Boolean).join(" · ") || "all instances", detail],
  };
}

const nameOf = (target) => [target.Service, target.ServiceSubset].filter(Boolean).join(" ");

function drawing({ Chain: chain }) {
  const columns = Object.fromEntries(Object.keys(COLUMNS).map((name) => [name, new Map()]));
  const edges = [];
  const hasSplits = Object.values(chain.Nodes).some((it) => it.Type === "splitter");
  /** Draws a line to a box. Only the first one makes the box, and what comes after it. */
  const reach = (from, column, key, box, onwards, kind) => {
    const id = `${column} ${key}`;
    // A split already says where it leads, and the start leads to all that follows.
    const inWords = /^(route|resolver) /.test(from) && [box.title, box.lines[0]].join(" ");
    edges.push({ from, to: id, kind, inWords });
    if (columns[column].has(id)) return;
    columns[column].set(id, { id, ...box });
    onwards?.(id);
  };
  const resolve = (from, key) => {
    const { Target, ConnectTimeout, Failover } = chain.Nodes[key].Resolver;
    const target = chain.Targets[Target];
    const box = describeTarget(target, chain.Datacenter, target.Subset?.Filter || `connect timeout ${ConnectTimeout}`);
    reach(from, "resolver", key, box, (id) => Failover?.Targets.forEach((name, at) => {
      const spare = describeTarget(chain.Targets[name], chain.Datacenter, `choice ${at + 1}`);
      reach(id, "failover", `${at} ${name}`, spare, null, "possible");
    }));
  };
  const visit = (from, key) => {
    const { Type, Routes, Splits } = chain.Nodes[key];
    if (Type === "router") {
      Routes.forEach((it, at) => reach(from, "route", at, describeRoute(it.Definition), (id) => visit(id, it.NextNode)));
    } else if (Type === "splitter") {
      Splits.forEach((it, at) => {
        const box = { title: `${it.Weight}%`, lines: [`to ${nameOf(chain.Targets[chain.Nodes[it.NextNode].Resolver.Target])}`] };
        reach(from, "split", `${at} ${key}`, box, (id) => resolve(id, it.NextNode));
      });
    } else if (hasSplits) {
      const box = { title: "100%", lines: [`to ${nameOf(chain.Targets[chain.Nodes[key].Resolver.Target])}`] };
      reach(from, "split", key, box, (id) => resolve(id, key));
    } else {
      resolve(from, key);
    }
  };
  columns.start.set("start", { id: "start", title: chain.ServiceName, lines: [`${chain.Protocol} in ${chain.Datacenter}`], kind: "self" });
  visit("start", chain.StartNode);
  const used = Object.entries(columns).filter(([, boxes]) => boxes.size);
  return [
    graph(used.map(([name, boxes]) => ({ title: COLUMNS[name], boxes: [...boxes.values()] })), edges),
    chain.Default && h("p.caption", {}, "No router, splitter or resolver applies, so calls go straight to the service's instances."),
  ];
}

export default {
  section: "services",
  title: () => `Discovery chain of ${param("name")}`,
  sources: () => (isInMeshScope() ? { chain: own("chain", params("name", "dc")) } : {}),
  draw: ({ chain }) => [serviceHead(), isInMeshScope() ? when(chain, drawing) : outsideMesh()],
};
