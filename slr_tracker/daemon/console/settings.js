// A form for every setting that can be changed while running, made from the API's own schema.

import { $, call, element, toast } from "./page.js";

let fields = [];

function field(kind, value) {
  const choices = kind.type === "boolean" ? [true, false] : kind.enum;
  const text = (each) => (each == null ? "" : typeof each === "string" ? each : JSON.stringify(each));
  const input = choices ? element("select", {}, ...choices.map((each) => element("option", {}, text(each)))) : element("input");
  input.value = text(value);
  const isText = (kind.anyOf?.[0] ?? kind).type === "string";
  // An empty field restores the default.
  const read = () => (input.value.trim() === "" ? null : isText ? input.value.trim() : JSON.parse(input.value));
  return { input, read, before: input.value };
}

export async function openSettings(schemas) {
  const values = await call("GET", "/config");
  if (!values) return;
  fields = [];
  $("keys").replaceChildren();
  for (const [section, { $ref }] of Object.entries(schemas.Settings.properties)) {
    const keys = Object.entries(schemas[$ref.split("/").pop()].properties).filter(([, kind]) => !kind.fixed);
    if (keys.length) $("keys").append(element("h3", {}, section));
    for (const [key, kind] of keys) {
      const made = { section, key, ...field(kind, values[section][key]) };
      made.input.name = `${section}.${key}`;
      fields.push(made);
      $("keys").append(element("label", {}, key, made.input, element("small", {}, kind.description.replaceAll("`", ""))));
    }
  }
  $("settings").showModal();
}

$("operator").value = localStorage.operator ?? "";
$("operator").oninput = () => (localStorage.operator = $("operator").value.toWellFormed());
$("settings").querySelector("form").onsubmit = async (event) => {
  event.preventDefault();
  const changes = {};
  for (const { section, key, input, read, before } of fields) {
    try {
      if (input.value !== before) (changes[section] ??= {})[key] = read();
    } catch {
      return toast(`${input.name}: write a number as 0.5, and a pair as [320, 240]`);
    }
  }
  if (await call("PATCH", "/config", changes)) $("settings").close();
};
