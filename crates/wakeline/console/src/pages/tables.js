import { comparingButtons } from "../actions.js";
import { count } from "../format.js";
import { flows, isDelivering, isWayBack, live } from "../live.js";
import { copyProgress, flowLink } from "../ui/flow-parts.js";
import { badge, card, empty, heading, tally } from "../ui/parts.js";
import { RemoteList } from "../ui/remote-list.js";
import { h } from "../view.js";

/** @import { Table } from "../types" */

/** @param {Table} table */
function nameCell({ name, rule_uses: uses }) {
  const ruled = Object.entries(uses).filter(([, times]) => times > 0);
  return [
    name,
    ruled.map(([column, times]) =>
      h("small.muted", null, `A rule changed ${count(times, "value")} of ${column}`),
    ),
  ];
}

/** No table is live while its subscriber stands still. @param {Table} table */
function stateCell({ state, flow: name }) {
  const flow = flows().find((it) => it.name === name);
  return badge(state === "live" && flow && !isDelivering(flow) ? flow.state : state);
}

/** A two-way table's are on the line of its way there. @param {Table} table */
function buttons(table) {
  const flow = flows().find((it) => it.name === table.flow);
  return flow && flow.kind !== "condense" && !isWayBack(flow) && comparingButtons(flow, "small", table.name);
}

/** @type {RemoteList<Table>} */
export const tableList = new RemoteList("tables", (it) => `${it.flow}\n${it.name}`, [
  { title: "Table", class: "name", sort: "name", cell: nameCell },
  { title: "Subscriber", class: "text", cell: (it) => flowLink(it.flow) },
  { title: "State", sort: "state", cell: stateCell },
  {
    title: "Rows copied",
    class: "number",
    sort: "rows_copied",
    cell: (it) => (it.state === "copying" ? copyProgress(it) : tally(it.rows_copied)),
  },
  { title: "Changes", class: "number minor", sort: "changes", cell: (it) => tally(it.changes) },
  { title: "Drift", class: "number minor", sort: "drift", cell: (it) => tally(it.drift, "warn") },
  { title: "Collisions", class: "number minor", sort: "collisions", cell: (it) => tally(it.collisions) },
  {
    title: "Quarantined",
    class: "number minor",
    sort: "quarantined",
    cell: (it) => tally(it.quarantined, "warn"),
  },
  { title: "Actions", class: "actions", cell: buttons },
]);

export function tables() {
  const nothing = empty(
    "tables",
    "No tables yet",
    "They appear once a subscriber has read its source's catalog.",
  );
  const rows = tableList.view("tables", nothing, { stamp: live.beat });
  const tools = [
    tableList.filter(
      "flow",
      "All subscribers",
      flows().map((it) => it.name),
    ),
    tableList.filter("state", "All states", ["live", "copying", "pending", "degraded", "stale"]),
    tableList.searchBox(),
  ];
  return [
    heading("Tables", "Each subscriber's tables, with what has been copied and delivered."),
    card("Replicated tables", tools, rows),
  ];
}
