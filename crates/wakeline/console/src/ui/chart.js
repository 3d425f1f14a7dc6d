// Lines over time. The pointer, or the arrow keys, read off any moment.

import { clock } from "../format.js";
import { h, redraw } from "../view.js";

/** @typedef {[time: number, value: number]} Point */
/** @typedef {{ name: string, colour: number, points: Point[] }} Series */
/** @typedef {{ from: number, to: number, gap: number }} Span in milliseconds; a line breaks at a longer `gap` */
/** @typedef {{ format: (value: number) => string, steps: number[] }} Unit `steps` may lie between grid lines */

const GRID_LINES = [4, 3, 2, 1, 0];

/** The moment that is read off, in all charts alike. @type {number | null} */
let cursor = null;

/** @param {number | null} time */
function moveCursor(time) {
  cursor = time;
  redraw();
}

/** The stretches of a line, in a box of 100 by 100. @param {Point[]} points @param {Span} span @param {number} top */
function stretches(points, { from, to, gap }, top) {
  /** @type {string[][][]} */
  const found = [];
  for (const [at, [time, value]] of points.entries()) {
    if (at === 0 || time - points[at - 1][0] > gap) found.push([]);
    found
      .at(-1)
      ?.push([((time - from) / (to - from)) * 100, 100 - (value / top) * 100].map((it) => it.toFixed(2)));
  }
  return found;
}

/** @param {Series[]} series @param {Span} span @param {number} top */
function lines(series, span, top) {
  const paths = series.map(({ points, colour }) => {
    const parts = stretches(points, span, top);
    const area = parts.map((it) => `M${it[0][0]},100L${it.join(" ")}V100z`).join("");
    return [
      series.length === 1 && h("path.area", { class: `series-${colour}`, d: area }),
      h("path.line", { class: `series-${colour}`, d: parts.map((it) => `M${it.join(" ")}h0`).join("") }),
    ];
  });
  return h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true }, paths);
}

/** @param {Series[]} series */
const peak = (series) => Math.max(0, ...series.map((it) => Math.max(...it.points.map((point) => point[1]))));

/** @param {Point[]} points @param {Span} span @param {number} time */
function reading(points, { gap }, time) {
  const point = points.findLast((it) => it[0] <= time);
  return point && time - point[0] <= gap ? point[1] : null;
}

/** @param {Span} span */
function cursorHandlers({ from, to }) {
  const step = (to - from) / 60;
  return {
    onpointermove: (/** @type {PointerEvent} */ event) => {
      const box = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
      moveCursor(from + ((event.clientX - box.left) / box.width) * (to - from));
    },
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      const move = { ArrowLeft: -step, ArrowRight: step }[event.key];
      if (move) moveCursor(Math.max(from, Math.min(to, (cursor ?? to) + move)));
    },
    onpointerleave: () => moveCursor(null),
    onblur: () => moveCursor(null),
  };
}

/** @param {string} title @param {Series[]} series @param {Span} span @param {Unit} unit */
export function chart(title, series, span, { format, steps }) {
  const { from, to } = span;
  const highest = peak(series);
  const step = steps.find((it) => it * 4 >= highest) ?? highest / 4;
  const at = cursor !== null && cursor >= from ? cursor : null;
  const entry = (/** @type {Series} */ { name, points, colour }) => {
    const found = reading(points, span, at ?? to);
    const figure = h("b", null, found === null ? "–" : format(found));
    return h("li", { key: name, class: `series-${colour}` }, h("span", null, name), figure);
  };
  const label = `${title}: at most ${format(highest)}. The left and right arrow keys read off earlier values.`;
  return h(
    "figure.chart",
    null,
    h(
      "div.axis-y",
      { "aria-hidden": true },
      GRID_LINES.map((line) => h("span", null, line ? format(line * step) : "0")),
    ),
    h(
      "div.plot",
      { tabindex: 0, role: "img", "aria-label": label, ...cursorHandlers(span) },
      lines(series, span, step * 4),
      at !== null && h("div.cursor", { style: { left: `${((at - from) / (to - from)) * 100}%` } }),
    ),
    h(
      "div.axis-x",
      { "aria-hidden": true },
      [from, (from + to) / 2, to].map((it) => h("span", null, clock(it))),
    ),
    h(
      "figcaption",
      null,
      h("ul.legend", { "aria-live": at === null ? "off" : "polite" }, series.map(entry)),
      at !== null && h("span.muted", null, `at ${clock(at)}`),
    ),
  );
}

/** @param {Point[]} points @param {Span} span */
export function sparkline(points, span) {
  const series = [{ name: "", colour: 0, points }];
  return h("div.sparkline", null, lines(series, span, peak(series) * 1.1 || 1));
}
