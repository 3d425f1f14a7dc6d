import { address } from "../api.js";
import { bytes, short } from "../format.js";
import { defaultName, draft, mapOf, tableDraft } from "../mapping/draft.js";
import { editor } from "../mapping/editor.js";
import { result } from "../mapping/result.js";
import { expireAll, Resource, requestCached } from "../resource.js";
import { button, checkbox, field, opener, select, textInput } from "../ui/controls.js";
import { Listing } from "../ui/listing.js";
import { badge, card, empty, heading, loading, unavailable } from "../ui/parts.js";
import { h } from "../view.js";

/** @import { Available, List, Summary } from "../types" */

const EXISTING = {
  "one-way": [
    ["", "Refuse"],
    ["repair", "Write what differs"],
    ["replace", "Replace them"],
  ],
  "two-way": [
    ["", "Refuse"],
    ["merge", "Merge both sides"],
  ],
};

const opened = { name: "" };

/** All of them, since a search's whole result can be picked at once. @type {Resource<Available[]>} */
const available = new Resource(async (route) => {
  const tables = [];
  for (let more = true; more; ) {
    /** @type {List<Available>} */
    const page = await requestCached(`${route}&offset=${tables.length}`, tables.length > 0);
    tables.push(...page.items);
    more = page.more;
  }
  return tables;
});

/** @param {Available} table */
function nameCell({ name, problems }) {
  const map = tableDraft(name);
  const pick = (/** @type {boolean} */ isPicked) => {
    map.isPicked = isPicked;
    opened.name = name;
  };
  return h(
    "div.choice",
    null,
    checkbox(`Pick ${name}`, map.isPicked, pick),
    opener(name, `Edit ${name}`, () => Object.assign(opened, { name })),
    problems.length > 0 && badge("problem", "bad"),
    Object.keys(mapOf(name)).length > 1 && badge("mapped", "idle"),
  );
}

/** @type {Listing<Available>} */
const list = new Listing(
  "available tables",
  (it) => it.name,
  [
    { title: "Table", class: "name", value: (it) => it.name, cell: nameCell },
    { title: "Key", class: "text minor", cell: (it) => it.key.join(", ") || h("span.mark", null, "none") },
    {
      title: "Rows",
      class: "number",
      value: (it) => it.rows ?? -1,
      cell: (it) => (it.rows === null ? "–" : short(it.rows)),
    },
    {
      title: "Size",
      class: "number minor",
      value: (it) => it.bytes ?? -1,
      cell: (it) => (it.bytes === null ? "–" : bytes(it.bytes)),
    },
  ],
  12,
);

/** @param {string[]} servers */
function settings(servers) {
  const choose = (
    /** @type {string} */ label,
    /** @type {keyof draft} */ key,
    /** @type {string[][]} */ options,
  ) =>
    field(
      label,
      select(label, options, draft[key], (value) => Object.assign(draft, { [key]: value })),
    );
  const existing = EXISTING[draft.direction === "two-way" ? "two-way" : "one-way"];
  if (!existing.some(([value]) => value === draft.existing)) draft.existing = "";
  return h(
    "div.card.fields",
    null,
    choose(
      "Source",
      "source",
      servers.map((it) => [it]),
    ),
    choose(
      "Target",
      "target",
      servers.map((it) => [it]),
    ),
    choose("Direction", "direction", [
      ["one-way", "One-way"],
      ["two-way", "Two-way"],
    ]),
    choose("If the target has rows", "existing", existing),
    field(
      "Subscription's name",
      textInput("Subscription's name", draft.name, (name) => Object.assign(draft, { name }), {
        placeholder: defaultName(),
      }),
    ),
  );
}

function tables() {
  const title = `Tables of ${draft.source}`;
  const all = available.read(address("available", { server: draft.source, limit: 1000 }));
  if (available.isBehind) return card(title, null, loading("Reading the catalog"));
  if (available.failure) return card(title, button("Refresh", expireAll), unavailable(available.failure));
  if (!all?.length)
    return card(
      title,
      button("Refresh", expireAll),
      empty("tables", "No tables", "The server has none that this account can see."),
    );
  const found = list.found(all).map((it) => tableDraft(it.name));
  const picked = found.filter((it) => it.isPicked).length;
  const pickAll = (/** @type {boolean} */ isPicked) => found.map((it) => Object.assign(it, { isPicked }));
  const label = list.search ? "Pick all found" : "Pick all";
  const box = checkbox(label, picked > 0 && picked === found.length, pickAll, {
    indeterminate: picked > 0 && picked < found.length,
  });
  const current = all.find((it) => it.name === opened.name) ?? all[0];
  return [
    card(
      title,
      [h("label.choice", null, box, label), list.searchBox()],
      list.view(all, (it) => it === current),
    ),
    h("div.detail", null, editor(current)),
  ];
}

/** @param {Summary} summary */
export function mapping(summary) {
  const head = heading(
    "Mapping",
    "Put a new subscription together from the model's servers, and get its text.",
  );
  const servers = summary.servers.map((it) => it.name);
  if (servers.length === 0)
    return [
      head,
      h("div.card", null, empty("mapping", "No servers", "They appear once the run has started.")),
    ];
  if (!servers.includes(draft.source)) draft.source = summary.sources[0]?.name ?? servers[0];
  if (!servers.includes(draft.target))
    draft.target = servers.find((it) => it !== draft.source) ?? draft.source;
  return [head, settings(servers), h("div.split", null, tables()), result()];
}
