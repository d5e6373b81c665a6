// A form for every setting that can be changed while running, made from the API's own schema.

import { call, request } from "./daemon.js";
import { editorFor } from "./fields.js";
import { notify } from "./notice.js";
import { $, element, write } from "./page.js";
import { openPanel } from "./panels.js";
import { capital, inPageWords, labelOf, sections } from "./wording.js";

let fields = [];

function addField(section, key, schema, value) {
  const { input, read } = editorFor(schema, value), path = `${section}.${key}`, error = element("p", { className: "error", role: "alert" });
  const field = { section, key, path, input, read, error, before: JSON.stringify(read()) };
  const meaning = schema.description.replaceAll("`", "").replace(/ See \[.*/, "").replace(/, as in \[guidance.*/, ".");
  Object.assign(input, { id: path, name: path, oninput: () => mark(field, "") });
  fields.push(field);
  $("keys").append(element("div", { className: "setting" }, element("label", { htmlFor: path, title: path }, labelOf(key)), input, element("small", {}, meaning), error));
}

function mark(field, cause) {
  write(field.error, capital(cause));
  field.input.ariaInvalid = Boolean(cause);
}

// The daemon's refusal is a list of "key: cause". Returns what belongs to no field.
function markRefusal(refusal) {
  return refusal.split(/; (?=[a-z]+\.[^;]*: )/).filter((part) => {
    const field = fields.find(({ path }) => part.startsWith(`${path}:`) || part.startsWith(`${path}.`));
    if (field) mark(field, part.slice(field.path.length + 1).trim().replace(/\.(max_\w+)/, (_, key) => `, ${labelOf(key)}`));
    return !field;
  }).join("; ");
}

function readChanges() {
  const changes = {};
  for (const field of fields) {
    mark(field, "");
    try {
      const value = field.read();
      if (JSON.stringify(value) !== field.before) (changes[field.section] ??= {})[field.key] = value;
    } catch (error) {
      mark(field, error.message);
    }
  }
  return changes;
}

$("settings").querySelector("form").onsubmit = async (event) => {
  event.preventDefault();
  const changes = readChanges(), firstWrong = () => fields.find((field) => field.error.textContent)?.input;
  let cause = "";
  if (!firstWrong()) await request("PATCH", "/api/v1/config", changes).catch((error) => (cause = markRefusal(error.message)));
  if (cause || firstWrong()) {
    write("settings-error", `Nothing was saved${cause ? `: ${inPageWords(cause)}` : "."}`);
    firstWrong()?.focus();
    return firstWrong()?.scrollIntoView({ block: "center" });
  }
  $("settings").close();
  notify(Object.keys(changes).length ? "The settings are saved." : "");
};

$("open-settings").onclick = async () => {
  const values = !$("settings").open && (await call("Settings", "GET", "/config"));
  if (!values) return;
  fields = [];
  $("keys").replaceChildren();
  for (const [section, schemas] of Object.entries(sections)) {
    const keys = Object.entries(schemas).filter(([, schema]) => !schema.fixed);
    if (keys.length) $("keys").append(element("h3", {}, capital(section)));
    for (const [key, schema] of keys) addField(section, key, schema, values[section][key]);
  }
  write("settings-error", "");
  openPanel("settings");
};

$("operator").value = localStorage.operator ?? "";
$("operator").oninput = () => (localStorage.operator = $("operator").value.toWellFormed());
