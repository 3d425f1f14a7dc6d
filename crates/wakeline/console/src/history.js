// The figures' history, of which only what is new is fetched, and its charts.

import { address, request } from "./api.js";
import { bytes, duration, rate } from "./format.js";
import { live } from "./live.js";
import { Resource } from "./resource.js";
import { chart } from "./ui/chart.js";
import { card, loading, unavailable } from "./ui/parts.js";
import { h } from "./view.js";

/** @import { History, Track } from "./types" */
/** @import { Point, Series, Span, Unit } from "./ui/chart.js" */
/** @typedef {"recent" | "day"} Range */

const COLOURS = 8;
const LINES_OF_MANY = 5;
const LENGTHS = { recent: 15 * 60e6, day: 24 * 3600e6 };

/** @param {number} count @param {number} base @param {number[]} factors */
const ladder = (count, base, factors) =>
  Array.from({ length: count }, (_, power) => factors.map((factor) => factor * base ** power)).flat();

const SECONDS = {
  format: duration,
  steps: [0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21600],
};
const RATE = { format: rate, steps: ladder(9, 10, [1, 2, 3, 4, 5, 6, 8]) };
const BYTES = { format: bytes, steps: ladder(40, 2, [256]) };

/** @satisfies {Record<string, ["flows" | "sources", string, Unit]>} */
const CHARTS = {
  Lag: ["flows", "lag_seconds", SECONDS],
  "Changes delivered": ["flows", "changes_per_second", RATE],
  Backlog: ["flows", "lag_bytes", BYTES],
  "Rows copied": ["flows", "rows_per_second", RATE],
  "Held in the change log": ["sources", "log_bytes", BYTES],
  "Held on the source": ["sources", "source_bytes", BYTES],
};

/** @param {Track[]} old @param {Track[]} fresh @param {number} start */
function joined(old, fresh, start) {
  const earlier = new Map(old.map((track) => [track.name, track.points]));
  return fresh.map(({ name, points }) => {
    const kept = earlier.get(name)?.filter((it) => it.at >= start && it.at < (points[0]?.at ?? Infinity));
    return { name, points: [...(kept ?? []), ...points] };
  });
}

/** @param {Range} range */
function follower(range) {
  let after = 0;
  /** @type {Resource<History>} */
  const resource = new Resource(async () => {
    const now = live.summary?.updated_at ?? 0;
    /** @type {History} */
    const fresh = await request(address("history", { range, after }));
    // The last point may be of a step that has not ended.
    after = Math.max(0, now - 2e6 * fresh.step_seconds);
    const join = (/** @type {"flows" | "sources"} */ part) =>
      joined(resource.data?.[part] ?? [], fresh[part], now - LENGTHS[range]);
    return { ...fresh, flows: join("flows"), sources: join("sources") };
  });
  return resource;
}

const followers = { recent: follower("recent"), day: follower("day") };

/** @param {Range} range */
export function readHistory(range) {
  const history = followers[range].read(range, range === "day" ? Math.floor(live.beat / 15) : live.beat);
  if (!history) return null;
  const to = (live.summary?.updated_at ?? 0) / 1000;
  const first = Math.min(...history.flows.map((track) => (track.points[0]?.at ?? Infinity) / 1000));
  const step = history.step_seconds * 1000;
  /** @type {Span} */
  const span = { from: Math.min(first, to - 30 * step), to, gap: 4 * step };
  return { ...history, span };
}

/** @param {Track | undefined} track @param {string} figure @returns {Point[]} */
export const pointsOf = (track, figure) => track?.points.map((it) => [it.at / 1000, it[figure]]) ?? [];

/** Few enough to tell apart. Each keeps its colour from chart to chart, if that is free. @param {Series[]} all */
function highest(all) {
  const peaks = new Map(all.map((it) => [it, Math.max(...it.points.map((point) => point[1]))]));
  const ranked = all.toSorted((a, b) => (peaks.get(b) ?? 0) - (peaks.get(a) ?? 0));
  const chosen = all.length > COLOURS ? ranked.slice(0, LINES_OF_MANY) : all;
  const taken = new Set();
  return all
    .filter((it) => chosen.includes(it))
    .map((it) => {
      let colour = it.colour;
      while (taken.has(colour)) colour = (colour + 1) % COLOURS;
      taken.add(colour);
      return { ...it, colour };
    });
}

/**
 * @param {keyof typeof CHARTS} title
 * @param {Range} range
 * @param {string[]} [only] subscribers or sources
 * @param {string | false} [note]
 */
export function chartCard(title, range, only, note) {
  const history = readHistory(range);
  const { failure } = followers[range];
  // Without a connection, the banner says it all.
  if (failure && (failure.status || !history)) return card(title, null, unavailable(failure));
  if (!history) return card(title, null, loading("Loading"));
  const [part, figure, unit] = CHARTS[title];
  const all = history[part]
    .map((track, at) => ({ name: track.name, colour: at % COLOURS, points: pointsOf(track, figure) }))
    .filter((it) => only?.includes(it.name) ?? true);
  const shown = highest(all);
  const notes = [note, shown.length < all.length && `The ${shown.length} highest of ${all.length}`].filter(
    Boolean,
  );
  return card(title, h("span.muted", null, notes.join(". ")), chart(title, shown, history.span, unit));
}
