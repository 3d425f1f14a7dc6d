// What a page reads from the API. It is fetched as it is drawn, so only the page in view asks.

import { Failure, request } from "./api.js";
import { isReady, live } from "./live.js";
import { redraw } from "./view.js";

let edition = 0;

/** Has each resource fetched again when it is next drawn. */
export function expireAll() {
  edition++;
  redraw();
}

/** @template T */
export class Resource {
  /** @type {T | null} */
  data = null;
  /** @type {Failure | null} */
  failure = null;
  /** Whether `data` answers another question than the latest. */
  isBehind = false;
  isLoading = false;
  readAt = 0;
  #wanted = "";
  #answered = "";

  /** @param {(route: string, mayBeCached: boolean) => Promise<T>} [fetch] */
  constructor(fetch = (route) => request(route)) {
    this.fetch = fetch;
  }

  /**
   * One request is under way at most, so typing into a search costs no more than the server can take.
   * @param {string} route
   * @param {unknown} [stamp] it is fetched again when this changes
   */
  read(route, stamp) {
    const occasion = `${edition} ${live.returns} ${live.summary?.state} ${live.summary?.generation} ${stamp}\n`;
    this.isBehind = route !== this.#answered;
    if (occasion + route !== this.#wanted && !this.isLoading && isReady()) {
      this.#load(route, this.#wanted.startsWith(occasion));
      this.#wanted = occasion + route;
    }
    return this.data;
  }

  /** @param {string} route @param {boolean} mayBeCached */
  async #load(route, mayBeCached) {
    this.isLoading = true;
    try {
      this.data = await this.fetch(route, mayBeCached);
      this.failure = null;
      if (!mayBeCached) this.readAt = Date.now();
    } catch (thrown) {
      this.failure = Failure.of(thrown);
    }
    this.#answered = route;
    this.isLoading = false;
    redraw();
  }
}

/** For routes that take `max_age`. @param {string} route @param {boolean} mayBeCached */
export const requestCached = (route, mayBeCached) => request(mayBeCached ? `${route}&max_age=30` : route);
