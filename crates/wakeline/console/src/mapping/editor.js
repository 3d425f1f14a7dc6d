// One table's name, filter and columns on the target.

import { checkbox, field, textInput } from "../ui/controls.js";
import { card, explanation, notice } from "../ui/parts.js";
import { h } from "../view.js";
import { tableDraft } from "./draft.js";

/** @import { Available, AvailableColumn } from "../types" */

/** @param {Available} table @param {AvailableColumn} column */
function columnLine(table, { name, type, nullable }) {
  const map = tableDraft(table.name);
  const [isKey, isExcluded] = [table.key.includes(name), map.exclude.has(name)];
  const include = (/** @type {boolean} */ isIncluded) => {
    map.isPicked = true;
    return isIncluded ? map.exclude.delete(name) : map.exclude.add(name);
  };
  const rename = (/** @type {string} */ to) => {
    map.isPicked = true;
    map.rename.set(name, to);
  };
  const box = checkbox(`Include column ${name}`, !isExcluded, include, {
    disabled: isKey,
    title: isKey && "A key column cannot be left out",
  });
  return h(
    "tr",
    { key: `${table.name}\n${name}`, class: isExcluded && "excluded" },
    h(
      "td.name",
      null,
      h("label.choice", null, box, h("span", null, name), isKey && h("span.mark", null, "key")),
    ),
    h("td.code.muted.minor", null, type.toLowerCase(), !nullable && " not null"),
    h(
      "td",
      null,
      textInput(`Target name of column ${name}`, map.rename.get(name) ?? "", rename, {
        placeholder: isExcluded ? "left out" : name,
        disabled: isExcluded,
      }),
    ),
  );
}

/** To edit a table is to pick it. @param {Available} table */
export function editor(table) {
  const map = tableDraft(table.name);
  const setting = (
    /** @type {string} */ label,
    /** @type {"to" | "where"} */ key,
    /** @type {string} */ placeholder,
  ) =>
    field(
      label,
      textInput(label, map[key], (text) => Object.assign(map, { [key]: text, isPicked: true }), {
        placeholder,
      }),
    );
  const head = h(
    "tr",
    null,
    h("th", { scope: "col" }, "Column"),
    h("th.minor", { scope: "col" }, "Type"),
    h("th", { scope: "col" }, "Name on the target"),
  );
  return card(
    `Table ${table.name}`,
    h("span.muted", null, map.isPicked ? "Picked" : "Not picked"),
    table.problems.map((error, at) =>
      h(
        "div.padded",
        null,
        notice("bad", "It cannot be captured as it is", explanation({ error, fix: table.fixes[at] })),
      ),
    ),
    h(
      "div.fields",
      null,
      setting("Target table", "to", table.name),
      setting("Only rows where", "where", "all rows, or SQL such as id > 100"),
    ),
    h(
      "div.scroller.columns",
      null,
      h(
        "table",
        { "aria-label": "columns" },
        h("thead", null, head),
        h(
          "tbody",
          null,
          table.columns.map((it) => columnLine(table, it)),
        ),
      ),
    ),
  );
}
