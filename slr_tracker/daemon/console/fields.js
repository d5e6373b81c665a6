// An editor for each kind of setting. `read` gives what to send, null for the default, or throws what is wrong.

import { element, readNumber } from "./page.js";

const LIMITS = { max_offset_arcsec: "Max offset, ″", max_rate_arcsec_s: "Max rate, ″/s" };
const text = (value) => (value == null ? "" : typeof value === "string" ? value : JSON.stringify(value).replaceAll(",", ", "));
const orDefault = (input, read) => (input.value.trim() === "" ? null : read(input.value.trim()));

function readList(written) {
  const listed = written.replaceAll("(", "[").replaceAll(")", "]").replace(/[^\s,[\]]+/g, readNumber);
  try {
    return JSON.parse(listed.startsWith("[") ? listed : `[${listed}]`);
  } catch {
    throw new Error("write a pair as [320, 240]");
  }
}

function choice(choices, value) {
  const named = (each) => (each === null ? "not set" : typeof each === "boolean" ? (each ? "on" : "off") : text(each));
  const input = element("select", {}, ...choices.map((each) => element("option", { selected: each === value }, named(each))));
  return { input, read: () => choices[input.selectedIndex] };
}

function limitsOfTargets(before) {
  const rows = new Set(), add = element("button", { type: "button", onclick: () => addRow("", {}).focus() }, "Add a target");
  function addRow(name, limits) {
    const box = (placeholder, value) => element("input", { placeholder, ariaLabel: placeholder, title: placeholder, value: text(value) });
    const boxes = [box("Satellite", name), ...Object.entries(LIMITS).map(([key, label]) => box(label, limits[key]))];
    const remove = element("button", { type: "button", onclick: () => (rows.delete(boxes), row.remove()) }, "Remove");
    const row = element("div", { className: "row" }, ...boxes, remove);
    rows.add(boxes);
    add.before(row);
    return boxes[0];
  }
  function read() {
    const filled = [...rows].filter((boxes) => boxes.some((box) => box.value.trim()));
    const entries = filled.map(([name, ...limits]) => [name.value.trim(), Object.fromEntries(Object.keys(LIMITS).map((key, n) => [key, orDefault(limits[n], readNumber)]))]);
    if (new Set(["", ...entries.map(([name]) => name)]).size <= entries.length) throw new Error("each row needs a name of its own");
    // A change is merged, so what has gone must be named.
    return Object.fromEntries([...Object.keys(before).map((name) => [name, null]), ...entries]);
  }
  const input = element("div", { className: "limits", tabIndex: -1 }, add);
  for (const entry of Object.entries(before)) addRow(...entry);
  return { input, read };
}

export function editorFor(schema, value) {
  const kind = schema.anyOf?.[0] ?? schema, unset = schema.anyOf ? [null] : [];
  if (kind.type === "object") return limitsOfTargets(value);
  if (kind.type === "boolean" || kind.enum) return choice([...unset, ...(kind.enum ?? [true, false])], value);
  const input = element("input", { value: text(value), placeholder: text(schema.default) || "not set" });
  return { input, read: () => orDefault(input, { string: String, array: readList }[kind.type] ?? readNumber) };
}
