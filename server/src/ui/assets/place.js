// The URL, which says all that is shown: the view, its name, its filters, its page and its scope.

export const SCOPE = ["dc", "peer", "partition", "ns"];
export const FILTERS = ["search", "status", "kind"];

export const viewName = () => location.pathname.split("/").pop() || "services";

export const param = (key) => new URLSearchParams(location.search).get(key) ?? "";

/** The present values of these parameters, each as a list. */
export function params(...keys) {
  const all = new URLSearchParams(location.search);
  return Object.fromEntries(keys.map((key) => [key, all.getAll(key)]));
}

/** Leaves out empty values, and repeats a key for each item of a list. */
export function queryString(values) {
  const pairs = Object.entries(values).flatMap(([key, value]) => [value].flat().map((it) => [key, it]));
  const text = new URLSearchParams(pairs.filter(([, value]) => value)).toString();
  return text && `?${text}`;
}

/** A link to a view in the present scope. */
export const link = (view, values = {}) => view + queryString({ ...params(...SCOPE), ...values });

/** A link to this view with some parameters changed. It starts at the first page, unless `from` is one. */
export const here = (changes) => link(viewName(), { ...params("name", "limit", ...FILTERS), ...changes });

/** What a list's route is asked. */
export const listQuery = () => params("name", "from", "limit", ...FILTERS, ...SCOPE);
