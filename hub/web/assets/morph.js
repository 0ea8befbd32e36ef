// Makes a part of the page equal to a fresh copy of it, and touches only what differs.
// So focus, selection, scroll, open rows and what is being typed all stay.

/**
 * @param {Element} shown
 * @param {Element} fresh
 */
export function morph(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  // A detail that was loaded later is not in the fresh copy.
  if (shown.hasAttribute("data-load") && shown.getAttribute("data-load") === fresh.getAttribute("data-load")) return;
  for (const { name } of [...shown.attributes]) {
    if (name !== "open" && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  // Changing its options would close an open list.
  if (shown instanceof HTMLSelectElement && shown.matches(":focus")) return;
  morphChildren(shown, fresh);
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 */
function morphChildren(shown, fresh) {
  const spare = Map.groupBy([...shown.childNodes].reverse(), identity);
  const wanted = [...fresh.childNodes].map((node) => {
    const twin = spare.get(identity(node))?.pop();
    if (twin instanceof Element && node instanceof Element) morph(twin, node);
    else if (twin && twin.nodeValue !== node.nodeValue) twin.nodeValue = node.nodeValue;
    return twin ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();

  let next = shown.firstChild;
  for (const node of wanted) {
    // A node that is moved loses focus and selection, so then the others move around it.
    if (node === next || (node.parentNode === shown && isInUse(node))) next = node.nextSibling;
    else shown.insertBefore(node, next);
  }
}

/**
 * Nodes with the same identity stand for each other, in order.
 * A box that is ticked for one incident must not become the box of another.
 * @param {Node} node
 */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const incident = node.matches("[type=checkbox]") ? node.getAttribute("value") : "";
  return `${node.nodeName}#${node.getAttribute("id")}#${incident}`;
}

/** @param {Node} node */
function isInUse(node) {
  return node.contains(document.activeElement) || node.contains(getSelection()?.anchorNode ?? null);
}
