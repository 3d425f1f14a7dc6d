import { h } from "../view.js";

/** Strokes on a grid of 16. */
const PATHS = {
  overview: "M1.5 6h4v4h-4zM10.5 2h4v4h-4zM10.5 10h4v4h-4zM5.5 8H8M10.5 4H8v8h2.5",
  charts: "M2 2v12h12M4.5 10.5l3-4 2.5 2L14 4",
  tables: "M2 3h12v10H2zM2 6.5h12M6.5 6.5V13",
  verify: "M8 1.5l5.5 2v4c0 3.5-2.5 6-5.5 7-3-1-5.5-3.5-5.5-7v-4zM5.5 8l2 2 3-4",
  registrations: "M2 2h5.5L14 8.5 8.5 14 2 7.5zM5.2 5.2h.1",
  files: "M3.5 1.5h6l3 3v10h-9zM9 1.5V5h3.5M6 8.5h4M6 11.5h4",
  collisions: "M1 8h5M3.5 5.5L6 8l-2.5 2.5M15 8h-5M12.5 5.5L10 8l2.5 2.5M8 2v2.5M8 11.5V14",
  quarantine: "M1.5 3h13v3h-13zM2.5 6v7.5h11V6M6.5 9h3",
  errors: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
  mapping: "M2 4.5h11M10.5 2L13 4.5 10.5 7M2 11.5h11M10.5 9l2.5 2.5-2.5 2.5",
  database: "M3 4c0-3 10-3 10 0v8c0 3-10 3-10 0zM3 4c0 3 10 3 10 0M3 8c0 3 10 3 10 0",
  folder: "M1.5 3h4.5l1.5 2h7v8h-13z",
  stream: "M2 4h9M5 8h9M2 12h9M13.5 4h.5M2 8h.5M13.5 12h.5",
  done: "M3 8.5l3.5 3.5L13 4.5",
  busy: "M14 8a6 6 0 1 1-6-6",
  close: "M4 4l8 8M12 4l-8 8",
  key: "M8 8a3.2 3.2 0 1 1-.1-.1M8 8l5.5-5.5M11.5 4.5l2 2",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  const props = { class: `icon-${name}`, viewBox: "0 0 16 16", "aria-hidden": true };
  return h("svg.icon", props, h("path", { d: PATHS[name] }));
}
