// Builds elements. A string always becomes a text node, so no text or class name is read as HTML.

export function h(tag, properties, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  if (classes.length) element.className = classes.join(" ");
  for (const [key, value] of Object.entries(properties ?? {})) {
    if (key.includes("-") || key === "list") element.setAttribute(key, value);
    else element[key] = value;
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

// Draws a part of a screen again only if its data has changed, and keeps the keyboard's place in it.
export function redraw(element, data, draw) {
  const key = JSON.stringify(data);
  if (element.drawn === key) return;
  element.drawn = key;
  const stops = () => [...element.querySelectorAll("button, a, input")];
  const place = stops().indexOf(document.activeElement);
  fill(element, draw());
  if (place >= 0) (stops()[place] ?? stops().at(-1))?.focus();
}

export const button = (kind, onclick, ...children) => h(`button.${kind}`, { type: "button", onclick }, children);
export const form = (kind, submit, ...children) =>
  h(`form.${kind}`, { onsubmit: (event) => (event.preventDefault(), submit()) }, children);
export const field = (label, properties) =>
  h("input", { type: "text", dir: "auto", autocomplete: "off", placeholder: label, "aria-label": label, ...properties });
export const empty = (title, ...children) => h("div.empty", {}, h("h2", {}, title), children);
export const loading = (text) => h("p.empty", {}, h("span.spinner"), text);
export const kbd = (key) => h("kbd", { "aria-hidden": "true" }, key);
// A name in a right-to-left script must not reorder the sentence around it.
export const named = (name) => h("bdi", {}, name);

export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const inWords = (label) => (Array.isArray(label) ? label.join(", ") || "no class" : label);
export const folded = (name) => name.normalize("NFKC").trim().toLowerCase();

// On a phone, focus would cover half of the screen with a keyboard.
export function focus(element) {
  if (!matchMedia("(pointer: coarse)").matches) element?.focus({ preventScroll: true });
}
