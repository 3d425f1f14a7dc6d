// The subscription that the user is putting together.

/** @typedef {{ isPicked: boolean, to: string, where: string, rename: Map<string, string>, exclude: Set<string> }} TableDraft */

export const draft = { name: "", source: "", target: "", direction: "one-way", existing: "" };

/** By source and table, so that a look at another source loses nothing. @type {Map<string, Map<string, TableDraft>>} */
const sources = new Map();

function tables() {
  const found = sources.get(draft.source) ?? new Map();
  sources.set(draft.source, found);
  return /** @type {Map<string, TableDraft>} */ (found);
}

/** @param {string} name */
export function tableDraft(name) {
  const table = tables().get(name) ?? {
    isPicked: false,
    to: "",
    where: "",
    rename: new Map(),
    exclude: new Set(),
  };
  tables().set(name, table);
  return table;
}

export const pickedCount = () => [...tables().values()].filter((it) => it.isPicked).length;

export const defaultName = () => `${draft.source}_to_${draft.target}`;

/** What the API takes for one table: only what differs from a plain copy. @param {string} from */
export function mapOf(from) {
  const { to, where, rename, exclude } = tableDraft(from);
  const renamed = [...rename]
    .map(([column, name]) => [column, name.trim()])
    .filter(([column, name]) => name && name !== column && !exclude.has(column));
  return {
    from,
    ...(to.trim() && to.trim() !== from && { to: to.trim() }),
    ...(where.trim() && { where }),
    ...(renamed.length > 0 && { rename: Object.fromEntries(renamed) }),
    ...(exclude.size > 0 && { exclude: [...exclude] }),
  };
}

export function draftRequest() {
  const { name, source, target, direction, existing } = draft;
  const picked = [...tables()].filter(([, table]) => table.isPicked).map(([from]) => from);
  return {
    name: name.trim() || defaultName(),
    source,
    target,
    two_way: direction === "two-way",
    existing: existing || null,
    tables: picked.sort().map(mapOf),
  };
}
