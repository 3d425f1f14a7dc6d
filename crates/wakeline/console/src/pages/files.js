import { switchFiles } from "../actions.js";
import { actionButton } from "../activity.js";
import { bytes, duration, number } from "../format.js";
import { flows } from "../live.js";
import { flowLink } from "../ui/flow-parts.js";
import { Listing } from "../ui/listing.js";
import { badge, card, empty, heading, time } from "../ui/parts.js";
import { RemoteList } from "../ui/remote-list.js";
import { h } from "../view.js";

/** @import { CondenseFile, Flow } from "../types" */

/** @type {Listing<Flow>} */
const jobList = new Listing(
  "jobs",
  (it) => it.name,
  [
    { title: "Job", class: "name", cell: (it) => flowLink(it.name) },
    { title: "State", cell: (it) => badge(it.state) },
    { title: "Source", class: "text minor", cell: (it) => it.source },
    { title: "Writes to", class: "code minor", cell: (it) => it.target },
    { title: "Lag", class: "number", cell: (it) => duration(it.lag_seconds) },
    { title: "Actions", class: "actions", cell: (it) => actionButton(switchFiles(it), "small") },
  ],
  10,
);

/** @param {CondenseFile} file */
const pathCell = ({ path, gap }) => [
  h("details", null, h("summary", null, path.split("/").at(-1)), path),
  gap && h("small.toned.warn", null, `Changes may be missing before this file: ${gap}`),
];

/** @type {RemoteList<CondenseFile>} */
const list = new RemoteList("files", (it) => it.path, [
  { title: "Closed", cell: (it) => time(it.closed_at) },
  { title: "Job", class: "text minor", cell: (it) => it.job },
  { title: "Set", class: "number minor", cell: (it) => it.set },
  { title: "Tag", class: "code", cell: (it) => it.tag },
  { title: "Condense", class: "minor", cell: (it) => it.condense },
  { title: "Records", class: "number", cell: (it) => number(it.records) },
  { title: "Size", class: "number", cell: (it) => bytes(it.bytes) },
  { title: "File", class: "code", cell: pathCell },
]);

export function files() {
  const jobs = flows().filter((it) => it.kind === "condense");
  const head = heading(
    "Condense files",
    "Changes as Parquet. A file can be read once a switch has closed it.",
    jobs.length > 0 && list.refresher(),
  );
  if (jobs.length === 0) {
    return [
      head,
      h(
        "div.card",
        null,
        empty(
          "files",
          "No condense job runs here",
          "Add ",
          h("code", null, "[condense.NAME]"),
          " to the model to keep a source's changes as files.",
        ),
      ),
    ];
  }
  const rows = list.view(
    "files",
    empty("files", "No closed files yet", "Switch files to close what has been written so far."),
  );
  const tools = [
    list.filter(
      "job",
      "All jobs",
      jobs.map((it) => it.name),
    ),
    list.searchBox(),
  ];
  return [head, card("Jobs", null, jobList.view(jobs)), card("Closed files", tools, rows)];
}
