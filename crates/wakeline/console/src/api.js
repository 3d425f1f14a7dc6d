// Requests to the run, with the token that this tab holds.

const TOKEN = "wakeline.token";

/** `status` is 0 if no answer came. */
export class Failure extends Error {
  /** @param {number} status @param {string} error @param {string | null} [fix] */
  constructor(status, error, fix) {
    super(error);
    this.status = status;
    this.error = error;
    this.fix = fix;
  }

  /** @param {unknown} thrown */
  static of(thrown) {
    return thrown instanceof Failure ? thrown : new Failure(0, String(thrown));
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** @param {string} token */
export const setToken = (token) => sessionStorage.setItem(TOKEN, token);

/** Takes the token out of the link that `run` prints, so that it is not shown or bookmarked. */
export function takeTokenFromLink() {
  const token =
    location.hash.startsWith("#token=") && new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return false;
  setToken(token);
  history.replaceState(null, "", "#/overview");
  return true;
}

/** @param {string} route @param {Record<string, string | number | null>} query without its empty values */
export function address(route, query) {
  const given = Object.entries(query).filter(([, value]) => value);
  return `${route}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

/**
 * A POST if there is a `body`.
 * @param {string} route
 * @param {{ body?: object, signal?: AbortSignal }} [options]
 * @returns {Promise<any>}
 */
export async function request(route, { body, signal } = {}) {
  const token = sessionStorage.getItem(TOKEN) ?? "";
  if (!/^[!-~]+$/.test(token)) throw new Failure(401, "the token is wrong");
  const headers = { Authorization: `Bearer ${token}`, ...(body && { "Content-Type": "application/json" }) };
  const init = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal };
  const response = await fetch(`api/v1/${route}`, init).catch(() => {
    throw new Failure(0, "Wakeline did not answer", "see that `wakeline run --listen` still runs");
  });
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  throw new Failure(
    response.status,
    answer?.error ?? `the answer (${response.status}) cannot be read`,
    answer?.fix,
  );
}
