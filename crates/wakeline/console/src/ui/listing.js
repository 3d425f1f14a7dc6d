// A table whose rows the page holds, and searches and sorts itself.

import { isFound } from "./controls.js";
import { PagedTable } from "./table.js";

const collator = new Intl.Collator("en", { numeric: true });

/** @template T @extends {PagedTable<T>} */
export class Listing extends PagedTable {
  /** The rows that the search leaves, in order. @param {T[]} rows */
  found(rows) {
    const texts = (/** @type {T} */ row) =>
      this.columns.map((column) => column.value?.(row)).filter((it) => typeof it === "string");
    const found = this.search ? rows.filter((row) => isFound(this.search, texts(row))) : rows;
    const value = this.sortedBy?.value;
    if (!value) return found;
    return found.toSorted((first, second) => {
      const [a, b] = this.isDescending ? [value(second), value(first)] : [value(first), value(second)];
      return typeof a === "number" ? a - Number(b) : collator.compare(a, String(b));
    });
  }

  /** @param {T[]} rows @param {(row: T) => boolean} [isCurrent] */
  view(rows, isCurrent) {
    const found = this.found(rows);
    this.page = Math.max(0, Math.min(this.page, Math.ceil(found.length / this.pageSize) - 1));
    const end = (this.page + 1) * this.pageSize;
    const items = found.slice(end - this.pageSize, end);
    return this.pageView({ items, total: found.length, more: end < found.length }, isCurrent);
  }
}
