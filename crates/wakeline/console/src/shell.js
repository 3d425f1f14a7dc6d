// What surrounds every page: the way to the others, and whether the figures are live.

import { activity } from "./activity.js";
import { clock, number, sum } from "./format.js";
import { flows, isReady, isStandby, live, sources, troubled } from "./live.js";
import { charts } from "./pages/charts.js";
import { collisions } from "./pages/collisions.js";
import { errors } from "./pages/errors.js";
import { files } from "./pages/files.js";
import { mapping } from "./pages/mapping.js";
import { overview } from "./pages/overview.js";
import { quarantine, quarantineList } from "./pages/quarantine.js";
import { registrations } from "./pages/registrations.js";
import { subscriber } from "./pages/subscriber.js";
import { tableList, tables } from "./pages/tables.js";
import { unlock } from "./pages/unlock.js";
import { verify } from "./pages/verify.js";
import { currentRoute, href } from "./route.js";
import { themeSwitch } from "./theme.js";
import { confirmation } from "./ui/confirm.js";
import { icon } from "./ui/icons.js";
import { badge, loading, notice } from "./ui/parts.js";
import { h } from "./view.js";

/**
 * @typedef {object} Page
 * @property {string} id in the address
 * @property {string} title
 * @property {(summary: import("./types").Summary) => import("./view.js").Child} view
 * @property {() => number} [alerts] how many things there need attention
 * @property {{ setFilter(name: string, value: string): void }} [list] takes the address's `flow`
 */

/** @type {(Page & { id: import("./ui/icons.js").IconName })[]} */
const MENU = [
  { id: "overview", title: "Overview", view: overview },
  { id: "charts", title: "Charts", view: charts },
  { id: "tables", title: "Tables", view: tables, list: tableList },
  { id: "registrations", title: "Registrations", view: registrations },
  { id: "files", title: "Condense files", view: files },
  { id: "verify", title: "Verify", view: verify },
  { id: "collisions", title: "Collisions", view: collisions },
  {
    id: "quarantine",
    title: "Quarantine",
    view: quarantine,
    list: quarantineList,
    alerts: () => sum(flows(), (it) => it.quarantined),
  },
  { id: "errors", title: "Errors", view: errors, alerts: () => troubled().length },
  { id: "mapping", title: "Mapping", view: mapping },
];

/** @type {Page[]} */
const PAGES = [...MENU, { id: "subscriber", title: "Subscriber", view: subscriber }];

export const currentPage = () => PAGES.find((it) => it.id === currentRoute().page) ?? PAGES[0];

export function focusHeading() {
  document.querySelector("h1")?.focus({ preventScroll: true });
}

function connection() {
  if (live.link === "connecting") return badge("connecting", "idle");
  if (live.link !== "live") return badge("not live", "bad");
  return isStandby() ? badge("standing by", "idle") : badge("live");
}

function banner() {
  const { link, summary, seenAt } = live;
  const say = (/** @type {string} */ text) => h("p", null, text);
  const age = summary ? `The figures below are from ${clock(seenAt)}. ` : "";
  if (link === "lost") return notice("bad", "Connection lost", say(`${age}The console keeps trying.`));
  if (link === "stalled") return notice("bad", "The run has stopped reporting", say(`${age}See its log.`));
  if (isStandby()) {
    const leaders =
      [...new Set(sources().map((it) => it.leader))].filter(Boolean).join(" and ") || "another process";
    return notice(
      "idle",
      "This process is standing by",
      say(`It takes over if ${leaders} ends. Until then, use the console of that process.`),
    );
  }
  if (summary?.state === "starting")
    return notice("idle", "The flows are starting", say("Their figures follow in a moment."));
  return (
    summary?.state === "failed" &&
    notice("bad", "No flow is left running", say("Remove the errors' causes, then reload or resync."))
  );
}

function sidebar() {
  const entry = (/** @type {(typeof MENU)[number]} */ page) => {
    const alerts = page.alerts?.() ?? 0;
    const props = { href: href(page.id), "aria-current": page === currentPage() ? "page" : null };
    const marker =
      alerts > 0 && h("span.alerts", { class: page.id === "errors" ? "bad" : "warn" }, number(alerts));
    return h("a", props, icon(page.id), page.title, marker);
  };
  return h(
    "aside.sidebar",
    null,
    h(
      "div.brand",
      null,
      h("img", { src: "console/logo.svg", alt: "", width: 24, height: 24 }),
      h("b", null, "Wakeline"),
      connection(),
    ),
    h("nav", { "aria-label": "Pages" }, MENU.map(entry)),
    h(
      "footer",
      null,
      themeSwitch(),
      h("span.muted.minor", null, live.summary && `Version ${live.summary.version}`),
    ),
  );
}

export function shell() {
  const { link, summary } = live;
  const page = currentPage();
  document.title = link === "locked" ? "Wakeline" : `${page.title} · Wakeline`;
  if (link === "locked") return unlock();
  const content = summary ? page.view(summary) : link === "connecting" && loading("Connecting");
  return h(
    "div.shell",
    null,
    h("button.button.skip", { type: "button", onclick: focusHeading }, "Skip to the page"),
    sidebar(),
    h(
      "main",
      { tabindex: -1 },
      h("div.banner", { role: "alert" }, banner()),
      h("div.page", { key: page.id, class: !isReady() && "outdated" }, content),
    ),
    activity(),
    confirmation(),
  );
}
