// Follows what the URL's view needs, and draws the page whenever any of it changes.
//
// A view has a `title()`, the `section` of the menu that it is under, `sources(session)` that names
// what to follow, and `draw(data, session)`, where `data` has the state of each source.

import { h, morph } from "./dom.js";
import { follow, own } from "./follow.js";
import { frame } from "./parts/frame.js";
import { SCOPE, here, link, param, params, viewName } from "./place.js";
import { setToken } from "./token.js";
import calls from "./views/calls.js";
import chain from "./views/chain.js";
import checks from "./views/checks.js";
import cluster from "./views/cluster.js";
import node from "./views/node.js";
import nodes from "./views/nodes.js";
import service from "./views/service.js";
import services from "./views/services.js";
import store from "./views/store.js";

const VIEWS = { services, service, calls, chain, nodes, node, checks, cluster, store };
/** No blocked query is told that the leader has gone, or that the network has. */
const SESSION_EVERY_MS = 3000;
const TYPING_PAUSE_MS = 150;

/** By the name that the view gives it: what is asked, what stops that, and the last state. */
const followed = new Map();
let typing;

/** Starts what is newly needed, and stops what is not. */
function refresh() {
  const subject = JSON.stringify(params("name", ...SCOPE));
  const wanted = {
    session: own("session", params("dc"), SESSION_EVERY_MS),
    ...VIEWS[viewName()].sources(followed.get("session")?.state.value),
  };
  for (const [name, old] of followed) {
    if (wanted[name]) continue;
    old.stop.abort();
    followed.delete(name);
  }
  for (const [name, source] of Object.entries(wanted)) {
    const [old, asked] = [followed.get(name), JSON.stringify(source)];
    if (old?.asked === asked && !old.stop.signal.aborted) continue;
    old?.stop.abort();
    // Another page or filter of the same list stays up until the new one comes.
    const isAlike = old?.asked === asked || (old?.path === source.path && old.subject === subject);
    const entry = { asked, subject, path: source.path, stop: new AbortController(), state: isAlike ? old.state : {} };
    followed.set(name, entry);
    follow(source, entry.stop.signal, (change) => {
      if (change.value) source.onValue?.(change.value);
      Object.assign(entry.state, change, change.problem ? null : { heard: Date.now() });
      if (name === "session") refresh();
      else draw();
    });
  }
  draw();
}

function draw() {
  const view = VIEWS[viewName()];
  const data = Object.fromEntries([...followed].map(([name, { state }]) => [name, state]));
  document.title = `${view.title()} · Watchpost`;
  morph(document.body, h("body", {}, frame(view, data)));
}

function stopAll() {
  clearTimeout(typing);
  for (const { stop } of followed.values()) stop.abort();
}

function go(url, { toTop }) {
  history.pushState(null, "", url);
  refresh();
  if (!toTop) return;
  scrollTo(0, 0);
  document.querySelector("main").focus({ preventScroll: true });
}

function useToken(secret) {
  setToken(secret);
  // Nothing that the last token read may stay on the page.
  stopAll();
  followed.clear();
  refresh();
  document.querySelector("main").focus({ preventScroll: true });
}

const closeMenus = (but) => document.querySelectorAll("details.menu[open]").forEach((it) => (it.open = it === but));

document.addEventListener("click", (event) => {
  closeMenus(event.target.closest("details.menu"));
  if (event.target.closest("[data-forget]")) return useToken("");
  if (event.target.closest(".skip")) return document.querySelector("main").focus();
  const anchor = event.target.closest("a[href]");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(anchor.href, { toTop: !anchor.closest(".chips, .tabs") });
});

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  const values = Object.fromEntries(new FormData(form));
  closeMenus();
  if ("secret" in values) {
    form.reset();
    useToken(values.secret);
  } else if ("peer" in values) {
    go(link(viewName(), { name: param("name"), ...values }), { toTop: true });
  }
});

document.addEventListener("input", ({ target }) => {
  if (target.name !== "search") return;
  history.replaceState(null, "", here({ search: target.value }));
  clearTimeout(typing);
  typing = setTimeout(refresh, TYPING_PAUSE_MS);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    event.target.closest("details.menu")?.querySelector("summary").focus();
    closeMenus();
  }
  const search = document.querySelector("input[name=search]");
  if (event.key !== "/" || !search || event.target.matches("input") || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  search.focus();
  search.select();
});

// A browser opens only six connections to a server, so tabs that nobody sees give theirs up.
document.addEventListener("visibilitychange", () => (document.hidden ? stopAll() : refresh()));
addEventListener("popstate", refresh);

// A secret that was pasted into the URL is not used, and should not be passed on with it.
if (param("token")) history.replaceState(null, "", here(params("from")));
if (document.hidden) draw();
else refresh();
