// How flows are shown, on whichever page.

import { count, duration, number, rate, roughly, short } from "../format.js";
import { href } from "../route.js";
import { h } from "../view.js";
import { explanation, notice, toneOf } from "./parts.js";

/** @import { Copy, Flow, Health } from "../types" */
/** @import { Tone } from "./parts.js" */

/** @param {Flow} flow */
export const stateOf = (flow) => (flow.state === "running" && flow.quarantined > 0 ? "degraded" : flow.state);

/** @param {string} name */
export const flowLink = (name) => h("a", { href: href("subscriber", { name }) }, name);

/** How far a copy is, from 0 to 1. An estimate that has been passed says nothing. @param {Copy} copy */
const share = ({ rows_copied: done, rows_estimated: all }) => (all && done <= all ? done / all : null);

/** What matters most about it, in a few characters. @param {Flow} flow */
export function brief(flow) {
  const done = flow.copy && share(flow.copy);
  if (flow.copy)
    return `copying ${done === null ? `${short(flow.copy.rows_copied)} rows` : `${Math.floor(done * 100)}%`}`;
  const [state, lag, speed] = [stateOf(flow), duration(flow.lag_seconds), rate(flow.changes_per_second)];
  if (state === "standby" || state === "cutover") return state;
  if (state === "running") return `lag ${lag} · ${speed}`;
  return state === "degraded" ? `${state} · ${lag} · ${speed}` : `${state} · lag ${lag}`;
}

/** @param {Copy} copy */
export function copyProgress(copy) {
  const { rows_copied: copied, rows_estimated: estimated, rows_per_second: speed, seconds_left: left } = copy;
  const done = share(copy);
  const words = [
    done === null ? count(copied, "row") : `${number(copied)} of about ${short(estimated ?? 0)}`,
    speed && rate(speed),
    left && `${roughly(left)} left`,
  ]
    .filter(Boolean)
    .join(" · ");
  const props = {
    role: "progressbar",
    "aria-label": "Copy",
    "aria-valuetext": words,
    class: done === null && "unknown",
  };
  return h(
    "div.progress",
    null,
    h("div.bar", props, h("div", { style: { width: `${(done ?? 1) * 100}%` } })),
    h("span.muted", null, words),
  );
}

/** @param {Health} flow a source or a subscriber */
export function errorNotice(flow) {
  if (!flow.error) return null;
  const title = `${"target" in flow ? "Subscriber" : "Source"} ${flow.name}: ${flow.state}`;
  /** @type {Tone} */
  const tone = toneOf(flow.state) === "bad" ? "bad" : "warn";
  return notice(tone, title, explanation({ error: flow.error.cause, fix: flow.error.fix }));
}
