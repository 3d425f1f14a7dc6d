// Figures as text. Times are in the browser's zone.

const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const threeDigits = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3, notation: "compact" });

/** @param {number} value */
export const number = (value) => whole.format(value);

/** @param {number} value */
export const short = (value) => threeDigits.format(value < 10 ? Math.round(value * 100) / 100 : value);

/** @param {number} value @param {string} noun */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} value */
export const rate = (value) => `${short(value < 10 ? Math.round(value * 10) / 10 : Math.round(value))}/s`;

/** @param {number} value */
export function bytes(value) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.max(0, Math.floor(Math.log2(value) / 10));
  const scaled = value / 1024 ** power;
  return `${scaled < 100 ? short(scaled) : number(scaled)} ${units[power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 0.9995) return `${number(Math.max(0, seconds) * 1000)} ms`;
  if (seconds < 59.5) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
  const rounded = Math.round(seconds);
  const [size, name, partSize, partName] =
    rounded < 3600 ? [60, "min", 1, "s"] : rounded < 86400 ? [3600, "h", 60, "min"] : [86400, "d", 3600, "h"];
  const part = Math.floor((rounded % size) / partSize);
  return `${Math.floor(rounded / size)} ${name}${part ? ` ${part} ${partName}` : ""}`;
}

/** In whole seconds, and never under one. @param {number} seconds */
export const roughly = (seconds) => duration(Math.max(1, Math.round(seconds)));

/** @param {number} milliseconds since 1970 */
export const clock = (milliseconds) => new Date(milliseconds).toTimeString().slice(0, 8);

/** @param {number} milliseconds since 1970 */
export function dateTime(milliseconds) {
  const local = new Date(milliseconds - new Date(milliseconds).getTimezoneOffset() * 60_000);
  return `${local.toISOString().slice(0, 10)} ${clock(milliseconds)}`;
}

/** @param {string} text */
export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @template T @param {T[]} items @param {(item: T) => number} measure */
export const sum = (items, measure) => items.reduce((total, item) => total + measure(item), 0);
