// A table of which the API gives a page at a time.

import { address } from "../api.js";
import { clock } from "../format.js";
import { expireAll, Resource } from "../resource.js";
import { h } from "../view.js";
import { button, select } from "./controls.js";
import { loading, unavailable } from "./parts.js";
import { PagedTable } from "./table.js";

/** @import { List } from "../types" */
/** @import { Child } from "../view.js" */

/** @template T @extends {PagedTable<T>} */
export class RemoteList extends PagedTable {
  /** @type {Resource<List<T>>} */
  resource = new Resource();
  /** @type {Record<string, string>} */
  filters = {};

  /** @param {string} name @param {string} value */
  setFilter(name, value) {
    this.filters[name] = value;
    this.page = 0;
  }

  /** @param {string} name the query's parameter @param {string} all what no choice is called @param {string[]} values */
  filter(name, all, values) {
    const chosen = this.filters[name] ?? "";
    const options = [["", all], ...[...new Set([...values, chosen])].filter(Boolean).map((it) => [it])];
    return options.length > 2 || chosen
      ? select(`Filter by ${name}`, options, chosen, (it) => this.setFilter(name, it))
      : null;
  }

  /** For a list that is not kept up to date, since reading it costs a server work. */
  refresher() {
    const { readAt, isLoading } = this.resource;
    const age = isLoading ? "Reading…" : readAt > 0 && `As of ${clock(readAt)}`;
    return [h("span.muted", null, age), button("Refresh", expireAll)];
  }

  /**
   * @param {string} route
   * @param {Child} nothing what is shown if there are no rows at all
   * @param {{ stamp?: unknown, isCurrent?: (row: T) => boolean }} [options]
   */
  view(route, nothing, { stamp, isCurrent } = {}) {
    const query = { ...this.filters, q: this.search, sort: this.sortedBy?.sort ?? "", limit: this.pageSize };
    const read = () =>
      this.resource.read(address(route, { ...query, offset: this.page * this.pageSize }), stamp);
    const list = read();
    const { failure, isBehind } = this.resource;
    if (failure) return unavailable(failure);
    if (!list) return loading(`Reading the ${this.noun}`);
    if (list.items.length === 0 && !isBehind) {
      if (this.page > 0) {
        // The list has shrunk.
        this.page = 0;
        read();
      } else if (!this.search && !Object.values(this.filters).some(Boolean)) return nothing;
    }
    return h("div", { key: "rows", "aria-busy": isBehind }, this.pageView(list, isCurrent));
  }
}
