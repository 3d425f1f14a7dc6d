import { decide, RELOAD, restoreLoser } from "../actions.js";
import { actionButton } from "../activity.js";
import { flows, troubled } from "../live.js";
import { opener } from "../ui/controls.js";
import { badge, card, empty, heading, time, value } from "../ui/parts.js";
import { RemoteList } from "../ui/remote-list.js";
import { h } from "../view.js";

/** @import { Collision, Party } from "../types" */

const chosen = { id: "" };

/** Each server numbers those that it finds. @param {Collision} it */
const idOf = (it) => `${it.found_on} ${it.id}`;

/** @param {Collision} it */
const rowCell = (it) => [
  opener(it.key, `Show ${it.key} of ${it.table}, found on ${it.found_on}`, () =>
    Object.assign(chosen, { id: idOf(it) }),
  ),
  h("small.muted", null, it.table),
];

/** @type {RemoteList<Collision>} */
const list = new RemoteList(
  "collisions",
  idOf,
  [
    { title: "Row", class: "name", cell: rowCell },
    {
      title: "Found",
      cell: (it) => [time(it.found_at), h("small.muted", null, `${it.kind} on ${it.found_on}`)],
    },
    { title: "State", cell: (it) => badge(it.state) },
  ],
  12,
);

/** @param {string} role @param {Party} party */
function partyHeader(role, { server, written_at: at, transaction }) {
  const written = at && [time(at), at.slice(at.indexOf("."), -1)];
  const name = h(
    "div",
    null,
    h("b", null, server || "Unknown server"),
    " ",
    badge(role, role === "won" ? "good" : "idle"),
  );
  return h(
    "th",
    { scope: "col" },
    name,
    h("small", null, written),
    transaction !== null && h("small", null, `transaction ${transaction}`),
  );
}

/** Both writes, column by column. @param {Collision} collision */
function sideBySide({ winner, loser, kind, state }) {
  const rows = [winner, loser].map((party) => party.row && new Map(party.row));
  const columns = [...new Set(rows.flatMap((row) => [...(row?.keys() ?? [])]))];
  const absent =
    { orphan: "Deleted the row's parent", unique: "Another row, which the constraint does not name" }[kind] ??
    "Deleted the row";
  const line = (/** @type {string | null} */ column, /** @type {number} */ at) => {
    const cells = rows.map((row) => (column === null ? undefined : row?.get(column)));
    const differs = rows.every(Boolean) && cells[0] !== cells[1];
    const cell = (/** @type {string | null | undefined} */ text, /** @type {number} */ side) =>
      rows[side]
        ? h(
            "td.code",
            { class: differs && "differs" },
            text === undefined ? h("span.mark", null, "no such column") : value(text),
          )
        : at === 0 && h("td.absent", { rowspan: Math.max(1, columns.length) }, absent);
    const mark = differs && h("span.toned.warn", { role: "img", "aria-label": "differs" }, " ≠");
    return h("tr", null, h("th", { scope: "row" }, column, mark), cells.map(cell));
  };
  const roles = state === "waiting" || state === "decided" ? ["later", "earlier"] : ["won", "lost"];
  const head = h(
    "tr",
    null,
    h("th", { scope: "col" }, "Column"),
    partyHeader(roles[0], winner),
    partyHeader(roles[1], loser),
  );
  const body = h("tbody", null, columns.length > 0 ? columns.map(line) : line(null, 0));
  return h("table.versus", { "aria-label": "Both writes" }, h("thead", null, head), body);
}

/** @param {Collision} it */
function details(it) {
  const tools = [
    it.state === "resolved" && actionButton(restoreLoser(it)),
    it.state === "waiting" && [it.winner, it.loser].map(({ server }) => actionButton(decide(it, server))),
    it.state === "decided" && actionButton(RELOAD),
  ];
  return card(`${it.key} of ${it.table}`, tools, sideBySide(it));
}

export function collisions() {
  const isTwoWay = flows().some((it) => it.kind === "two-way");
  const why = isTwoWay
    ? "No two writes to one row have met."
    : "They can only happen in a two-way subscription.";
  const items = list.resource.failure ? [] : (list.resource.data?.items ?? []);
  const current = items.find((it) => idOf(it) === chosen.id) ?? items[0];
  const options = {
    // The first collision, or one that stops a flow, is shown unasked.
    stamp: [flows().some((it) => it.collisions > 0), troubled().length],
    isCurrent: (/** @type {Collision} */ it) => it === current,
  };
  const rows = list.view("collisions", empty("collisions", "No collisions", why), options);
  const tools = [
    list.filter("state", "All states", ["waiting", "decided", "resolved", "restored"]),
    list.searchBox(),
  ];
  return [
    heading(
      "Collisions",
      "Writes to one row that did not see each other. Each server records those that it meets.",
      list.refresher(),
    ),
    h("div.split", null, card("On record", tools, rows), current && h("div.detail", null, details(current))),
  ];
}
