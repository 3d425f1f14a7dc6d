import { settleQuarantine } from "../actions.js";
import { actionButton } from "../activity.js";
import { flows } from "../live.js";
import { flowLink } from "../ui/flow-parts.js";
import { card, empty, heading, prose, time, value } from "../ui/parts.js";
import { RemoteList } from "../ui/remote-list.js";
import { h } from "../view.js";

/** @import { Quarantined } from "../types" */

/** @param {string} flow @param {Quarantined} [change] @param {string} [kind] */
const buttons = (flow, change, kind) =>
  [settleQuarantine("Retry", flow, change), settleQuarantine("Drop", flow, change)].map((it) =>
    actionButton(it, kind),
  );

/** @param {Quarantined} it */
const reason = ({ error }) =>
  error
    ? h("p.message", null, prose(error))
    : h("span.muted", null, "Queues behind an earlier change to this row");

/** @type {RemoteList<Quarantined>} */
export const quarantineList = new RemoteList(
  "changes",
  (it) => [it.subscription, it.table, it.key, it.committed_at].join("\n"),
  [
    { title: "Table", class: "name", cell: (it) => [it.table, h("small", null, flowLink(it.subscription))] },
    { title: "Key", class: "code", cell: (it) => value(it.key) },
    {
      title: "Change",
      class: "minor",
      cell: (it) => [it.operation, h("small.muted", null, time(it.committed_at))],
    },
    { title: "Why it was refused", class: "text wide", cell: reason },
    { title: "Actions", class: "actions", cell: (it) => buttons(it.subscription, it, "small") },
  ],
);

export function quarantine() {
  const list = quarantineList;
  const nothing = empty(
    "quarantine",
    "Nothing is in quarantine",
    "With ",
    h("code", null, 'on_error = "quarantine"'),
    ", a change that the target refuses waits here while the others flow on.",
  );
  const rows = list.view("quarantine", nothing, { stamp: flows().some((it) => it.quarantined > 0) });
  const tools = [
    list.filter(
      "flow",
      "All subscriptions",
      flows()
        .filter((it) => it.kind === "subscription")
        .map((it) => it.name),
    ),
    list.searchBox(),
    // With a search, "all" would be taken for the rows that it found.
    !list.search && Boolean(list.resource.data?.items.length) && buttons(list.filters.flow ?? ""),
  ];
  return [
    heading("Quarantine", "Changes that a target refused. Remove the cause, then retry.", list.refresher()),
    card("Set aside", tools, rows),
  ];
}
