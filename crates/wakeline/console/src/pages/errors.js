import { comparing, RELOAD } from "../actions.js";
import { actionButton } from "../activity.js";
import { roughly } from "../format.js";
import { live, troubled } from "../live.js";
import { errorNotice, flowLink } from "../ui/flow-parts.js";
import { badge, card, empty, explanation, heading, notice, time } from "../ui/parts.js";
import { RemoteList } from "../ui/remote-list.js";

/** @import { PastError } from "../types" */

/** @type {RemoteList<PastError>} */
const list = new RemoteList(
  "errors",
  (it) => `${it.began_at} ${it.flow}`,
  [
    { title: "Began", cell: (it) => time(it.began_at) },
    {
      title: "Lasted",
      class: "minor",
      cell: (it) => (it.ended_at ? roughly((it.ended_at - it.began_at) / 1e6) : badge("ongoing", "bad")),
    },
    { title: "Where", class: "text", cell: (it) => (it.is_source ? `Source ${it.flow}` : flowLink(it.flow)) },
    {
      title: "Cause and fix",
      class: "text wide",
      cell: (it) => explanation({ error: it.cause, fix: it.fix }),
    },
  ],
  20,
);

export function errors() {
  const now = troubled();
  const rows = list.view(
    "errors",
    empty("errors", "No errors so far", "The last 200 of this process are kept here."),
    { stamp: live.beat },
  );
  return [
    heading("Errors", "Once a cause is removed, a reload starts what has failed again.", [
      actionButton(comparing("Resync")),
      actionButton(RELOAD),
    ]),
    now.length > 0 ? now.map(errorNotice) : notice("good", "No source or subscriber has an error now"),
    card("History", list.searchBox(), rows),
  ];
}
