// The calibration's panel: its progress, and then a result that stays.

import { heldOffset } from "./controls.js";
import { order } from "./daemon.js";
import { $, element, figure, write } from "./page.js";
import { openPanel } from "./panels.js";
import { inPageWords } from "./wording.js";

const start = $("calibration-start").querySelector("button");
let shown, wasRunning = false;

function measured(result) {
  return {
    Scale: `${figure(result.scale_arcsec_px, 4, "″")} a pixel, to ${figure(result.error_percent, 2, "%")}`,
    Angle: figure(result.angle_deg, 2, "°"),
    Mirrored: result.mirrored ? "yes" : "no",
    Delay: figure(result.delay_s, 3, " s"),
    Lag: figure(result.lag_s, 3, " s"),
    Backlash: `${figure(result.play_arcsec.axis1, 1, "″")} and ${figure(result.play_arcsec.axis2, 1, "″")}`,
    "Residuals, RMS": `${result.residual_rms_px.map((each) => figure(each, 2)).join(" and ")} px`,
    "The largest": `${figure(result.residual_largest_px, 2, " px")} in ${result.frames} frames`,
  };
}

function inWords(now) {
  if (now?.state === "running") return `Step ${now.steps}, ${now.stage}: ${figure(now.elapsed_s, 0)} of about ${figure(now.expected_s, 0)} s. Hold stops it.`;
  return now?.state === "failed" ? `Failed: ${inPageWords(now.cause)}` : now ? "Calibrated." : "It needs a bright, still star or satellite.";
}

export function showCalibration(now) {
  if (shown === (shown = JSON.stringify(now))) return;
  const isRunning = now?.state === "running";
  // Whoever began it, its start and its end are shown, though not over another panel.
  if (isRunning !== wasRunning && !document.querySelector("dialog[open], input:focus")) openPanel("calibration");
  wasRunning = $("calibration-start").hidden = isRunning;
  write("calibration-state", inWords(now));
  Object.assign($("calibration-progress"), { hidden: !isRunning, value: isRunning ? now.elapsed_s / now.expected_s : 0 });
  const rows = Object.entries(now?.state === "done" ? measured(now) : {});
  $("calibration-result").replaceChildren(...rows.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}

$("calibrate").onclick = () => openPanel("calibration");
start.onclick = async () => {
  const body = await heldOffset("Start calibrating");
  if (body) order(start, "/calibration", body);
};
