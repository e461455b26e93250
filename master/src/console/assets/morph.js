// Brings a page up to date by changing only what differs, so that focus, typing, scrolling and
// selected text all stay as they are.

/** @type {{createHTML(text: string): string}} */
const policy = Reflect.get(window, "trustedTypes")?.createPolicy("page", { createHTML: String }) ?? {
  createHTML: String,
};

/**
 * The only place where text becomes markup. It is only ever given a page from the master.
 * @param {string} text
 */
export function parsePage(text) {
  return new DOMParser().parseFromString(policy.createHTML(text), "text/html");
}

/** @param {Node} node */
const idOf = (node) => (node instanceof Element && node.getAttribute("id")) || "";

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function morphNode(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  // A script has taken these over.
  if (old.matches("[data-keep], [data-load]") || old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

/**
 * Children with an id are matched by it, and the others by their order.
 * @param {Element} old
 * @param {Element} fresh
 */
export function morphChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map(idOf));
  const byId = new Map();
  for (const child of [...old.children].filter(idOf)) {
    if (ids.has(idOf(child))) byId.set(idOf(child), child);
    else child.remove();
  }
  let next = old.firstChild;
  const dropNext = () => {
    const gone = next;
    next = gone?.nextSibling ?? null;
    gone?.remove();
  };
  for (const node of wanted) {
    const same = byId.get(idOf(node));
    byId.delete(idOf(node));
    while (next && same?.parentNode === old && next !== same) dropNext();
    if (next && next.nodeName === node.nodeName && idOf(next) === idOf(node)) {
      morphNode(next, node);
      next = next.nextSibling;
    } else {
      old.insertBefore(node, next);
    }
  }
  while (next) dropNext();
}
