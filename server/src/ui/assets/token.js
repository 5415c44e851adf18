// The reader's secret. It stays in this tab, and never enters a URL or the document.

const KEY = "watchpost-token";

/** A browser may forbid storage, and the secret then lasts until a reload. */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

let secret = withStorage((storage) => storage.getItem(KEY)) ?? "";

export const hasToken = () => secret !== "";

export function setToken(text) {
  // No header can carry a control character.
  secret = text.replace(/\p{Cc}/gu, "").trim();
  withStorage((storage) => (secret ? storage.setItem(KEY, secret) : storage.removeItem(KEY)));
}

/** A header's value is bytes, so the secret goes as UTF-8. */
export function tokenHeaders() {
  if (!secret) return {};
  return { "X-Consul-Token": Array.from(new TextEncoder().encode(secret), (it) => String.fromCharCode(it)).join("") };
}
