// The question before an action that rewrites or discards data.

import { afterDraw, h, redraw } from "../view.js";
import { button } from "./controls.js";

/** @typedef {{ title: string, effect: string, verb: string }} Question */

/** @type {Question | null} */
let asked = null;
let answer = (/** @type {boolean} */ _agreed) => {};

const element = () => document.querySelector("dialog");

/** @param {Question} question @returns {Promise<boolean>} */
export function confirm(question) {
  asked = question;
  afterDraw(() => element()?.showModal());
  return new Promise((resolve) => {
    answer = resolve;
  });
}

/** @param {boolean} agreed */
function close(agreed) {
  element()?.close();
  asked = null;
  answer(agreed);
  redraw();
}

/** The browser keeps the focus inside it, starts on Cancel, and gives the focus back afterwards. */
export function confirmation() {
  return h(
    "dialog",
    { "aria-labelledby": "question", "aria-describedby": "effect", oncancel: () => close(false) },
    asked && [
      h("h2", { id: "question" }, asked.title),
      h("p", { id: "effect" }, asked.effect),
      h(
        "div.tools",
        null,
        button("Cancel", () => close(false)),
        button(asked.verb, () => close(true), { kind: "danger", acts: true }),
      ),
    ],
  );
}
