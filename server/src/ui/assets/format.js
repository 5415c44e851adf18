// Numbers, times and addresses as text.

export const number = (value) => value.toLocaleString("en-US");

export const plural = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;

export const rate = (value) => value.toLocaleString("en-US", { maximumFractionDigits: value < 10 ? 1 : 0 });

export function duration(seconds) {
  if (seconds >= 1) return `${rate(seconds)} s`;
  return seconds >= 1e-3 ? `${rate(seconds * 1e3)} ms` : `${rate(seconds * 1e6)} µs`;
}

export const time = (when) => (when ? new Date(when).toLocaleString() : "never");

export function address(host, port) {
  if (!port) return host;
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
