// The buttons that steer.

import { call, daemon, order } from "./daemon.js";
import { notify } from "./notice.js";
import { $, all, element, write } from "./page.js";
import { ask } from "./panels.js";

const NUDGES = { ArrowUp: [0, 1], ArrowDown: [0, -1], ArrowLeft: [-1, 0], ArrowRight: [1, 0] };
let stepArcsec = 1;

// After a crash, only the operator can say what the mount holds. Resolves to a body, or to null.
export async function heldOffset(yes) {
  if (daemon.status?.message.reason !== "unknown-offset") return {};
  const pair = await ask("What offset does the mount hold now?", yes, ["Axis 1, ″", "Axis 2, ″"]);
  return pair && { current_offset_arcsec: { axis1: pair[0], axis2: pair[1] } };
}

// A stop is sent whatever the page believes, and says that it is on its way. A failure is told until the mount is stopped.
function offerStop(id, name, waiting, modes) {
  let unanswered = 0;
  const show = (change) => {
    unanswered += change;
    $(id).ariaBusy = unanswered > 0;
    write($(id).firstChild, unanswered ? waiting : name);
  };
  $(id).onclick = async () => {
    notify("");
    show(1);
    await call(`${name} is NOT confirmed`, "POST", `/guidance/${id}`, null, (status) => modes.includes(status?.message.mode));
    show(-1);
  };
}
offerStop("hold", "Hold", "Holding…", ["hold", "watch"]);
offerStop("disarm", "Disarm", "Disarming…", ["watch"]);

$("arm").onclick = async () => {
  const body = await heldOffset("Arm");
  if (body) order($("arm"), "/guidance/arm", body);
};
$("trim").onclick = () => order($("trim"), "/guidance/resume", { keep_as_trim: true });
$("record").onclick = () => order($("record"), daemon.status?.recording.demanded ? "/recording/stop" : "/recording/start");
$("autonomy").onclick = async () => {
  const autonomous = !daemon.status.autonomous;
  const warning = "While armed, the daemon will move the mount by itself: to search, to start each pass from the pointing model, and to trim the aim.";
  if (!autonomous || (await ask(warning, "Turn autonomy on"))) order($("autonomy"), "/config", { guidance: { autonomous } }, "PATCH");
};
for (const button of all("[data-post]")) button.onclick = () => order(button, button.dataset.post);
for (const button of all("[data-key]")) {
  const [axis1, axis2] = NUDGES[button.dataset.key];
  button.onclick = () => order(button, "/guidance/nudge", { axis1: axis1 * stepArcsec, axis2: axis2 * stepArcsec });
}
for (const button of all("[data-step]")) {
  button.onclick = () => {
    stepArcsec = Number(button.dataset.step);
    for (const each of all("[data-step]")) each.ariaPressed = each === button;
  };
}

$("satellite").onfocus = async () => {
  const known = await call("The list of satellites", "GET", "/predictions");
  if (known) $("satellites").replaceChildren(...known.targets.slice(0, 2000).map((value) => element("option", { value })));
};
$("pass").onsubmit = async (event) => {
  event.preventDefault();
  const name = $("satellite").value.trim().toWellFormed();
  if (!name) return notify("Begin pass: type the satellite's name first");
  $("satellite").blur();
  if (await order($("begin"), "/pass", { target_id: name })) $("satellite").value = "";
};

export function enableControls(status) {
  const mode = status?.message.mode, recording = status?.recording, camera = status?.camera;
  for (const button of all("[data-online]")) button.disabled = !status;
  for (const button of all("[data-filming]")) button.disabled = !status || status.message.state === "no-frames";
  for (const button of all("[data-armed]")) button.disabled = !["guide", "hold"].includes(mode);
  $("arm").disabled = !["watch", "hold"].includes(mode);
  $("auto").disabled = !(camera?.target_picked || camera?.objects_rejected);
  $("record").disabled ||= recording.when === "always";
  $("record").ariaPressed = Boolean(recording?.demanded);
  $("autonomy").ariaChecked = Boolean(status?.autonomous);
  write("autonomy", status ? `Autonomy ${status.autonomous ? "on" : "off"}` : "Autonomy");
  write("record", (recording?.writing ? "● " : "") + (recording?.when === "always" ? "Records always" : recording?.demanded ? "Stop recording" : "Record"));
  write("arm", mode === "hold" ? "Resume" : "Arm");
  write("trim", mode === "hold" ? "Keep as aim and resume" : "Keep as aim");
}
