// Talks to the server, and holds its latest state and this tab's changes.

import { button, fill, h } from "./dom.js";

export const store = { state: null, offline: null, onChange: () => {} };
const undoable = [];
let changesMade = 0;
let toastTimer;

export async function ask(action, body = {}) {
  let response;
  try {
    response = await fetch(`api/${action}`, { method: "POST", body: JSON.stringify(body) });
  } catch {
    throw new Error("jaxst cannot be reached, so that was not done.");
  }
  if (response.status === 403) throw new Error(await response.text());
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

export async function poll() {
  const before = changesMade;
  try {
    const state = await ask("state");
    if (before === changesMade) store.state = state; // Otherwise a change has brought a newer one.
    store.offline = null;
  } catch (error) {
    store.offline = error.message;
  }
  store.onChange();
}

// Resolves to the reply once the change is on disk, or to null after showing why it failed.
export async function change(action, body, message, onUndo) {
  try {
    const reply = await ask(action, body);
    changesMade += 1;
    store.state = reply.state;
    const isMade = reply.change !== null && message;
    if (isMade) undoable.push({ change: reply.change, onUndo });
    if (reply.kept) {
      const texts = reply.kept === 1 ? "1 text was" : `${reply.kept} texts were`;
      toast(`${texts} labeled in another tab meanwhile, and kept that label.`, { canUndo: isMade });
    } else if (isMade) toast(message, { canUndo: true });
    store.onChange();
    return reply;
  } catch (error) {
    fail(error);
    return null;
  }
}

export async function undo() {
  const last = undoable.pop();
  if (!last) return toast("There is nothing to undo in this tab.");
  if (await change("undo", { change: last.change })) {
    toast("Undone.");
    await last.onUndo?.();
  }
}

export function fail(error) {
  const dialog = document.querySelector("dialog[open] .problem");
  if (dialog) dialog.textContent = error.message;
  else toast(error.message, { isError: true });
}

function toast(message, { canUndo, isError } = {}) {
  const place = document.querySelector("#toast");
  fill(place, h(isError ? "div.failed" : "div", {}, h("span", {}, message), canUndo && button("link", undo, "Undo")));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(place), isError ? 12000 : 6000);
}
