// Asking the framework. Addresses are relative, so the page works under any path prefix.

const PATIENCE = 30_000;

export class Refusal extends Error {
  /** A status of 0 means that no answer came. */
  constructor(status, body) {
    super(
      body?.message ?? (status ? `The answer was HTTP ${status}` : "The scheduler does not answer"),
    );
    Object.assign(this, { status, body });
  }
}

/** A tag for paths: it escapes what is put in, but for the slashes of ids. */
export function path(parts, ...ids) {
  const escaped = ids.map((id) => id.split("/").map(encodeURIComponent).join("/"));
  return String.raw(parts, ...escaped);
}

export function address(base, query = {}) {
  const pairs = Object.entries(query)
    .flatMap(([name, values]) => [values].flat().map((value) => [name, value]))
    .filter(([, value]) => value != null && value !== "");
  return pairs.length ? `${base}?${new URLSearchParams(pairs)}` : base;
}

export async function request(method, base, query, body) {
  const reply = await fetch(address(base, query), {
    method,
    body: typeof body === "object" ? JSON.stringify(body) : body,
    headers: {
      "X-Requested-With": "dashboard",
      ...(body && { "Content-Type": "application/json" }),
    },
    signal: AbortSignal.timeout(PATIENCE),
  }).catch(() => {
    throw new Refusal(0);
  });
  if (!reply.ok) throw new Refusal(reply.status, await reply.json().catch(() => null));
  return reply;
}

export async function get(base, query) {
  return (await request("GET", base, query)).json();
}

/** For `.catch`: what has gone since it was listed counts as nothing. */
export function unlessGone(error) {
  if (error.status !== 404) throw error;
}
