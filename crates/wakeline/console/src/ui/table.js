// A page of rows, and the way to the other pages.

import { number } from "../format.js";
import { h, redraw } from "../view.js";
import { button, searchInput } from "./controls.js";

/** @import { Child } from "../view.js" */
/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: T) => Child} [cell] what it shows, if not the value
 * @property {(row: T) => string | number} [value] what a `Listing` sorts and, if it is text, searches
 * @property {string} [sort] what the API sorts it by
 * @property {string} [class] `number`, `name`, `actions`, or `minor` for one that a narrow window leaves out
 */

/** What lists have in common, wherever their rows are chosen. @template T */
export class PagedTable {
  search = "";
  page = 0;
  /** @type {Column<T> | null} */
  sortedBy = null;
  isDescending = false;

  /**
   * @param {string} noun what the rows are, in the plural
   * @param {(row: T) => string} key
   * @param {Column<T>[]} columns
   */
  constructor(noun, key, columns, pageSize = 50) {
    this.noun = noun;
    this.key = key;
    this.columns = columns;
    this.pageSize = pageSize;
  }

  searchBox() {
    return searchInput(`Search ${this.noun}`, this.search, (search) => {
      this.search = search;
      this.page = 0;
    });
  }

  /** @param {Column<T>} column */
  #header(column) {
    const isSorted = this.sortedBy === column;
    const onclick = () => {
      // The API sorts each column one way.
      this.isDescending =
        isSorted && !column.sort ? !this.isDescending : Boolean(column.class?.includes("number"));
      this.sortedBy = column;
      this.page = 0;
      redraw();
    };
    const order = isSorted ? (this.isDescending ? "descending" : "ascending") : null;
    const title = h("span", { class: column.class === "actions" && "unseen" }, column.title);
    const content = column.value || column.sort ? h("button", { type: "button", onclick }, title) : title;
    return h("th", { scope: "col", class: column.class, "aria-sort": order }, content);
  }

  /** @param {number} shown @param {number | null} total @param {boolean} more */
  #pager(shown, total, more) {
    const first = this.page * this.pageSize;
    const range = `${number(first + 1)}–${number(first + shown)}${total === null ? "" : ` of ${number(total)}`}`;
    const turn = (/** @type {string} */ text, /** @type {number} */ by, /** @type {boolean} */ isLast) =>
      button(text, () => (this.page += by), {
        kind: "small",
        label: `${text} ${this.noun}`,
        off: isLast && "There are no more",
      });
    return h(
      "footer.pager",
      null,
      h("span.muted", null, `${range} ${this.noun}`),
      turn("Previous", -1, first === 0),
      turn("Next", 1, !more),
    );
  }

  /** @param {import("../types").List<T>} list @param {(row: T) => boolean} [isCurrent] */
  pageView({ items, total, more }, isCurrent) {
    const line = (/** @type {T} */ row) =>
      h(
        "tr",
        { key: this.key(row), "aria-current": isCurrent?.(row) || null },
        this.columns.map((it) => h("td", { class: it.class }, (it.cell ?? it.value)?.(row))),
      );
    const head = h(
      "thead",
      null,
      h(
        "tr",
        null,
        this.columns.map((it) => this.#header(it)),
      ),
    );
    return [
      h(
        "div.scroller",
        null,
        h("table", { "aria-label": this.noun }, head, h("tbody", null, items.map(line))),
      ),
      items.length === 0 && h("p.empty.muted", { role: "status" }, `No ${this.noun} match.`),
      (more || this.page > 0) && this.#pager(items.length, total, more),
    ];
  }
}
