// What is around every view: the menu, the scope, the token, and whether the page is current.

import { h } from "../dom.js";
import { time } from "../format.js";
import { SCOPE, link, param } from "../place.js";
import { hasToken } from "../token.js";
import { problemNotice, tokenForm } from "./notices.js";

const SECTIONS = { services: "Services", nodes: "Nodes", checks: "Checks", cluster: "Cluster", store: "Store" };
const SCOPE_NAMES = { dc: "Datacenter", peer: "Peer", partition: "Partition", ns: "Namespace" };

export function frame(view, data) {
  const { value: session, problem } = data.session ?? {};
  const isRefused = problem && !problem.isCutOff;
  const states = Object.values(data);
  // That explains any other fault better than "cut off" does.
  const lacksLeader = !problem && session?.HasLeader === false;
  const cutOff = !lacksLeader && states.find((it) => it.problem?.isCutOff);
  return [
    h("button.skip", { type: "button" }, "Skip to the content"),
    h("header.top", {},
      h("a.brand", { href: link("services") }, h("img", { src: "assets/icon.svg", alt: "" }), "Watchpost"),
      h("nav.sections", { "aria-label": "Sections" }, Object.entries(SECTIONS).map(([name, title]) =>
        h("a", { href: link(name), "aria-current": name === view.section && "page" }, title))),
      h("div.tools", {}, liveness(states, cutOff, lacksLeader), scopeMenu(session), (session?.HasTokens || hasToken()) && tokenMenu())),
    h("div.banners", { role: "status" }, banner(cutOff, lacksLeader)),
    h("main", { key: view.section, tabindex: -1, class: (cutOff || lacksLeader) && "stale" },
      isRefused ? problemNotice(problem) : view.draw(data, session)),
    session && h("footer", {}, `Watchpost ${session.Version} on ${session.Node}.`,
      session.HasTokens && ` Showing only what ${hasToken() ? "your token" : "a caller without a token"} may read.`),
  ];
}

function liveness(states, cutOff, lacksLeader) {
  if (lacksLeader) return h("span.live.warning", {}, "No leader");
  if (cutOff) return h("span.live.critical", {}, "Cut off");
  if (states.some((it) => it.problem)) return h("span.live.warning", {}, "Refused");
  return states.every((it) => it.heard) ? h("span.live.passing", {}, "Live") : h("span.live", {}, "Loading");
}

function banner(cutOff, lacksLeader) {
  if (cutOff) {
    return h("p.banner.critical", {}, h("strong", {}, "Cut off. "), cutOff.problem.text.replace(/\.?\s*$/, ". "),
      cutOff.heard && `This is how things stood at ${time(cutOff.heard)}. `, "Trying again.");
  }
  return lacksLeader && h("p.banner.warning", {},
    h("strong", {}, "No leader. "), "This server shows what it last heard, which may be out of date.");
}

function scopeMenu(session) {
  const parts = SCOPE.slice(1).filter(param).map((key) => `${SCOPE_NAMES[key].toLowerCase()} ${param(key)}`);
  const label = [param("dc") || session?.Datacenter || "Scope", ...parts].join(" · ");
  const usual = { dc: "this one", peer: "none", partition: "default", ns: "default" };
  return h("details.menu", { key: "scope" }, h("summary", { title: "Change the scope" }, label),
    h("form.sheet", {},
      SCOPE.map((key) => h("label", {}, SCOPE_NAMES[key],
        h("input", { name: key, value: param(key), placeholder: usual[key], autocomplete: "off" }))),
      h("button.primary", {}, "Show")));
}

function tokenMenu() {
  if (hasToken()) return h("button", { type: "button", "data-forget": true }, "Forget token");
  return h("details.menu", { key: "token" }, h("summary", {}, "Use a token"), h("div.sheet", {}, tokenForm()));
}
