// Everything that the console can have the run do, with what it says before and after.

import { actionButton } from "./activity.js";
import { record } from "./comparisons.js";
import { count } from "./format.js";
import { isComparable, isKafka, isReady, live, subscriberOf } from "./live.js";

/** @import { Action } from "./activity.js" */
/** @import { Collision, Flow, Quarantined } from "./types" */

/** @param {Flow} flow @returns {Action} */
function pauseOrResume(flow) {
  const paused = flow.state !== "paused";
  return {
    verb: paused ? "Pause" : "Resume",
    subject: flow.name,
    route: "orders",
    body: { command: "pause", choice: { only: [subscriberOf(flow.name)] }, paused },
    outcome: ({ subscribers }) => ({
      tone: "good",
      text: paused
        ? `Paused ${subscribers.join(", ")}. The change log keeps what comes meanwhile.`
        : `Resumed ${subscribers.join(", ")}.`,
    }),
  };
}

const REWRITES =
  "Rows of the target are inserted, updated and deleted until it equals the source. What was changed on the target alone is lost.";
const MERGES =
  "The servers are merged, which rewrites rows on each. Where versions cannot decide, the subscription's source wins.";
const RECOPIES =
  "If the job has lost changes, its tables are copied into new files. Closed files stay as they are.";
const REPUBLISHES =
  "Each topic gets a truncate event, and then every row anew. Changes that were still waiting are left out.";
const WAITS = "The subscriber's other changes may wait meanwhile.";
const STARTS_OVER = "Topics get every row anew. A capture that has lost changes starts over.";

/** @param {Flow} [flow] */
function repairEffect(flow) {
  if (!flow) return `${REWRITES} Two-way servers are merged.`;
  return flow.kind === "two-way" ? MERGES : REWRITES;
}

/** @param {Flow} [flow] */
function resyncEffect(flow) {
  if (flow?.kind === "condense") return RECOPIES;
  if (flow && isKafka(flow.target)) return REPUBLISHES;
  return `${repairEffect(flow)} ${flow ? WAITS : STARTS_OVER}`;
}

/**
 * @param {"Verify" | "Repair" | "Resync"} verb
 * @param {Flow} [flow] all if absent
 * @param {string} [table] all if absent
 * @returns {Action}
 */
export function comparing(verb, flow, table) {
  return {
    verb,
    subject: flow ? `${table === undefined ? "" : `${table} of `}${flow.name}` : "all",
    isSpelledOut: !flow,
    effect: { Verify: undefined, Repair: repairEffect(flow), Resync: resyncEffect(flow) }[verb],
    route: "orders",
    body: {
      command: verb.toLowerCase(),
      only: flow ? [subscriberOf(flow.name)] : [],
      ...(table !== undefined && { tables: [table], exact: true }),
    },
    outcome: record,
  };
}

/** @param {Flow} job @returns {Action} */
export const switchFiles = (job) => ({
  verb: "Switch files",
  subject: `of ${job.name}`,
  route: "condense",
  body: { command: "fileswitch", service: job.name },
  outcome: ({ closed_files: files, closed_records: records }) => ({
    tone: "good",
    text: files
      ? `Closed ${count(files, "file")} with ${count(records, "record")}.`
      : "Nothing has been written since the last switch, so no file was closed.",
  }),
});

/** @param {Flow} flow @param {string} [kind] @param {string} [table] */
export const comparingButtons = (flow, kind, table) => [
  isComparable(flow) && actionButton(comparing("Verify", flow, table), kind),
  !isKafka(flow.source) && actionButton(comparing("Resync", flow, table), kind),
];

/** @param {Flow} flow @param {string} [kind] */
export function flowButtons(flow, kind) {
  return [
    flow.kind === "condense" && actionButton(switchFiles(flow), kind),
    comparingButtons(flow, kind),
    actionButton(pauseOrResume(flow), `${kind ?? ""} steady`),
  ];
}

/**
 * @param {"Retry" | "Drop"} verb
 * @param {string} flow all if empty
 * @param {Quarantined} [change] all if absent
 * @returns {Action}
 */
export function settleQuarantine(verb, flow, change) {
  const chosen = change && { tables: [change.table], exact: true, keys: [change.key] };
  const lost = change
    ? "This change, and those that queue with it, are"
    : "All of these changes, also those that the list does not show, are";
  return {
    verb: change ? verb : `${verb} all`,
    subject: change ? `${change.key} of ${change.table}` : `changes in quarantine${flow && ` for ${flow}`}`,
    effect:
      verb === "Drop"
        ? `${lost} discarded. ${flow ? `The target of ${flow}` : "Each target"} then differs from the source until it is repaired.`
        : undefined,
    route: "orders",
    body: { command: "quarantine", only: flow ? [flow] : [], ...chosen, settlement: verb.toLowerCase() },
    outcome: ({ found, changes }) => {
      if (changes.length > 0)
        return { tone: "warn", text: `Still refused: ${changes.length} of ${count(found, "change")}.` };
      return { tone: "good", text: `${verb === "Drop" ? "Dropped" : "Applied"} ${count(found, "change")}.` };
    },
  };
}

/** @param {Collision} collision @returns {Action} */
export const restoreLoser = ({ id, table, key, loser }) => ({
  verb: "Restore the losing write",
  subject: `to ${key} of ${table}`,
  effect: `${loser.row ? "The losing row is written again" : "The row is deleted again"}, on every server. That replaces the row as it is now, with any later changes.`,
  route: "collisions",
  body: { command: "restore", id },
  outcome: () => ({ tone: "good", text: "Restored. It reaches the other servers as any write does." }),
});

/** @param {Collision} collision @param {string} keep @returns {Action} */
export const decide = ({ id, table, key }, keep) => ({
  verb: `Keep ${keep}'s`,
  subject: `write to ${key} of ${table}`,
  effect: "Every server gets this write. The other is overwritten, and stays on record here.",
  route: "collisions",
  body: { command: "settle", id, keep },
  outcome: () => ({ tone: "good", text: "Decided. Once none waits, reload the model to go on." }),
});

/** @type {Action} */
export const RELOAD = {
  verb: "Reload",
  subject: "the model",
  isSpelledOut: true,
  effect:
    "The model's file is read and checked. If it passes, every flow stops and starts again from its position, those that have failed too. A copy or an action that is under way breaks off.",
  route: "orders",
  body: { command: "reload", fix: false },
  hasEnded: ({ generation }) =>
    !live.summary || live.link !== "live" || (isReady() && live.summary.generation >= generation),
  outcome: ({ added, removed, remarks }) => {
    const changes = [
      added.length && `Added ${added.join(", ")}.`,
      removed.length && `Removed ${removed.join(", ")}.`,
    ];
    return {
      tone: remarks.length ? "warn" : "good",
      text: ["Reloaded.", ...changes, ...remarks].filter(Boolean).join(" "),
    };
  },
};
