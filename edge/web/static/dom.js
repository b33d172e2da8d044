// Builds the page from nodes and never from markup, so that any name stays text.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

// Changes only what differs, so that an update disturbs no focus, selection or click.
export function show(parent, ...children) {
  patchChildren(parent, html("div", {}, children));
}

function patchChildren(parent, wanted) {
  const [present, fresh] = [[...parent.childNodes], [...wanted.childNodes]];
  fresh.forEach((node, place) => (present[place] ? patch(present[place], node) : parent.append(node)));
  present.slice(fresh.length).forEach((node) => node.remove());
}

function patch(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (node.nodeName !== wanted.nodeName || node instanceof Text) return node.replaceWith(wanted);
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) node.setAttribute(name, value);
  patchChildren(node, wanted);
}
