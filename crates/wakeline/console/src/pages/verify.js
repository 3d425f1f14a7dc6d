import { comparing } from "../actions.js";
import { actionButton } from "../activity.js";
import { allResults, idOf, verdictOf } from "../comparisons.js";
import { count, number } from "../format.js";
import { flows, isComparable, isWayBack } from "../live.js";
import { opener, select } from "../ui/controls.js";
import { Listing } from "../ui/listing.js";
import { badge, card, empty, heading, prose, tally, time, value } from "../ui/parts.js";
import { h } from "../view.js";

/** @import { Result } from "../comparisons.js" */
/** @import { DifferingKey } from "../types" */

const DIFFERENCES = new Map(
  Object.entries({
    missing: "Missing on the target",
    extra: "Only on the target",
    different: "Other values",
    pending: "A change is on its way",
  }),
);

const chosen = { flow: "", table: "" };

/** @param {Result} result */
const nameCell = (result) =>
  opener(result.table, `Show ${result.table} of ${result.subscription}`, () =>
    Object.assign(chosen, { table: idOf(result) }),
  );

/** @type {Listing<Result>} */
const results = new Listing(
  "results",
  idOf,
  [
    { title: "Table", class: "name", value: (it) => it.table, cell: nameCell },
    { title: "Subscription", class: "text", value: (it) => it.subscription },
    { title: "Result", value: verdictOf, cell: (it) => badge(verdictOf(it)) },
    {
      title: "Source rows",
      class: "number minor",
      value: (it) => it.source_rows,
      cell: (it) => number(it.source_rows),
    },
    {
      title: "Target rows",
      class: "number minor",
      value: (it) => it.target_rows,
      cell: (it) => number(it.target_rows),
    },
    { title: "Differing", class: "number", value: (it) => it.differing, cell: (it) => tally(it.differing) },
    { title: "Compared", class: "number minor", value: (it) => it.at, cell: (it) => time(it.at) },
  ],
  10,
);

/** @type {Listing<DifferingKey>} */
const keys = new Listing(
  "keys",
  (it) => it.key,
  [
    { title: "Key", class: "code", cell: (it) => value(it.key) },
    { title: "Difference", cell: (it) => DIFFERENCES.get(it.difference) },
    { title: "Columns", class: "text", cell: (it) => it.columns.join(", ") },
  ],
  10,
);

/** @param {Result} it */
function remarks(it) {
  return [
    it.problem ?? it.skipped,
    it.remark,
    verdictOf(it) === "equal" && `Equal, with ${count(it.source_rows, "row")}.`,
    it.repaired && it.differing > 0 && "These rows differed, and have been repaired.",
    it.differing > it.keys.length &&
      `The lowest ${it.keys.length} of ${count(it.differing, "differing key")} are listed.`,
    it.pending > 0 &&
      `Changes to ${count(it.pending, "row")} wait for the subscription, which is not running.`,
    it.in_flight > 0 && `${count(it.in_flight, "row")} kept changing on both sides.`,
    it.quarantined > 0 &&
      !it.repaired &&
      `In quarantine: ${count(it.quarantined, "change")}. Settle that before a repair.`,
    it.not_compared.length > 0 &&
      `Not compared, since they depend on the change: ${it.not_compared.join(", ")}.`,
  ].filter((it) => typeof it === "string");
}

/** @param {Result} result */
function details(result) {
  const flow = flows().find((it) => it.name === result.subscription);
  const listed = [...result.keys, ...result.pending_keys.map((it) => ({ ...it, difference: "pending" }))];
  const tools = flow && [
    actionButton(comparing("Verify", flow, result.table)),
    verdictOf(result) === "differs" && actionButton(comparing("Repair", flow, result.table), "primary"),
  ];
  const notes = remarks(result).map((it) => h("p.message", null, prose(it)));
  return card(
    `${result.table} of ${result.subscription}`,
    tools,
    notes.length > 0 && h("div.padded", null, notes),
    listed.length > 0 && keys.view(listed),
  );
}

export function verify() {
  const choices = flows().filter((it) => isComparable(it) && !isWayBack(it));
  const flow = choices.find((it) => it.name === chosen.flow);
  const options = [["", "All subscriptions"], ...choices.map((it) => [it.name])];
  const all = allResults();
  const current = all.find((it) => idOf(it) === chosen.table) ?? all[0];
  const differs = all.some(
    (it) => verdictOf(it) === "differs" && it.subscription === (flow?.name ?? it.subscription),
  );
  const tools = choices.length > 0 && [
    select("Subscription", options, flow?.name ?? "", (name) => Object.assign(chosen, { flow: name })),
    differs && actionButton(comparing("Repair", flow)),
    actionButton(comparing("Verify", flow), "primary"),
  ];
  const nothing = empty(
    "verify",
    "Nothing has been compared yet",
    "Verify reads both sides in full and writes nothing. Results stay until this page is loaded again.",
  );
  return [
    heading("Verify", "Compares every row with its source, while writes go on.", tools),
    card(
      "Results",
      current && results.searchBox(),
      current ? results.view(all, (it) => it === current) : nothing,
    ),
    current && h("div.detail", null, details(current)),
  ];
}
