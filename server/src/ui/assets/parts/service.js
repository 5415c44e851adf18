// What the views of one service share.

import { h } from "../dom.js";
import { link, param, viewName } from "../place.js";
import { notice } from "./notices.js";

const TABS = { service: "Instances", calls: "Calls", chain: "Discovery chain" };

/** The mesh has only the local default partition and namespace. */
export const isInMeshScope = () =>
  !param("peer") && ["partition", "ns"].every((key) => ["", "default"].includes(param(key).toLowerCase()));

export const outsideMesh = () => notice("Not in this scope",
  h("p", {}, "Intentions and discovery chains cover only local services in the default partition and namespace."));

export const kinds = ({ Kinds, InMesh }) => [
  Kinds.filter(Boolean).map((kind) => h("span.kind", {}, kind.replace("connect-", "").replace("-", " "))),
  InMesh && h("span.kind", {}, "in mesh"),
];

export function serviceHead(...beside) {
  const name = param("name");
  return [
    h("div.head", {}, h("a.up", { href: link("services") }, "Services"), h("h1", {}, name), beside),
    h("nav.tabs", { "aria-label": "About this service" }, Object.entries(TABS).map(([view, title]) =>
      h("a", { href: link(view, { name }), "aria-current": view === viewName() && "page" }, title))),
  ];
}
