// What the check says of the draft, and the model's text.

import { RELOAD } from "../actions.js";
import { actionButton } from "../activity.js";
import { Failure, request } from "../api.js";
import { count } from "../format.js";
import { button, segments } from "../ui/controls.js";
import { Listing } from "../ui/listing.js";
import { badge, card, empty, explanation, loading, notice, unavailable } from "../ui/parts.js";
import { h, redraw } from "../view.js";
import { draftRequest, pickedCount } from "./draft.js";

/** @import { Finding, Verdict } from "../types" */

/** @type {{ asked: string, isBusy: boolean, answer: Verdict | Failure | null, part: string, said: string }} */
const check = { asked: "", isBusy: false, answer: null, part: "addition", said: "" };

/** @type {Listing<Finding>} */
const findings = new Listing(
  "findings",
  (it) => it.problem,
  [
    { title: "Finding", cell: (it) => badge(it.severity) },
    {
      title: "Where",
      class: "text",
      cell: (it) => [it.server || "The model", h("small.muted", null, it.table)],
    },
    {
      title: "Cause and fix",
      class: "text wide",
      cell: (it) => [
        explanation({ error: it.problem, fix: it.fix }),
        it.sql.length > 0 &&
          h(
            "pre",
            null,
            it.sql.map((sql) => `${sql};\n`),
          ),
      ],
    },
  ],
  10,
);

async function validate() {
  const body = draftRequest();
  Object.assign(check, { asked: JSON.stringify(body), isBusy: true, said: "" });
  check.answer = await request("draft", { body }).catch(Failure.of);
  check.isBusy = false;
  redraw();
}

/** @param {string} text */
async function copy(text) {
  const refused = "The browser refused. Select the text, and copy it.";
  check.said = await navigator.clipboard.writeText(text).then(
    () => "Copied.",
    () => refused,
  );
  redraw();
}

/** @param {string} text @param {string} download */
function save(text, download) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/toml" }));
  Object.assign(document.createElement("a"), { href, download }).click();
  URL.revokeObjectURL(href);
}

/** @param {Verdict} verdict */
function modelText({ text, addition, variables }) {
  const isWhole = check.part === "whole";
  const shown = isWhole ? text : addition;
  const next = isWhole
    ? "Put this in place of the model's file, then reload."
    : "Append this to the model's file, then reload.";
  const secrets = `The file's passwords are replaced by variables. Set ${variables.join(", ")}, and start the run again instead of reloading.`;
  return h(
    "div.padded.stack",
    null,
    h(
      "div.tools",
      null,
      segments("Text", { addition: "New subscription", whole: "Whole model" }, check.part, (part) =>
        Object.assign(check, { part, said: "" }),
      ),
      button("Copy", () => copy(shown)),
      button("Save", () => save(shown, isWhole ? "wakeline.toml" : "subscription.toml")),
      h("span.muted", { role: "status" }, check.said),
    ),
    h("pre.model", { tabindex: 0, role: "region", "aria-label": "Model text" }, shown),
    h(
      "div.tools",
      null,
      actionButton(RELOAD),
      h("span.muted", null, isWhole && variables.length > 0 ? secrets : next),
    ),
  );
}

function outcome() {
  const { asked, isBusy, answer } = check;
  if (isBusy) return loading("Checking the model against its servers");
  if (!answer)
    return empty(
      "mapping",
      "Not validated yet",
      "Pick tables, then validate. That changes nothing, here or on any server.",
    );
  if (asked !== JSON.stringify(draftRequest()))
    return empty("mapping", "The mapping has changed", "Validate it again for its text.");
  if (answer instanceof Failure) return unavailable(answer);
  const errors = answer.findings.filter((it) => it.severity === "error").length;
  const worstFirst = answer.findings.toSorted((a, b) => a.severity.localeCompare(b.severity));
  const warnings = answer.findings.length - errors;
  const verdict = answer.valid
    ? notice("good", `The model is valid${warnings ? `, with ${count(warnings, "warning")}` : ""}`)
    : notice("bad", `The model would not run: ${count(errors, "error")}`);
  return [
    h("div.padded", { role: "status" }, verdict),
    answer.findings.length > 0 && findings.view(worstFirst),
    answer.text && modelText(answer),
  ];
}

export function result() {
  const off = check.isBusy ? "It is being checked" : pickedCount() === 0 && "Pick a table first";
  const tools = [
    h("span.muted", null, `${count(pickedCount(), "table")} picked`),
    button("Validate", validate, { kind: "primary", off }),
  ];
  return card("Model", tools, outcome());
}
