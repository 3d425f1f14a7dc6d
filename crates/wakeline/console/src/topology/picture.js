// The topology as a picture: servers, and between them the subscribers with their lag and rate.

import { isKafka, isWayBack, serverOf, sources, subscriberOf } from "../live.js";
import { href } from "../route.js";
import { brief, stateOf } from "../ui/flow-parts.js";
import { icon } from "../ui/icons.js";
import { toneOf } from "../ui/parts.js";
import { h } from "../view.js";
import { layOut } from "./layout.js";

/** @import { Flow } from "../types" */
/** @import { Box, Wire } from "./layout.js" */
/** @typedef {{ from: string, to: string, flow: Flow, back?: Flow }} Link */

/** With more rows than this, each takes one line of text. */
const MOST_ROOMY_ROWS = 8;
/** Ends the id of a target that is its own source, and so is drawn twice. No name holds it. */
const AGAIN = "\n";
const KINDS = new Map(
  Object.entries({ postgres: "PostgreSQL", mysql: "MySQL", sqlite: "SQLite", kafka: "Kafka", odbc: "ODBC" }),
);

/** Both directions of a two-way subscription make one link. @param {Flow[]} flows @returns {Link[]} */
export function linksOf(flows) {
  const backs = new Map(flows.filter(isWayBack).map((flow) => [subscriberOf(flow.name), flow]));
  return flows
    .filter((flow) => !isWayBack(flow))
    .map((flow) => ({
      from: flow.source,
      to: flow.target === flow.source ? flow.target + AGAIN : flow.target,
      flow,
      back: backs.get(flow.name),
    }));
}

/** That of its worse direction. @param {Link} link */
export function toneOfLink({ flow, back = flow }) {
  const tones = [flow, back].map((it) => toneOf(stateOf(it)));
  return ["bad", "warn", "busy", "idle"].find((tone) => tones.some((it) => it === tone)) ?? "good";
}

/** The grid has a gap after each column of boxes. @param {number} column @param {number} row */
const area = (column, row, height = 1) => ({
  "grid-area": `${row + 1} / ${column * 2 + 1} / span ${height}`,
});

/** @param {Link} link @param {number} column @param {number} from the row on the left @param {number} to */
function line(link, column, from, to) {
  const [top, height] = [Math.min(from, to), Math.abs(from - to) + 1];
  const [start, end] = [from, to].map((row) => row - top + 0.5);
  const isBusy = [link.flow, link.back].some((it) => it?.copy || it?.changes_per_second);
  const props = {
    viewBox: `0 0 10 ${height}`,
    preserveAspectRatio: "none",
    "aria-hidden": true,
    style: area(column, top, height),
  };
  return h(
    "svg.wire",
    { ...props, class: `${toneOfLink(link)}${isBusy ? " flowing" : ""}` },
    h("path", { d: `M0 ${start}C5 ${start} 3 ${end} 8 ${end}H10` }),
  );
}

/** @param {Wire<Link>} wire */
function wireView({ link, backwards, left, right, leftRow, rightRow }) {
  const gap = left.column + 0.5;
  const arrow = (/** @type {string} */ side, /** @type {number} */ row) =>
    h("span.arrow", { class: `${side} ${toneOfLink(link)}`, style: area(gap, row) });
  return [
    line(link, gap, leftRow, rightRow),
    left.server !== undefined && (backwards || link.back) && arrow("left", leftRow),
    right.server !== undefined && (!backwards || link.back) && arrow("right", rightRow),
  ];
}

/** @param {Box<Link>} box @param {Link} link */
function labelView({ column, row, inputs }, link) {
  const { flow, back } = link;
  const arrows = inputs[0].backwards ? "←→" : "→←";
  const directions = back ? [flow, back] : [flow];
  const told = directions.map((it) => `${it.source} to ${it.target}, ${brief(it)}`).join("; ");
  return h(
    "a.link",
    {
      key: `link ${flow.name}`,
      class: toneOfLink(link),
      href: href("subscriber", { name: flow.name }),
      style: area(column, row),
      title: `${flow.name}: ${told}`,
    },
    h("b", null, flow.name),
    h(
      "span.figures",
      null,
      directions.map((it, at) => h("span", null, back && `${arrows[at]} `, brief(it))),
    ),
  );
}

/** @param {Box<Link>} box @param {string} id */
function serverView({ column, row, height }, id) {
  const name = id.replace(AGAIN, "");
  const server = serverOf(name);
  const source = sources().find((it) => it.name === id);
  const isAmiss = source && source.state !== "running" && source.state !== "standby";
  const kind = server ? (KINDS.get(server.kind) ?? server.kind) : "Condense files";
  const shortName = server ? name : (name.split("/").findLast(Boolean) ?? name);
  const words = h(
    "div.words",
    null,
    h("b", null, shortName),
    h("span", null, isAmiss ? h("span.toned", null, `capture ${source.state}`) : kind),
  );
  return h(
    "div.server",
    {
      key: `server ${id}`,
      class: isAmiss && toneOf(source.state),
      title: server?.address ?? name,
      style: area(column, row, height),
    },
    h("div", null, icon(server ? (isKafka(name) ? "stream" : "database") : "folder"), words),
  );
}

/** @param {Link[]} links */
export function picture(links) {
  const { boxes, rows, columns } = layOut(links);
  const boxView = (/** @type {Box<Link>} */ box) => {
    if (box.server !== undefined) return serverView(box, box.server);
    return box.link ? labelView(box, box.link) : line(box.inputs[0].link, box.column, box.row, box.row);
  };
  const style = { "--rows": String(rows), "--steps": String((columns - 1) / 2) };
  const grid = h(
    "div.topology",
    { class: rows > MOST_ROOMY_ROWS && "compact", style },
    boxes.flatMap((box) => box.outputs).map(wireView),
    boxes.map(boxView),
  );
  return h("div.canvas", null, grid);
}
