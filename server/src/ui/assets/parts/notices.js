// What a view says in place of its content.

import { h } from "../dom.js";
import { FILTERS, here, param } from "../place.js";
import { hasToken } from "../token.js";

export const notice = (title, ...rest) => h("div.notice", {}, h("h2", {}, title), rest);

export const tokenForm = () => h("form.token", {},
  h("label", {}, "A token's secret", h("input", { name: "secret", type: "password", autocomplete: "off", required: true })),
  h("button.primary", {}, "Use token"),
  h("small", {}, "It stays in this tab, until you close it."));

export const refusal = (cause) =>
  notice(hasToken() ? "Your token is refused here" : "This needs a token", h("p", {}, cause), tokenForm());

export function problemNotice({ status, text, isCutOff }) {
  if (status === 403) return refusal(text);
  return notice(isCutOff ? "Nothing to show yet" : "The server cannot answer this", h("p", {}, text));
}

const loading = () => h("p.loading", {}, "Loading…");

/** Draws a source's value if it has one, and otherwise says why not. */
export function when(state, draw) {
  if (state?.value !== undefined) return draw(state.value);
  return state?.problem ? problemNotice(state.problem) : loading();
}

export function forOperators(session, draw) {
  if (!session) return loading();
  return session.IsOperator ? draw() : refusal("This view needs read access to Operator.");
}

/** Says why a list of `things` is empty. `hint` is for one that is truly so. */
export function emptyList(things, session, hint) {
  if (FILTERS.some(param)) {
    const cleared = Object.fromEntries(FILTERS.map((key) => [key, ""]));
    return notice(`No ${things} match`, h("p", {}, h("a", { href: here(cleared) }, "Clear the filters")));
  }
  if (param("from")) return notice(`No more ${things}`, h("p", {}, h("a", { href: here() }, "Go to the first page")));
  if (!session?.HasTokens) return notice(`No ${things}`, hint && h("p", {}, hint));
  if (hasToken()) return notice(`No ${things} that your token may read`);
  return notice(`No ${things} to show without a token`, tokenForm());
}
