// What the operator can do.

import { $, all, call, element, toast } from "./page.js";
import { draw, pixelAt } from "./picture.js";
import { current, setSound } from "./status.js";

const NUDGES = { ArrowUp: [0, 1], ArrowDown: [0, -1], ArrowLeft: [-1, 0], ArrowRight: [1, 0] };
const post = (path, body) => call("POST", path, body);

function nudge(key) {
  const [axis1, axis2] = NUDGES[key].map((sign) => sign * $("step").value);
  post("/guidance/nudge", { axis1, axis2 });
}

// After a crash, only the operator can say what the mount holds.
function told() {
  if (current?.message.reason !== "unknown-offset") return {};
  const text = prompt("What offset does the mount hold? Give axis 1 and axis 2 in arcseconds, with a space between.", "0 0");
  const pair = text?.trim().split(/\s+/).map(Number);
  if (pair?.length === 2 && pair.every(Number.isFinite)) return { current_offset_arcsec: { axis1: pair[0], axis2: pair[1] } };
  if (text) toast("Give two numbers, such as 4.5 -2");
  return null;
}

for (const button of all("[data-post]")) button.onclick = () => post(button.dataset.post);
for (const button of all("[data-key]")) button.onclick = () => nudge(button.dataset.key);
$("hold").onclick = () => post("/guidance/hold");
$("trim").onclick = () => post("/guidance/resume", { keep_as_trim: true });
$("record").onclick = () => post(current?.recording.demanded ? "/recording/stop" : "/recording/start");
$("step").onchange = () => $("step").blur();
$("arm").onclick = () => {
  const body = told();
  if (body) post("/guidance/arm", body);
};
$("calibrate").onclick = () => {
  const body = confirm("Calibrating moves the mount for about 28 s. Go on?") && told();
  if (body) post("/calibration", body);
};

addEventListener("keydown", (event) => {
  // Escape also closes a dialog, and must not disarm by the way.
  if (document.querySelector("dialog[open]") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") post("/guidance/disarm");
  else if (event.target.matches("input, select")) return;
  else if (event.key.toLowerCase() === "h") post("/guidance/hold");
  else if (event.key in NUDGES) {
    event.preventDefault();
    // A key that sticks must not walk the mount away.
    if (!event.repeat) nudge(event.key);
  }
});

let tool = all("[data-tool]")[0];
function chooseTool(chosen) {
  tool = chosen;
  for (const button of all("[data-tool]")) button.ariaPressed = button === chosen;
}
for (const button of all("[data-tool]")) button.onclick = () => chooseTool(button);
$("picture").onclick = (event) => {
  const pixel = pixelAt(event);
  if (pixel) post(tool.dataset.tool, pixel);
  // So that a stray click cannot move the aim point again.
  chooseTool(all("[data-tool]")[0]);
};

$("satellite").onfocus = async () => {
  const known = await call("GET", "/predictions");
  if (known) $("satellites").replaceChildren(...known.targets.slice(0, 2000).map((value) => element("option", { value })));
};
$("pass").onsubmit = async (event) => {
  event.preventDefault();
  if (await post("/pass", { target_id: $("satellite").value.trim() })) {
    $("satellite").value = "";
    $("satellite").blur();
  }
};

function remembered(name, apply) {
  const set = (on) => {
    $(name).ariaPressed = localStorage[name] = on;
    apply(on);
  };
  $(name).onclick = () => set($(name).ariaPressed !== "true");
  set(localStorage[name] === "true");
}
remembered("sound", setSound);
remembered("night", (on) => {
  document.documentElement.classList.toggle("night", on);
  draw();
});

export async function offerWeather() {
  const weather = await call("GET", "/demo");
  $("demo").hidden = false;
  for (const slider of all("#demo input")) {
    const label = () => (slider.nextElementSibling.value = slider.name === "cloud" ? `${Math.round(100 * slider.value)}%` : slider.value);
    slider.value = weather[slider.name];
    slider.oninput = () => call("PUT", "/demo", { [slider.name]: Number(slider.value) }).then(label);
    slider.onchange = () => slider.blur();
    label();
  }
}
