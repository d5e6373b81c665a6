// The orbit files: add, list and delete them.

import { call, daemon, order, request } from "./daemon.js";
import { $, element, moment, startTable, write } from "./page.js";
import { ask, openPanel } from "./panels.js";
import { inPageWords } from "./wording.js";

const minute = (time) => moment(time).slice(0, 16);
const span = ({ start, end }) => (start === end ? minute(start) : `${minute(start)} to ${minute(end)}`);
let listed = null, markedFile;

export const describeOrbit = (orbit) => `${orbit.file.split(/[/\\]/).pop()} · ${orbit.start === orbit.end ? "epoch" : "from"} ${minute(orbit.start)}`;

async function remove(one, button) {
  const warning = one.file === markedFile ? " The present pass is using it." : "";
  if (await ask(`Delete ${one.name}?${warning}`, "Delete")) show(await order(button, `/predictions/${encodeURIComponent(one.name)}`, null, "DELETE"));
}

function show(answer) {
  listed = answer ?? listed;
  markedFile = daemon.status?.prediction?.file;
  const addRow = startTable("orbit-list", ["File", "Satellites", "Epochs or span, UTC", ""]);
  for (const one of listed.files) {
    const more = one.target_count - one.targets.length, button = element("button", { onclick: () => remove(one, button) }, "Delete");
    const name = element("span", { title: one.file }, one.name, one.file === markedFile ? element("strong", {}, " · in use") : "");
    const faults = element("p", { className: "error" }, [one.refused ?? [], one.unusable?.slice(0, 3) ?? []].flat().join("\n"));
    addRow([name, [one.targets.join(", ") + (more ? ` and ${more} more` : ""), faults], span(one), one.uploaded ? button : "in the station's folder"]);
  }
}

const list = () => call("Orbits", "GET", "/predictions");

export function markOrbitInUse() {
  if ($("orbits").open && markedFile !== daemon.status?.prediction?.file) show();
}

$("add-orbits").onclick = () => $("orbit-files").click();
$("orbit-files").onchange = async () => {
  const files = [...$("orbit-files").files], refused = [];
  $("orbit-files").value = "";
  $("add-orbits").ariaBusy = true;
  for (const file of files) {
    await request("POST", `/api/v1/predictions?${new URLSearchParams({ name: file.name })}`, file).catch(({ message }) => {
      refused.push(`Not added: ${message.includes(file.name) ? "" : `${file.name}: `}${inPageWords(message)}`);
    });
  }
  $("add-orbits").ariaBusy = null;
  write("orbits-error", refused.join("\n"));
  show(await list());
};
$("open-orbits").onclick = async () => {
  const answer = await list();
  if (!answer) return;
  write("orbits-error", "");
  show(answer);
  openPanel("orbits");
};
