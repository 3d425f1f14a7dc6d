// The latest comparison of each table, from this tab's verifies, repairs and resyncs.

import { count, number, sum } from "./format.js";
import { href } from "./route.js";

/** @import { Outcome } from "./activity.js" */
/** @import { Comparison } from "./types" */
/** @typedef {Comparison & { at: number }} Result */

/** The worst first. */
const VERDICTS = ["error", "differs", "waiting", "repaired", "skipped", "equal"];

/** @type {Map<string, Result>} */
const results = new Map();

/** @param {Comparison} it */
export const idOf = (it) => `${it.subscription}\n${it.table}`;

/** @param {Comparison} it */
export function verdictOf(it) {
  if (it.problem) return "error";
  if (it.skipped) return "skipped";
  if (it.differing + it.pending === 0) return "equal";
  if (it.repaired) return "repaired";
  return it.differing > 0 ? "differs" : "waiting";
}

export const allResults = () =>
  [...results.values()].sort((a, b) => VERDICTS.indexOf(verdictOf(a)) - VERDICTS.indexOf(verdictOf(b)));

/** Keeps them, and says what they come to. @param {Comparison[]} answer @returns {Outcome} */
export function record(answer) {
  const [published, comparisons] = [answer.filter((it) => it.topic), answer.filter((it) => !it.topic)];
  for (const it of comparisons) results.set(idOf(it), { ...it, at: Date.now() * 1000 });
  const [failed, differing, waiting, repaired, skipped, equal] = VERDICTS.map((verdict) =>
    comparisons.filter((it) => verdictOf(it) === verdict),
  );
  const rows = (/** @type {Comparison[]} */ tables) =>
    `${count(
      sum(tables, (it) => it.differing + it.pending),
      "row",
    )} of ${count(tables.length, "table")}`;
  const parts = [
    failed.length && `Failed for ${count(failed.length, "table")}.`,
    differing.length && `Differences in ${rows(differing)}.`,
    waiting.length && `Changes still wait for ${rows(waiting)}.`,
    repaired.length && `Repaired ${rows(repaired)}.`,
    published.length &&
      `Published ${count(
        sum(published, (it) => it.source_rows),
        "row",
      )} anew to ${count(published.length, "topic")}.`,
    equal.length && `${count(equal.length, "table")} equal.`,
    skipped.length && `${number(skipped.length)} not compared.`,
  ];
  const tone = failed.length + differing.length + waiting.length > 0 ? "warn" : "good";
  return {
    tone,
    text: parts.filter(Boolean).join(" ") || "Done.",
    link: comparisons.length > 0 && href("verify"),
  };
}
