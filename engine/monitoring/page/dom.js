// Elements are only ever built from nodes and text, never from markup.

/** @typedef {Node | string | false | undefined} Child */

/** @type {(tag: string, attributes?: Record<string, string | number>, ...children: Child[]) => HTMLElement} */
export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes?: Record<string, string | number>, ...children: Child[]) => Element} */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * Leaves alone what has not changed, so that text stays selected and is not read out again.
 * @param {string} id
 * @param {Child[]} children
 */
export function show(id, ...children) {
  const target = byId(id);
  const [before, after] = [[...target.childNodes], [...html('div', {}, ...children).childNodes]];
  const isSame =
    before.length === after.length &&
    after.every((node, index) => node.isEqualNode(before[index] ?? null));
  if (!isSame) target.replaceChildren(...after);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children.filter((child) => child !== false && child !== undefined));
  return element;
}
