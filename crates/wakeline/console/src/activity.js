// Actions that are under way, and how they ended. They outlast a change of page.

import { Failure, request } from "./api.js";
import { roughly } from "./format.js";
import { isReady, isStandby, live, poll } from "./live.js";
import { expireAll } from "./resource.js";
import { confirm } from "./ui/confirm.js";
import { button } from "./ui/controls.js";
import { icon } from "./ui/icons.js";
import { explanation, prose } from "./ui/parts.js";
import { h, redraw } from "./view.js";

/** @typedef {{ tone: "good" | "warn" | "bad", text: string, fix?: string | null, link?: string | false }} Outcome */
/** @typedef {{ id: number, title: string, began: number, stop: AbortController, outcome?: Outcome }} Task */
/**
 * @typedef {object} Action
 * @property {string} verb on its button
 * @property {boolean} [isSpelledOut] whether its button names the subject too
 * @property {string} subject what it acts on
 * @property {string} [effect] what is rewritten or lost; the user must then agree first
 * @property {string} route
 * @property {object} body
 * @property {(answer: any) => boolean} [hasEnded] where the answer comes before the end
 * @property {(answer: any) => Outcome} outcome
 */

/** A browser opens six connections to one server, and polling needs the rest. */
const MOST_AT_ONCE = 3;
const MOST_SHOWN = 3;
const GOOD_NEWS_LASTS = 12_000;
/** @type {Outcome} */
const CANCELLED = { tone: "warn", text: "Cancelled. What it had already done stays done." };

/** @type {Task[]} */
let tasks = [];
let lastId = 0;

const underWay = () => tasks.filter((task) => !task.outcome);

/** @param {Task} task */
function dismiss(task) {
  tasks = tasks.filter((it) => it !== task);
  redraw();
}

/** @param {string} title @param {Action} action */
async function perform(title, { verb, effect, route, body, hasEnded, outcome }) {
  if (effect && !(await confirm({ title: `${title}?`, effect, verb }))) return;
  /** @type {Task} */
  const task = { id: ++lastId, title, began: Date.now(), stop: new AbortController() };
  const ended = tasks.filter((it) => it.outcome && it.title !== title).slice(1 - MOST_SHOWN);
  tasks = [...ended, ...underWay(), task];
  redraw();
  try {
    const answer = await request(route, { body, signal: task.stop.signal });
    while (hasEnded?.(answer) === false && !task.stop.signal.aborted) {
      await new Promise((resolve) => setTimeout(resolve, 300));
      await poll();
    }
    task.outcome = outcome(answer);
  } catch (thrown) {
    const { status, error, fix } = Failure.of(thrown);
    const text = status ? error : `${error}, so this may or may not have been done`;
    task.outcome = task.stop.signal.aborted ? CANCELLED : { tone: "bad", text, fix };
  }
  if (task.outcome.tone === "good") setTimeout(() => dismiss(task), GOOD_NEWS_LASTS);
  expireAll();
  poll();
}

/** @param {string} title */
function obstacle(title) {
  if (live.link !== "live") return "There is no connection";
  if (!isReady()) return "The flows are starting";
  if (isStandby()) return "This process is standing by";
  if (underWay().some((task) => task.title === title)) return "This is under way";
  return underWay().length >= MOST_AT_ONCE && "Wait for an action to end";
}

/** @param {Action} action @param {string} [kind] */
export function actionButton(action, kind) {
  const title = `${action.verb} ${action.subject}`;
  return button(action.isSpelledOut ? title : action.verb, () => perform(title, action), {
    kind,
    label: title,
    off: obstacle(title),
    acts: true,
  });
}

/** @param {Task} task */
function taskView(task) {
  const { id, title, began, stop, outcome } = task;
  const progress = h(
    "p.muted",
    null,
    "Working",
    h("span", { "aria-hidden": true }, ` for ${roughly((Date.now() - began) / 1000)}`),
  );
  const words =
    outcome?.tone === "bad"
      ? explanation({ error: outcome.text, fix: outcome.fix })
      : outcome && h("p.message", null, prose(outcome.text));
  const link = outcome?.link && h("a", { href: outcome.link }, "Show details");
  return h(
    "div.notice",
    { key: id, class: outcome?.tone ?? "busy" },
    icon(outcome ? (outcome.tone === "good" ? "done" : "errors") : "busy"),
    h("div", null, h("strong", null, title), words ?? progress, link),
    outcome
      ? button(icon("close"), () => dismiss(task), { kind: "small quiet", label: `Dismiss ${title}` })
      : button("Cancel", () => stop.abort(), { kind: "small", label: `Cancel ${title}` }),
  );
}

export const activity = () =>
  h("div.activity", { role: "log", "aria-label": "Actions" }, tasks.map(taskView));

// Hanging up would cancel what is under way.
addEventListener("beforeunload", (event) => {
  if (underWay().length > 0) event.preventDefault();
});
