// The address: `#/PAGE?NAME=VALUE`.

export function currentRoute() {
  const [, page, query] = location.hash.match(/^#\/([^?]*)\??(.*)/) ?? [];
  return { page: page || "overview", query: new URLSearchParams(query) };
}

/** @param {string} page @param {Record<string, string>} [query] */
export const href = (page, query) => `#/${page}${query ? `?${new URLSearchParams(query)}` : ""}`;
