// What keys and clicks mean, wherever the focus is.

import { $, all } from "./page.js";
import { dropTool } from "./tools.js";

const isTyping = (target) => target.matches("input:not([type=range])");

// Returns whether there was anything to leave.
function leave(target) {
  const panel = $("question").open ? $("question") : all("dialog[open]").at(-1);
  if (isTyping(target) && panel !== $("question")) target.blur();
  else if (dropTool()) return true;
  else if (panel) panel.close();
  else return false;
  return true;
}

addEventListener("keydown", (event) => {
  const { key, target, repeat } = event, arrow = all("[data-key]").find((button) => button.dataset.key === key);
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  // A key that is held down acts once: it neither walks the mount away, nor disarms after closing a panel.
  if (key === "Escape") {
    if (!repeat && !leave(target)) $("disarm").click();
  } else if (key?.toLowerCase() === "h" && (!isTyping(target) || target.type === "date")) {
    event.preventDefault();
    if (!repeat) $("hold").click();
  } else if (arrow && !target.matches("input") && !document.querySelector("dialog[open]:not(#calibration)")) {
    event.preventDefault();
    if (!repeat) arrow.click();
  }
});

// What a hand has touched does not keep the keys: the arrows nudge again, and Space does not press it once more.
addEventListener("pointerup", () => setTimeout(() => document.activeElement.matches("main [type=range], :is(header, main) button") && document.activeElement.blur()));

// The second half of a double click would undo the first, or land on what the first has brought up.
addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("button:not([data-repeats]), canvas")) return;
  event.preventDefault();
  event.stopPropagation();
}, true);
