// What every part of the console needs: elements, colours, and calls to the daemon.

export const $ = (id) => document.getElementById(id);
export const all = (selector) => [...document.querySelectorAll(selector)];
export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
export const figure = (value, digits, unit = "") => (value == null ? "–" : value.toFixed(digits).replace("-", "−") + unit);

// Children that are strings become text, never markup.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function write(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

let toastTimer;
export function toast(text) {
  $("toast").textContent = text;
  $("toast").hidePopover();
  $("toast").showPopover();
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => $("toast").hidePopover(), 6000);
}

// Resolves to the answer, or to null once the operator has been told what went wrong.
export async function call(method, path, body) {
  const headers = { "Content-Type": "application/json", "X-Operator": encodeURIComponent(localStorage.operator || "console") };
  try {
    const answer = await fetch(`${location.origin}/api/v1${path}`, { method, headers, body: body && JSON.stringify(body) });
    const content = await answer.json();
    if (answer.ok) return content;
    toast(content.detail);
  } catch {
    toast("The daemon does not answer.");
  }
  return null;
}
