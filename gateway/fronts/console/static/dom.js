// Builds elements. A string is always a text node, so nothing that is shown can become markup.

import { keepingStill } from "./pointer.js";

const SVG_TAGS = new Set(["svg", "path"]);
const HANDLERS = ["onclick", "onchange", "oninput", "onkeydown", "onpaste", "onsubmit"];

// h("a.button", {href}, "Open"). `vars` sets CSS variables, and `key` names an element's subject.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const { vars = {}, key, ...attributes } = rest[0]?.constructor === Object ? rest.shift() : {};
  if (classes.length) element.classList.add(...classes);
  if (key !== undefined) element.dataset.key = key;
  for (const [name, value] of Object.entries(vars)) element.style.setProperty(`--${name}`, value);
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (present(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...rest.flat(Infinity).filter(present));
  return element;
}

// Makes an element's content like the given one, in place: a refresh keeps focus and selection.
export function update(element, ...content) {
  keepingStill(() => morphChildren(element, h("div", content)));
}

function present(value) {
  return value !== null && value !== undefined && value !== false;
}

function morphChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  const kept = new Set(wanted.map((node) => node.dataset?.key));
  // Removed first, so that the elements after them need not be moved.
  for (const child of [...old.children]) {
    if (child.dataset.key !== undefined && !kept.has(child.dataset.key)) child.remove();
  }
  const keyed = new Map([...old.children].map((child) => [child.dataset.key, child]));
  wanted.forEach((node, place) => {
    const key = node.dataset?.key;
    const here = old.childNodes[place] ?? null;
    const match = key === undefined ? here : keyed.get(key);
    if (match?.nodeName === node.nodeName && match.dataset?.key === key) {
      if (match !== here) move(old, match, here);
      morph(match, node);
    } else old.insertBefore(node, here);
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

function move(parent, node, before) {
  const focused = node.contains(document.activeElement) && document.activeElement;
  parent.insertBefore(node, before);
  if (focused) focused.focus({ preventScroll: true });
}

function morph(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const { name } of [...old.attributes]) {
    // Whether a <details> is open is the reader's choice.
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The Content-Security-Policy refuses `style` as an attribute.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  morphChildren(old, fresh);
}
