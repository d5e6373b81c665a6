// What every part of the console needs: elements, colours and numbers.

export const $ = (id) => document.getElementById(id);
export const all = (selector) => [...document.querySelectorAll(selector)];
export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
export const moment = (time) => (time ? `${time.slice(0, 10)} ${time.slice(11, 19)}` : "–");
export const decode = (base64) => base64 && createImageBitmap(new Blob([Uint8Array.from(atob(base64), (c) => c.charCodeAt(0))]));

export const figure = (value, digits, unit = "") => (value == null ? "–" : Number(value.toFixed(digits)).toFixed(digits).replace("-", "−") + unit);
export const signed = (value, digits, unit) => (value?.toFixed(digits) > 0 ? "+" : "") + figure(value, digits, unit);

// As people write them: +47.07, .1, −3. Throws what is wrong.
export function readNumber(text) {
  const plain = text.trim().replaceAll("−", "-");
  if (!/^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(plain)) throw new Error("write a number as 0.5, with a point and no unit");
  if (!Number.isFinite(Number(plain))) throw new Error("that number is too large");
  return Number(plain);
}

// Children that are strings become text, never markup.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function write(where, text) {
  const holder = typeof where === "string" ? $(where) : where;
  if (holder.textContent !== text) holder.textContent = text;
}

// Empties the table, and returns the function that adds a row. A cell is text, an element, or a list of them.
export function startTable(id, headings, hints = []) {
  $(id).replaceChildren(element("tr", {}, ...headings.map((heading, n) => element("th", { title: hints[n] ?? "" }, heading))));
  return (cells) => $(id).append(element("tr", {}, ...cells.map((content, n) => {
    const cell = element("td", {}, ...[content ?? "–"].flat());
    if (headings[n]) cell.dataset.heading = headings[n];
    return cell;
  })));
}
