// The one thing that is always polled, the summary, and whether it can be believed.

import { Failure, hasToken, request } from "./api.js";
import { redraw } from "./view.js";

/** @import { Flow, Summary } from "./types" */

const PAUSE = 2000;
/** An answer that takes longer, or a summary that is not renewed for so long, is not live. */
const PATIENCE = 6000;

export const live = {
  /** @type {"connecting" | "live" | "lost" | "stalled" | "locked"} */
  link: "connecting",
  /** @type {Summary | null} */
  summary: null,
  /** When the summary was last new, by the browser's clock. */
  seenAt: 0,
  /** Counts the answers, so that a page's own figures can follow them. */
  beat: 0,
  /** Counts the times that the connection has come back. */
  returns: 0,
};

let timer = 0;
let latest = 0;

/** @param {Summary} summary */
function accept(summary) {
  const isNew = summary.updated_at !== live.summary?.updated_at || summary.state !== "running";
  if (live.link === "lost" || live.link === "locked") live.returns++;
  if (isNew) live.seenAt = Date.now();
  live.link = Date.now() - live.seenAt > PATIENCE ? "stalled" : "live";
  live.summary = summary;
  live.beat++;
}

/** Asks now, and goes on asking while the tab is in view. */
export async function poll() {
  clearTimeout(timer);
  const turn = ++latest;
  if (!hasToken()) {
    live.link = "locked";
  } else if (document.hidden) {
    if (live.link === "live") live.link = "connecting";
  } else {
    const answer = await request("summary", { signal: AbortSignal.timeout(PATIENCE) }).catch(Failure.of);
    if (turn !== latest) return;
    if (answer instanceof Failure) live.link = answer.status === 401 ? "locked" : "lost";
    else accept(answer);
    if (live.link !== "locked") timer = setTimeout(poll, PAUSE);
  }
  redraw();
}

/** Whether the figures are live, and the run can answer for its model. */
export const isReady = () => live.link === "live" && live.summary?.state !== "starting";

export const flows = () => live.summary?.flows ?? [];
export const sources = () => live.summary?.sources ?? [];

/** None for where a condense job writes. @param {string} name */
export const serverOf = (name) => live.summary?.servers.find((it) => it.name === name);

/** Whether the process only waits to take over, and so has no figures. */
export const isStandby = () => live.summary?.state === "standby";

/** @param {Flow} flow */
export const isWayBack = (flow) => flow.kind === "two-way" && flow.name.endsWith(".back");

/** @param {Flow} flow */
export const isDelivering = (flow) => flow.state === "running" || flow.state === "copying";

/** @param {string} server */
export const isKafka = (server) => serverOf(server)?.kind === "kafka";

/** Whether both its ends have tables that can be compared. @param {Flow} flow */
export const isComparable = (flow) =>
  flow.kind !== "condense" && !isKafka(flow.source) && !isKafka(flow.target);

/** The name that orders know it by. @param {string} name */
export const subscriberOf = (name) =>
  flows().some((flow) => flow.name === name && isWayBack(flow)) ? name.slice(0, -".back".length) : name;

/** The sources and subscribers that show an error now. */
export const troubled = () => [...sources(), ...flows()].filter((it) => it.error);
