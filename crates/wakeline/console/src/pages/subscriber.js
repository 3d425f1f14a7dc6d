import { flowButtons } from "../actions.js";
import { bytes, duration, number, rate } from "../format.js";
import { chartCard } from "../history.js";
import { flows, isKafka, serverOf, sources, subscriberOf } from "../live.js";
import { currentRoute, href } from "../route.js";
import { copyProgress, errorNotice, flowLink, stateOf } from "../ui/flow-parts.js";
import { badge, card, empty, heading, stat } from "../ui/parts.js";
import { h } from "../view.js";

/** @import { Flow } from "../types" */
/** @import { Child } from "../view.js" */

/** @param {Flow} flow */
function facts(flow) {
  const end = (/** @type {string} */ name) => [name, " ", h("code.muted", null, serverOf(name)?.address)];
  const other = flows().find((it) => it !== flow && subscriberOf(it.name) === subscriberOf(flow.name));
  const states = Object.entries(flow.tables).filter(([state, tables]) => state !== "total" && tables > 0);
  const tables = states.map(([state, tables]) => `${number(tables)} ${state}`).join(", ") || "None yet";
  /** @type {[string, Child][]} */
  const all = [
    ["State", badge(stateOf(flow))],
    ["Source", end(flow.source)],
    ["Target", end(flow.target)],
    ["Other direction", other && flowLink(other.name)],
    ["Position", flow.position && h("code", null, flow.position)],
    ["Tables", h("a", { href: href("tables", { flow: flow.name }) }, tables)],
    ["Copy", flow.copy && copyProgress(flow.copy)],
  ];
  return h(
    "dl.facts",
    null,
    all.map(([label, fact]) => fact && [h("dt", null, label), h("dd", null, fact)]),
  );
}

export function subscriber() {
  const name = currentRoute().query.get("name") ?? "";
  const flow = flows().find((it) => it.name === name);
  if (!flow)
    return [
      heading(name, "Subscriber"),
      h("div.card", null, empty("overview", "No such subscriber", "This run has none of that name.")),
    ];
  const kind = { "two-way": "Two-way subscription", condense: "Condense job" }[flow.kind] ?? "Subscription";
  return [
    heading(name, `${kind} from ${flow.source} to ${flow.target}`, flowButtons(flow)),
    [flow, ...sources().filter((it) => it.name === flow.source)].map(errorNotice),
    h(
      "dl.stats",
      null,
      stat(
        "Lag",
        duration(flow.lag_seconds),
        `${bytes(flow.lag_bytes)} ${flow.kind === "condense" ? "not yet in closed files" : "to deliver"}`,
      ),
      stat("Changes", rate(flow.changes_per_second), `${number(flow.changes)} in this run`),
      flow.kind === "subscription" &&
        !isKafka(flow.target) && [
          stat("Drift", number(flow.drift), "changes that met an altered row", flow.drift > 0 && "warn"),
          stat(
            "In quarantine",
            number(flow.quarantined),
            h("a", { href: href("quarantine", { flow: name }) }, "Show the changes"),
            flow.quarantined > 0 && "warn",
          ),
        ],
      flow.kind === "two-way" &&
        stat(
          "Collisions in this run",
          number(flow.collisions),
          h("a", { href: href("collisions") }, "Show the rows"),
        ),
    ),
    card("Details", null, facts(flow)),
    h("div.pair", null, chartCard("Lag", "recent", [name]), chartCard("Changes delivered", "recent", [name])),
  ];
}
