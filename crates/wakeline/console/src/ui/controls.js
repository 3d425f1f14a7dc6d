// Buttons and fields. Each has a label, and draws the page again after its handler.

import { afterDraw, h, redraw } from "../view.js";

/** @import { Child } from "../view.js" */

/**
 * One that is off keeps its place in the order of focus, and says why it is off. One that `acts` ignores
 * the second half of a double click, which may meet Resume in place of Pause, or the next row's button.
 * @param {Child} content
 * @param {() => unknown} press
 * @param {{ kind?: string, label?: string, off?: string | false | null, acts?: boolean }} [options]
 */
export function button(content, press, { kind, label, off, acts } = {}) {
  const onclick = (/** @type {MouseEvent} */ { detail: clicks }) => {
    if (!off && !(acts && clicks > 1)) press();
    redraw();
  };
  const props = { "aria-label": label, "aria-disabled": Boolean(off), title: off || null };
  return h("button.button", { type: "button", class: kind, onclick, ...props }, content);
}

/**
 * In a list, shows a row in the page's `.detail`, and takes the focus there.
 * @param {string} text
 * @param {string} label
 * @param {() => unknown} choose
 */
export function opener(text, label, choose) {
  const open = () => {
    choose();
    afterDraw(() => /** @type {HTMLElement | null} */ (document.querySelector(".detail > .card"))?.focus());
  };
  return button(text, open, { kind: "plain", label });
}

/** @param {(input: HTMLInputElement) => unknown} take */
const handler = (take) => (/** @type {Event} */ event) => {
  take(/** @type {HTMLInputElement} */ (event.target));
  redraw();
};

/**
 * @param {string} label
 * @param {string} value
 * @param {(value: string) => unknown} change
 * @param {Record<string, unknown>} [props]
 */
export function textInput(label, value, change, props) {
  const plain = { type: "text", autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  return h("input", {
    ...plain,
    "aria-label": label,
    value,
    oninput: handler((it) => change(it.value)),
    ...props,
  });
}

/** @param {string} label @param {string} value @param {(value: string) => unknown} change */
export const searchInput = (label, value, change) =>
  textInput(label, value, change, { type: "search", placeholder: label });

/** @param {string} search @param {string[]} texts */
export function isFound(search, texts) {
  const all = texts.join("\n").toLowerCase();
  return search
    .toLowerCase()
    .split(" ")
    .every((word) => all.includes(word));
}

/**
 * @param {string} label
 * @param {string[][]} options each a value and, if that differs, its text
 * @param {string} value
 * @param {(value: string) => unknown} change
 */
export function select(label, options, value, change) {
  return h(
    "select",
    { "aria-label": label, value, onchange: handler((it) => change(it.value)) },
    options.map(([key, text]) => h("option", { key, value: key }, text ?? key)),
  );
}

/**
 * @param {string} label
 * @param {boolean} checked
 * @param {(checked: boolean) => unknown} change
 * @param {Record<string, unknown>} [props]
 */
export function checkbox(label, checked, change, props) {
  const onchange = handler((it) => change(it.checked));
  return h("input", { type: "checkbox", "aria-label": label, checked, onchange, ...props });
}

/** A control under its label. @param {string} label @param {Child} control */
export const field = (label, control) => h("label.field", null, h("span", null, label), control);

/**
 * @param {string} label
 * @param {Record<string, string>} options
 * @param {string} value
 * @param {(value: string) => unknown} change
 */
export function segments(label, options, value, change) {
  const segment = (/** @type {[string, string]} */ [key, text]) =>
    h("button", { type: "button", "aria-pressed": key === value, onclick: handler(() => change(key)) }, text);
  return h("div.segments", { role: "group", "aria-label": label }, Object.entries(options).map(segment));
}
