// Draws descriptions of elements into the document.
//
// Text only ever becomes a text node or an attribute's value, so no name or value can be markup.
// An element that is described again is kept, and with it focus, selection and scroll position.

/** @typedef {{ tag: string, props: Record<string, any>, children: Child[] }} View */
/** @typedef {View | string | number | false | null | undefined | Children} Child */
/** @typedef {{ [at: number]: Child, length: number }} Children */
/** @typedef {HTMLElement | SVGElement} Drawn */

const SVG_TAGS = new Set(["svg", "path"]);
/** These hold what the user has entered, which their attributes do not follow. */
const PROPERTIES = new Set(["value", "checked", "indeterminate"]);

/** @type {WeakMap<Node, { key: string, props: Record<string, any> }>} */
const drawn = new WeakMap();

/**
 * @param {string} selector a tag with classes, as in `td.number`
 * @param {Record<string, any> | null} [props] attributes, `on...` handlers, `style`, and a `key` in lists
 * @param {Child[]} children
 * @returns {View}
 */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  const names = [...classes, props?.class].filter(Boolean).join(" ");
  return { tag, props: { ...props, class: names || null }, children };
}

/**
 * A child without a key is known by its place, in which absent siblings count.
 * @param {Child} child
 * @param {string} place
 * @param {Map<string, View | string>} found
 */
function collect(child, place, found) {
  if (Array.isArray(child)) {
    for (const [at, inner] of child.entries()) collect(inner, `${place}.${inner?.props?.key ?? at}`, found);
  } else if (typeof child === "string" || typeof child === "number") {
    found.set(place, String(child));
  } else if (child && "tag" in child) {
    let key = `${place}:${child.tag}`;
    while (found.has(key)) key += "+";
    found.set(key, child);
  }
  return found;
}

/** @param {Drawn} element @param {string} name @param {any} value @param {any} before */
function setProp(element, name, value, before) {
  if (name === "style") {
    for (const property in { ...before, ...value })
      element.style.setProperty(property, value?.[property] ?? "");
  } else if (name.startsWith("on") || PROPERTIES.has(name)) {
    if (Reflect.get(element, name) !== value) Reflect.set(element, name, value ?? null);
  } else if (value === before || name === "key") {
    return;
  } else if (value == null || (value === false && !name.startsWith("aria-"))) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, String(value));
  }
}

/** @param {View | string} view */
function create(view) {
  if (typeof view === "string") return document.createTextNode(view);
  return SVG_TAGS.has(view.tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", view.tag)
    : document.createElement(view.tag);
}

/** @param {Node} node @param {string} key @param {View | string} view */
function update(node, key, view) {
  const before = drawn.get(node)?.props ?? {};
  drawn.set(node, { key, props: typeof view === "string" ? {} : view.props });
  if (typeof view === "string") {
    if (node.nodeValue !== view) node.nodeValue = view;
    return;
  }
  const element = /** @type {Drawn} */ (node);
  // A list's value can only be set once it has its options.
  patch(element, view.children);
  for (const name in { ...before, ...view.props }) setProp(element, name, view.props[name], before[name]);
}

/** @param {Element} parent @param {Child} children */
function patch(parent, children) {
  const wanted = collect(children, "", new Map());
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const key = drawn.get(node)?.key;
    if (key !== undefined && wanted.has(key)) kept.set(key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, view] of wanted) {
    const node = kept.get(key) ?? create(view);
    update(node, key, view);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** Notes where the focus is. What it returns puts it back there, or as near as is still possible. */
export function keepFocus() {
  /** @type {Element[]} */
  const around = [];
  for (let at = document.activeElement; at; at = at.parentElement) around.push(at);
  return () => {
    if (document.activeElement !== document.body) return;
    const heir = around.find((it, at) => it.isConnected && (at === 0 || it.hasAttribute("tabindex")));
    if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
  };
}

let draw = () => {};
let isDue = false;

/** Draws everything again, once the current event has been handled. */
export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    draw();
  });
}

/** @param {() => Child} describe */
export function mount(describe) {
  draw = () => {
    const restoreFocus = keepFocus();
    patch(document.body, [describe()]);
    restoreFocus();
  };
  redraw();
}

/** Runs `then` once what has changed is in the document. @param {() => void} then */
export function afterDraw(then) {
  redraw();
  queueMicrotask(then);
}
