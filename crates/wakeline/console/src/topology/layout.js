// Where each part of the topology stands, on a grid.
//
// Servers take the even columns, from sources on the left to targets on the right. Each link has a
// row of its own in the odd column after its source, so no two labels can meet. A server is as tall
// as its links are many, which keeps the lines of a fan straight however wide it is.

/** @typedef {{ from: string, to: string }} Link */
/**
 * A server, a link's label, or a stretch of a link that passes through a column.
 * @template L
 * @typedef {object} Box
 * @property {string} [server]
 * @property {L} [link]
 * @property {number} column
 * @property {number} row
 * @property {number} height
 * @property {Wire<L>[]} inputs
 * @property {Wire<L>[]} outputs
 */
/**
 * Joins boxes of neighbouring columns. That of a link which closes a cycle runs `backwards`.
 * @template L
 * @typedef {{ link: L, backwards: boolean, left: Box<L>, right: Box<L>, leftRow: number, rightRow: number }} Wire
 */

/** The links by connected groups, each in an order that keeps neighbours together. @template {Link} L @param {L[]} links */
function groups(links) {
  const unseen = new Set(links);
  /** @param {L} link @returns {L[]} */
  const reach = (link) => {
    if (!unseen.delete(link)) return [];
    const touching = (/** @type {string} */ end) =>
      [...unseen].filter((it) => it.from === end || it.to === end);
    return [link, ...touching(link.to).flatMap(reach), ...touching(link.from).flatMap(reach)];
  };
  return links.map(reach).filter((group) => group.length > 0);
}

/** Each server's step from the left: after all that feed it, but for links that close a cycle. @param {Link[]} links */
function ranks(links) {
  /** @type {Set<string>} */
  const seen = new Set();
  /** @type {string[]} */
  const order = [];
  const visit = (/** @type {string} */ server) => {
    if (seen.has(server)) return;
    seen.add(server);
    for (const link of links) if (link.from === server) visit(link.to);
    order.unshift(server);
  };
  const isFed = (/** @type {Link} */ link) => links.some((it) => it.to === link.from);
  for (const link of [...links.filter((it) => !isFed(it)), ...links]) visit(link.from);
  /** @type {Map<string, number>} */
  const rank = new Map();
  for (const server of order) {
    const neighbours = links.flatMap(({ from, to }) =>
      to === server ? [from] : from === server ? [to] : [],
    );
    rank.set(server, Math.max(-1, ...neighbours.map((it) => rank.get(it) ?? -1)) + 1);
  }
  return rank;
}

/** @template {Link} L @param {L[]} links */
function connect(links) {
  const rank = ranks(links);
  /** @type {Box<L>[]} */
  const boxes = [];
  /** @param {number} column @param {Partial<Box<L>>} content @returns {Box<L>} */
  const add = (column, content) =>
    boxes[boxes.push({ column, row: 0, height: 1, inputs: [], outputs: [], ...content }) - 1];
  const boxOf = (/** @type {string} */ server) =>
    boxes.find((it) => it.server === server) ?? add(2 * (rank.get(server) ?? 0), { server });
  for (const link of links) {
    const ends = [boxOf(link.from), boxOf(link.to)];
    const backwards = ends[0].column > ends[1].column;
    let [left, last] = backwards ? ends.reverse() : ends;
    while (left !== last) {
      const right =
        left.column + 1 === last.column
          ? last
          : add(left.column + 1, left.server === undefined ? {} : { link });
      const wire = { link, backwards, left, right, leftRow: 0, rightRow: 0 };
      left.outputs.push(wire);
      right.inputs.push(wire);
      left = right;
    }
  }
  return boxes;
}

/** Puts each box of a column level with its first input, or else below the one before. @template L @param {Box<L>[]} boxes @param {number} top */
function stack(boxes, top) {
  const wish = (/** @type {Box<L>} */ box) => box.inputs[0]?.leftRow ?? top;
  for (const box of boxes) box.inputs.sort((a, b) => a.leftRow - b.leftRow);
  let free = top;
  for (const box of boxes.toSorted((a, b) => wish(a) - wish(b))) {
    box.row = Math.max(free, wish(box));
    box.height = Math.max(box.inputs.length, box.outputs.length);
    for (const [at, wire] of box.inputs.entries()) wire.rightRow = box.row + at;
    for (const [at, wire] of box.outputs.entries()) wire.leftRow = box.row + at;
    free = box.row + box.height;
  }
}

/** No link may end where it starts. @template {Link} L @param {L[]} links */
export function layOut(links) {
  /** @type {Box<L>[]} */
  const all = [];
  let [rows, columns] = [0, 0];
  for (const boxes of groups(links).map(connect)) {
    columns = Math.max(columns, ...boxes.map((box) => box.column + 1));
    for (let column = 0; column < columns; column++)
      stack(
        boxes.filter((box) => box.column === column),
        rows,
      );
    rows = Math.max(...boxes.map((box) => box.row + box.height));
    all.push(...boxes);
  }
  return { boxes: all, rows, columns };
}
