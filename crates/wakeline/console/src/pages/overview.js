import { flowButtons } from "../actions.js";
import { bytes, count, duration, number, rate, sum } from "../format.js";
import { chartCard, pointsOf, readHistory } from "../history.js";
import { flows, isDelivering, isStandby, sources, troubled } from "../live.js";
import { href } from "../route.js";
import { linksOf, picture, toneOfLink } from "../topology/picture.js";
import { sparkline } from "../ui/chart.js";
import { isFound, searchInput, segments } from "../ui/controls.js";
import { copyProgress, errorNotice, flowLink, stateOf } from "../ui/flow-parts.js";
import { Listing } from "../ui/listing.js";
import { badge, card, empty, heading, stat, toneOf } from "../ui/parts.js";
import { h } from "../view.js";

/** @import { Flow, Health, Source, Summary } from "../types" */

const MOST_ERRORS = 2;
/** More than these need a search. */
const FEW = 8;
const PAGE_SIZE = 15;

const shown = { search: "", which: "all" };

/** @param {Flow} flow */
function trend(flow) {
  const history = readHistory("recent");
  const points = pointsOf(
    history?.flows.find((it) => it.name === flow.name),
    "changes_per_second",
  );
  return h(
    "div.trend",
    null,
    history && sparkline(points, history.span),
    h("span", null, rate(flow.changes_per_second)),
  );
}

/** @param {Flow} flow */
const liveTables = (flow) => (isDelivering(flow) ? flow.tables.live + flow.tables.degraded : 0);

/** A condense job that runs waits and then works in bursts, by design, which would dwarf the others' figures. */
function hurried() {
  const others = flows().filter((it) => it.kind !== "condense" || it.state !== "running");
  return others.length > 0 ? others : flows();
}

/** In a list of several pages, what needs attention comes first. @template {Health} T @param {T[]} all */
const byUrgency = (all) =>
  all.length > PAGE_SIZE
    ? all.toSorted((a, b) => Number(a.state === "running") - Number(b.state === "running"))
    : all;

/** @type {Listing<Flow>} */
const subscribers = new Listing(
  "subscribers",
  (it) => it.name,
  [
    { title: "Subscriber", class: "name", value: (it) => it.name, cell: (it) => flowLink(it.name) },
    { title: "State", value: stateOf, cell: (it) => badge(stateOf(it)) },
    {
      title: "Tables",
      class: "minor",
      cell: (it) =>
        it.copy ? copyProgress(it.copy) : `${number(liveTables(it))} of ${number(it.tables.total)} live`,
    },
    { title: "Lag", class: "number", value: (it) => it.lag_seconds, cell: (it) => duration(it.lag_seconds) },
    {
      title: "Backlog",
      class: "number minor",
      value: (it) => it.lag_bytes,
      cell: (it) => bytes(it.lag_bytes),
    },
    { title: "Changes", class: "number minor", value: (it) => it.changes_per_second, cell: trend },
    { title: "Actions", class: "actions", cell: (it) => flowButtons(it, "small") },
  ],
  PAGE_SIZE,
);

/** @param {Source} source */
const heldOnSource = (source) => [
  source.beyond_budget &&
    h(
      "span",
      { title: "The change log is the only copy of some changes" },
      badge("beyond budget", "warn"),
      " ",
    ),
  bytes(source.source_bytes),
];

/** @param {Source} source */
const captureState = ({ state, leader, standby }) => [
  badge(state),
  leader && h("small.muted", null, `Led by ${leader}`),
  standby && h("small.muted", null, `${standby} stands by`),
];

/** @type {Listing<Source>} */
const captures = new Listing(
  "sources",
  (it) => it.name,
  [
    { title: "Source", class: "name", value: (it) => it.name },
    { title: "Capture", value: (it) => it.state, cell: captureState },
    { title: "Position", class: "code minor", cell: (it) => it.position ?? "–" },
    { title: "Lag", class: "number", value: (it) => it.lag_seconds, cell: (it) => duration(it.lag_seconds) },
    {
      title: "In the change log",
      class: "number",
      value: (it) => it.log_bytes,
      cell: (it) => bytes(it.log_bytes),
    },
    { title: "On the source", class: "number", value: (it) => it.source_bytes, cell: heldOnSource },
  ],
  PAGE_SIZE,
);

function totals() {
  const all = flows();
  const [slowest] = hurried().toSorted((a, b) => b.lag_seconds - a.lag_seconds);
  const states = [...new Set(all.map(stateOf))].filter((state) => state !== "running");
  const others = states.map((state) => `${all.filter((it) => stateOf(it) === state).length} ${state}`);
  const running = all.filter(isDelivering).length;
  const [inLog, onSources] = [sum(sources(), (it) => it.log_bytes), sum(sources(), (it) => it.source_bytes)];
  return h(
    "dl.stats",
    null,
    stat(
      "Running",
      `${running} of ${all.length}`,
      others.join(", ") || "all subscribers",
      states.some((it) => toneOf(it) === "bad") && "bad",
    ),
    stat("Highest lag", duration(slowest.lag_seconds), slowest.name),
    stat(
      "Changes",
      rate(sum(all, (it) => it.changes_per_second)),
      `${number(sum(all, (it) => it.changes))} in this run`,
    ),
    stat("Tables live", number(sum(all, liveTables)), `of ${number(sum(all, (it) => it.tables.total))}`),
    stat("Held on sources", bytes(onSources), `${bytes(inLog)} in change logs`),
  );
}

function topology() {
  const all = linksOf(flows());
  const links = all
    .filter((it) => isFound(shown.search, [it.flow.name, it.from, it.to]))
    .filter((it) => shown.which === "all" || toneOfLink(it) !== "good");
  const tools = (all.length > FEW || links.length < all.length) && [
    segments("Show", { all: "All", amiss: "Needing attention" }, shown.which, (which) =>
      Object.assign(shown, { which }),
    ),
    searchInput("Search the topology", shown.search, (search) => Object.assign(shown, { search })),
  ];
  return card(
    "Topology",
    tools,
    links.length > 0 ? picture(links) : h("p.empty.muted", null, "No subscribers match."),
  );
}

/** @param {Summary} summary */
export function overview(summary) {
  const head = heading(
    "Overview",
    `${count(summary.sources.length, "source")} and ${count(summary.flows.length, "subscriber")}`,
  );
  if (summary.flows.length === 0) {
    return [
      head,
      h("div.card", null, empty("overview", "Nothing runs yet", "Flows appear here once they have started.")),
    ];
  }
  if (isStandby()) return [head, topology()];
  const charted = hurried().map((it) => it.name);
  const note = charted.length < summary.flows.length && "Without condense jobs";
  const errors = troubled();
  return [
    head,
    errors.slice(0, MOST_ERRORS).map(errorNotice),
    errors.length > MOST_ERRORS && h("a", { href: href("errors") }, `Show all ${errors.length} errors`),
    totals(),
    topology(),
    h(
      "div.pair",
      null,
      chartCard("Lag", "recent", charted, note),
      chartCard("Changes delivered", "recent", charted, note),
    ),
    card(
      "Subscribers",
      summary.flows.length > FEW && subscribers.searchBox(),
      subscribers.view(byUrgency(summary.flows)),
    ),
    card(
      "Sources",
      summary.sources.length > FEW && captures.searchBox(),
      captures.view(byUrgency(summary.sources)),
    ),
  ];
}
