import { number } from "../format.js";
import { sources } from "../live.js";
import { requestCached } from "../resource.js";
import { badge, card, empty, heading } from "../ui/parts.js";
import { RemoteList } from "../ui/remote-list.js";
import { h } from "../view.js";

/** @import { Registration } from "../types" */

/** @param {Registration} it */
const columns = ({ columns }) =>
  h("details", null, h("summary", null, number(columns.length)), columns.join(", "));

/** @type {RemoteList<Registration>} */
const list = new RemoteList("registrations", (it) => `${it.server}\n${it.name}\n${it.version}`, [
  { title: "Name", class: "name", cell: (it) => it.name },
  { title: "Tag", class: "code", cell: (it) => it.tag },
  { title: "Version", class: "number", cell: (it) => it.version },
  { title: "Status", cell: (it) => badge(it.status) },
  { title: "Server", class: "text", cell: (it) => it.server },
  { title: "Table", class: "text minor", cell: (it) => it.table },
  { title: "Condense", class: "minor", cell: (it) => it.condense },
  { title: "Key", class: "text minor", cell: (it) => it.key.join(", ") || h("span.mark", null, "none") },
  { title: "Columns", class: "text minor", cell: columns },
]);
list.resource.fetch = requestCached;

export function registrations() {
  const rows = list.view(
    "registrations",
    empty("registrations", "No registrations", "A table is registered once a subscriber names it."),
  );
  const tools = [
    list.filter(
      "server",
      "All servers",
      sources().map((it) => it.name),
    ),
    list.searchBox(),
  ];
  return [
    heading(
      "Registrations",
      "The captured tables. Each change carries its registration's tag.",
      list.refresher(),
    ),
    card("Catalog", tools, rows),
  ];
}
