// Draws the query from left to right, each node one column after the last that it reads.
import { svg } from './dom.js';
import { amount, duration, rows } from './format.js';

/** @import { GraphNode } from '../graph.ts' */
/** @typedef {{ x: number, y: number }} Place */

const [WIDTH, HEIGHT, COLUMN_GAP, ROW_GAP] = [236, 70, 56, 12];
const HELD = { source: 'unread', table: '', step: 'in state', sink: 'waiting' };

/** @param {readonly GraphNode[]} nodes */
export function graph(nodes) {
  const placed = layOut(nodes);
  const width = Math.max(0, ...placed.map(({ x }) => x + WIDTH + 2));
  const height = Math.max(0, ...placed.map(({ y }) => y + HEIGHT + 2));
  return svg(
    'svg',
    { width, height, viewBox: `-1 -1 ${width} ${height}` },
    ...placed.flatMap((to) => to.node.reads.map((from) => placed[from] && edge(placed[from], to))),
    ...placed.map(({ node, ...place }) => box(node, place)),
  );
}

/** @param {readonly GraphNode[]} nodes */
function layOut(nodes) {
  /** @type {number[]} */
  const depths = [];
  for (const { reads } of nodes)
    depths.push(Math.max(-1, ...reads.map((from) => depths[from] ?? 0)) + 1);
  // An input stands just before its first reader, so that its edge passes behind no other node.
  const columns = nodes.map(({ reads }, index) => {
    const readers = depths.filter((_, reader) => nodes[reader]?.reads.includes(index));
    return reads.length === 0 && readers.length > 0
      ? Math.min(...readers) - 1
      : (depths[index] ?? 0);
  });
  const sizes = columns.map((column) => columns.filter((each) => each === column).length);
  return nodes.map((node, index) => {
    const column = columns[index] ?? 0;
    const above = columns.slice(0, index).filter((each) => each === column).length;
    const row = above + (Math.max(...sizes) - (sizes[index] ?? 0)) / 2;
    return { node, x: column * (WIDTH + COLUMN_GAP), y: row * (HEIGHT + ROW_GAP) };
  });
}

/** @type {(from: Place, to: Place) => Element} */
const edge = (from, to) => {
  const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x - 1, to.y + HEIGHT / 2];
  const middle = x2 - COLUMN_GAP / 2;
  return svg('path', {
    d: `M${x1} ${y1}H${x2 + 1 - COLUMN_GAP}C${middle} ${y1} ${middle} ${y2} ${x2 - 6} ${y2}H${x2}m-5 -4l5 4l-5 4`,
  });
};

/** @type {(node: GraphNode, place: Place) => Element} */
const box = ({ role, name, detail, ...figures }, { x, y }) => {
  const facts = [
    figures.rows !== undefined && rows(figures.rows),
    figures.elapsedMs !== undefined && duration(figures.elapsedMs),
    figures.heldRows !== undefined && `${amount(figures.heldRows)} ${HELD[role]}`,
  ];
  return svg(
    'g',
    { class: role, transform: `translate(${x} ${y})` },
    svg('title', {}, `${role} ${name}: ${detail}`),
    svg('rect', { width: WIDTH, height: HEIGHT, rx: 8 }),
    svg('text', { class: 'name', x: 12, y: 22 }, shortened(name, 19)),
    svg('text', { class: 'role', x: WIDTH - 12, y: 21 }, role),
    svg('text', { x: 12, y: 40 }, shortened(detail, 34)),
    svg('text', { x: 12, y: 57 }, facts.filter(Boolean).join(' · ')),
  );
};

/** @type {(text: string, length: number) => string} */
const shortened = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
