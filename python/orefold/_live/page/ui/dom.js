// Every node is made here, from text and never from markup, so a value in the cube cannot become a part of the page.

const SVG = "http://www.w3.org/2000/svg";
const HANDLERS = ["onclick", "onchange", "onpointermove", "onpointerleave"];
const LEAST_WRAPPED = 16;
const ICONS = {
  add: "M8 3v10M3 8h10",
  remove: "M4 4l8 8M12 4l-8 8",
  up: "M8 13V3M4 7l4-4 4 4",
  down: "M8 3v10M4 9l4 4 4-4",
  sort: "M5 6l3-3 3 3M5 10l3 3 3-3",
  swap: "M5 13V3M2.5 5.5L5 3l2.5 2.5M11 3v10M8.5 10.5L11 13l2.5-2.5",
  chevron: "M4 6l4 4 4-4",
};

// The linter knows only the globals that Deno shares with browsers.
export const { document, history } = globalThis;

export const byId = (id) => document.getElementById(id);

export const classes = (...names) => names.filter(Boolean).join(" ") || null;

const isShown = (child) => child !== null && child !== undefined && child !== false;

/** Attributes and children that are null or false are left out. `style` is an object, as the page's policy needs. */
function filled(node, { style = {}, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (isShown(value)) node.setAttribute(name, value === true ? "" : value);
  }
  for (const [name, value] of Object.entries(style)) node.style.setProperty(name, value);
  for (const child of children.flat().filter(isShown)) node.append(child);
  return node;
}

export const element = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

export const shape = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS(SVG, tag), attributes, children);

export const button = (attributes, ...children) => element("button", { type: "button", ...attributes }, ...children);

/** Returns text as children that may wrap after the punctuation of a path or a URL, which has no spaces. */
export function wrappable(text) {
  if (text.length < LEAST_WRAPPED) return text;
  return text.split(/(?<=[/_&?])/).flatMap((part) => [part, element("wbr")]);
}

export function icon(name) {
  const attributes = { class: `icon ${name}`, viewBox: "0 0 16 16", "aria-hidden": "true" };
  return shape("svg", attributes, shape("path", { d: ICONS[name] }));
}

export function iconButton(name, label, onclick, attributes = {}) {
  return button({ class: "plain square", title: label, "aria-label": label, onclick, ...attributes }, icon(name));
}

/** Returns a group of buttons of which one is pressed. `labels` has a label for each choice. */
export function segments(name, labels, chosen, choose) {
  const choices = Object.entries(labels).map(([choice, label]) =>
    button({ "aria-pressed": String(choice === chosen), onclick: () => choose(choice) }, label)
  );
  return element("div", { class: "segments", role: "group", "aria-label": name }, choices);
}

function patchAttributes(node, model) {
  for (const name of node.getAttributeNames()) if (!model.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) === value) continue;
    if (name === "style") node.style.cssText = value;
    else node.setAttribute(name, value);
  }
  for (const name of HANDLERS) if (node[name] !== model[name]) node[name] = model[name];
}

function patch(node, model) {
  if (node.nodeName !== model.nodeName || node.dataset?.key !== model.dataset?.key) {
    node.replaceWith(model);
  } else if (node.nodeName !== "#text") {
    patchAttributes(node, model);
    patchChildren(node, [...model.childNodes]);
  } else if (node.data !== model.data) {
    node.data = model.data;
  }
}

function patchChildren(parent, models) {
  const nodes = [...parent.childNodes];
  models.forEach((model, at) => (at < nodes.length ? patch(nodes[at], model) : parent.append(model)));
  for (const node of nodes.slice(models.length)) node.remove();
}

/**
 * Gives a node these children by changing only what differs, so that the focus, a selection, a scroll position and a
 * click under way all last. A node with a `data-key` is never reused for another key, and the focus follows its key.
 */
export function render(parent, ...children) {
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  patchChildren(parent, [...element("div", {}, ...children).childNodes]);
  if (!key || document.activeElement.dataset.key === key) return;
  [...parent.querySelectorAll("[data-key]")].find((node) => node.dataset.key === key)?.focus({ preventScroll: true });
}
