// Builds elements, and brings the page in line with them. A string only ever becomes text.

const SVG_TAGS = new Set(["svg", "path", "rect", "line"]);

/** `h("a.big", {href}, "text")`. Children may be nested lists, and empty ones are left out. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const all = { ...attributes, class: [...classes, attributes?.class].join(" ").trim() || null };
  for (const [name, value] of Object.entries(all)) {
    if (isPresent(value)) element.setAttribute(name === "key" ? "data-key" : name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter((child) => isPresent(child) && child !== ""));
  return element;
}

const isPresent = (value) => value !== null && value !== undefined && value !== false;

/**
 * Gives `parent` the children of `wanted`, changing only what differs. What stays keeps its focus,
 * its selected text, its scroll position, and whether it is open.
 */
export function morph(parent, wanted) {
  const held = identify(parent);
  const next = identify(wanted);
  // First, so that nothing has to move past them: a node that moves loses the focus.
  for (const [id, node] of held) if (!next.has(id)) node.remove();
  let place = parent.firstChild;
  for (const [id, fresh] of next) {
    const node = held.get(id) ?? fresh;
    if (node !== fresh) update(node, fresh);
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

/** A child is known by its kind, its key, and how many like it come before. */
function identify(parent) {
  const seen = new Map();
  return new Map([...parent.childNodes].map((node) => {
    const kind = JSON.stringify([node.nodeName, node.classList?.[0], node.dataset?.key]);
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return [kind + seen.get(kind), node];
  }));
}

function update(node, fresh) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return;
  }
  // What is being typed stays, unless the page itself has another value for the field.
  const hasNewValue = node.getAttribute("value") !== fresh.getAttribute("value");
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || node.getAttribute(name) === value) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  if (hasNewValue && node.value !== fresh.value) node.value = fresh.value;
  morph(node, fresh);
}
