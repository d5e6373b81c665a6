// A click in the picture does something only after its tool has been chosen, and only once.

import { daemon, order } from "./daemon.js";
import { notify } from "./notice.js";
import { $, all } from "./page.js";
import { pixelAt } from "./picture.js";

// A tool that has been forgotten must not lie in wait for a stray click.
const WAITS_MS = 15000;
let tool = null, timer;

function hold(chosen) {
  tool = chosen;
  for (const button of all("[data-tool]")) button.ariaPressed = button === chosen;
  clearTimeout(timer);
  if (chosen) timer = setTimeout(dropTool, WAITS_MS);
}

function chooseTool(chosen) {
  hold(chosen);
  if (!chosen) return notify("");
  $("show-map").ariaPressed = false;
  const leaves = chosen.dataset.tool === "/target/pick" && daemon.status?.message.target;
  notify(`${chosen.dataset.hint}${leaves ? ", leaving the present lock" : ""}. Esc cancels.`, () => !tool);
}

// Returns whether there was one.
export function dropTool() {
  if (!tool) return false;
  chooseTool(null);
  return true;
}

for (const button of all("[data-tool]")) button.onclick = () => chooseTool(button === tool ? null : button);
$("picture").onclick = async (event) => {
  const pixel = pixelAt(event), used = tool;
  if (!used) return notify("First press Choose target, Reject or Set aim point, and then click in the picture.");
  // After a miss the tool stays, or the Esc that was meant to leave it would disarm.
  if (!pixel) return;
  dropTool();
  if (!(await order(used, used.dataset.tool, pixel)) && !tool) hold(used);
};
