// One request to the server.

import { queryString } from "./place.js";
import { tokenHeaders } from "./token.js";

/** Never throws. The status is 0 if there was no answer within `patience` milliseconds. */
export async function get(path, query, signal, patience) {
  try {
    const response = await fetch(`../v1/${path}${queryString(query)}`, {
      headers: tokenHeaders(),
      cache: "no-store",
      redirect: "error",
      signal: AbortSignal.any([signal, AbortSignal.timeout(patience)]),
    });
    const text = await response.text();
    return {
      status: response.status,
      text,
      value: response.ok ? JSON.parse(text) : undefined,
      // As text, since an index may pass what a number holds exactly.
      index: response.headers.get("X-Consul-Index"),
    };
  } catch {
    return { status: 0, text: "The server does not answer." };
  }
}
