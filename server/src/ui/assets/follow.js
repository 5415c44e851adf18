// Keeps one answer current: by blocking queries, or where there is no index by asking again.

import { get } from "./api.js";

/** Short enough for the idle limits of proxies on the way. */
const WAIT_S = 20;
const TIME_TO_ANSWER_MS = 15_000;
const AFTER_CHANGE_MS = 250;
/** A busy catalog's index moves between any two requests, whatever this answer shows. */
const AFTER_NO_CHANGE_MS = 1000;
const AFTER_REFUSAL_MS = 10_000;
const LONGEST_RETRY_MS = 8000;

/** A route of the page's own. It reads from this server even while there is no leader. */
export const own = (route, query, every) => ({ path: `internal/ui/${route}`, query: { ...query, stale: "1" }, every });

/**
 * Calls `report` until `signal` aborts, with what to change in `{value, problem}`.
 * A refusal takes the value away. A passing fault leaves it, so that there is something to look at.
 */
export async function follow({ path, query, every }, signal, report) {
  let [index, text, retry] = [null, null, 500];
  while (!signal.aborted) {
    const start = performance.now();
    const blocking = index && !every ? { index, wait: `${WAIT_S}s` } : null;
    const patience = TIME_TO_ANSWER_MS + (blocking ? WAIT_S * 1000 : 0);
    const answer = await get(path, { ...query, ...blocking }, signal, patience);
    if (signal.aborted) return;

    let pause;
    if (answer.status === 200) {
      report({ value: answer.value, problem: null });
      const gap = every ?? (answer.text === text ? AFTER_NO_CHANGE_MS : AFTER_CHANGE_MS);
      pause = gap - (performance.now() - start);
      [index, text, retry] = [answer.index, answer.text, 500];
    } else {
      const isCutOff = answer.status === 0 || answer.status === 429 || answer.status >= 500;
      const problem = { status: answer.status, text: answer.text, isCutOff };
      report(isCutOff ? { problem } : { problem, value: undefined });
      pause = isCutOff ? retry * (1 + Math.random() / 4) : AFTER_REFUSAL_MS;
      [index, text, retry] = [null, null, Math.min(2 * retry, LONGEST_RETRY_MS)];
    }
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}
