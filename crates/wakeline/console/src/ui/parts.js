// What pages are made of.

import { capitalized, dateTime, number } from "../format.js";
import { h } from "../view.js";
import { icon } from "./icons.js";

/** @import { Child } from "../view.js" */
/** @import { IconName } from "./icons.js" */
/** @typedef {"good" | "busy" | "warn" | "bad" | "idle"} Tone */

/** @type {Record<string, Tone>} */
const TONES = {
  running: "good",
  live: "good",
  active: "good",
  equal: "good",
  repaired: "good",
  resolved: "good",
  starting: "busy",
  copying: "busy",
  paused: "warn",
  retrying: "warn",
  degraded: "warn",
  waiting: "warn",
  warning: "warn",
  detached: "bad",
  failed: "bad",
  killed: "bad",
  stale: "bad",
  differs: "bad",
  error: "bad",
};

/** @param {string} state */
export const toneOf = (state) => TONES[state] ?? "idle";

/** @param {string} state @param {Tone} [tone] */
export const badge = (state, tone = toneOf(state)) => h("span.badge", { class: tone }, capitalized(state));

/** @param {string} title @param {string} about @param {Child[]} tools */
export function heading(title, about, ...tools) {
  const words = h("div", null, h("h1", { tabindex: -1 }, title), h("p.muted", null, about));
  return h("header.heading", null, words, h("div.tools", null, tools));
}

/** @param {string} title @param {Child} tools @param {Child[]} content */
export function card(title, tools, ...content) {
  const head = h("header", null, h("h2", null, title), h("div.tools", null, tools));
  return h("section.card", { key: title, "aria-label": title, tabindex: -1 }, head, content);
}

/** @param {string} label @param {string} figure @param {Child} detail @param {Tone | false} [tone] */
export function stat(label, figure, detail, tone) {
  const parts = [h("dt", null, label), h("dd.figure", { class: tone }, figure), h("dd.muted", null, detail)];
  return h("div.stat", null, parts);
}

/** @param {IconName} picture @param {string} title @param {Child[]} words */
export const empty = (picture, title, ...words) =>
  h("div.empty", null, icon(picture), h("strong", null, title), h("p.muted", null, words));

/** @param {string} what */
export const loading = (what) =>
  h("div.empty", { role: "status" }, icon("busy"), h("p.muted", null, `${what}…`));

/** Wakeline's messages put commands between backticks. @param {string} text */
export const prose = (text) =>
  text.split(/`(wakeline [^`]*)`/).map((part, at) => (at % 2 ? h("code", null, part) : part));

/** @param {Tone} tone @param {string} title @param {Child[]} content */
export function notice(tone, title, ...content) {
  const words = h("div", null, h("strong", null, title), content);
  return h("div.notice", { class: tone }, icon(tone === "good" ? "done" : "errors"), words);
}

/** @param {{ error: string, fix?: string | null }} failure */
export const explanation = ({ error, fix }) => [
  h("p.message", null, prose(error)),
  fix && h("p.message", null, h("b", null, "Fix: "), prose(fix)),
];

/** In place of what could not be read. @param {{ status: number, error: string, fix?: string | null }} failure */
export const unavailable = (failure) =>
  h(
    "div.padded",
    { role: "alert" },
    notice(failure.status === 503 ? "warn" : "bad", "This cannot be shown now", explanation(failure)),
  );

/** A count that is no news while it is 0. @param {number} figure @param {Tone} [tone] */
export const tally = (figure, tone) =>
  h("span", { class: figure ? tone && `toned ${tone}` : "muted" }, number(figure));

/** @param {string | number} at as RFC 3339, or in microseconds since 1970 */
export function time(at) {
  const date = new Date(typeof at === "string" ? at : at / 1000);
  const exact = typeof at === "string" ? at : date.toISOString();
  return h("time", { datetime: exact, title: exact }, dateTime(date.getTime()));
}

/** What would be invisible, or would reorder the text around it. */
const UNSEEN = /((?![\n\t\u200d])[\p{Cc}\p{Cf}])/u;
const LONGEST_VALUE = 300;

/** A cell's value. Marks, which no text can imitate, stand for NULL and the unseen. @param {string | null} text */
export function value(text) {
  if (!text)
    return h("span.mark", { title: text === null ? "No value" : null }, text === null ? "NULL" : "empty");
  const code = (/** @type {string} */ it) =>
    `U+${it.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;
  const shown = (/** @type {string} */ part) =>
    h(
      "bdi.value",
      null,
      part.split(UNSEEN).map((it, at) => (at % 2 ? h("span.mark", null, code(it)) : it)),
    );
  if (text.length <= LONGEST_VALUE) return shown(text);
  const more = h("span.mark", null, `all ${number(text.length)} characters`);
  return h("details", null, h("summary", null, shown(text.slice(0, LONGEST_VALUE / 3)), more), shown(text));
}
