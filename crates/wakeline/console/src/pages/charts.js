import { chartCard } from "../history.js";
import { flows } from "../live.js";
import { segments, select } from "../ui/controls.js";
import { heading } from "../ui/parts.js";
import { h } from "../view.js";

/** @type {{ range: import("../history.js").Range, flow: string }} */
const chosen = { range: "recent", flow: "" };

export function charts() {
  const { range } = chosen;
  const flow = flows().find((it) => it.name === chosen.flow);
  const options = [["", "All subscribers"], ...flows().map((it) => [it.name])];
  return [
    heading(
      "Charts",
      "Each point has the highest lag and bytes, and the mean rate, of its step.",
      select("Subscriber", options, flow?.name ?? "", (name) => Object.assign(chosen, { flow: name })),
      segments("Range", { recent: "15 minutes", day: "24 hours" }, range, (range) =>
        Object.assign(chosen, { range }),
      ),
    ),
    h(
      "div.pair",
      null,
      chartCard("Lag", range, flow && [flow.name]),
      chartCard("Changes delivered", range, flow && [flow.name]),
      chartCard("Backlog", range, flow && [flow.name]),
      chartCard("Rows copied", range, flow && [flow.name]),
      chartCard("Held in the change log", range, flow && [flow.source]),
      chartCard("Held on the source", range, flow && [flow.source]),
    ),
  ];
}
