// The pointing model: its terms, and what it leaves of each pass, over the sky.

import { call } from "./daemon.js";
import { $, figure, moment, signed, startTable, write } from "./page.js";
import { openPanel } from "./panels.js";

const MEANINGS = {
  IA: "Azimuth's zero", IE: "Elevation's zero", CA: "Collimation", NPAE: "Axes not square", AN: "Tilt, north–south", AW: "Tilt, east–west",
  IH: "Hour angle's zero", ID: "Declination's zero", CH: "Collimation", NP: "Axes not square", ME: "Polar axis, up–down", MA: "Polar axis, left–right",
  TF: "Tube's sag",
};
const HORIZON = 100, LONGEST = 22, RAD = Math.PI / 180;

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// The zenith is in the middle, north at the top and east at the right. `poleDeg` is null for an alt-azimuth mount.
function onChart(aDeg, bDeg, poleDeg) {
  let [east, north, up] = [Math.sin(aDeg * RAD) * Math.cos(bDeg * RAD), Math.cos(aDeg * RAD) * Math.cos(bDeg * RAD), Math.sin(bDeg * RAD)];
  if (poleDeg !== null) {
    const [sine, cosine] = [Math.sin(poleDeg * RAD), Math.cos(poleDeg * RAD)];
    [north, up] = [up * cosine - north * sine, up * sine + north * cosine];
  }
  const flat = Math.hypot(east, north) || 1e-9, radius = (HORIZON * Math.atan2(flat, up)) / (90 * RAD);
  return [(radius * east) / flat, (-radius * north) / flat];
}

function arrow({ time, a_deg: a, b_deg: b, residual_arcsec: { axis1, axis2 } }, poleDeg, perArcsec) {
  const size = Math.hypot(axis1, axis2), step = 0.01 / (size || 1), [x, y] = onChart(a, b, poleDeg);
  const [nearX, nearY] = onChart(a + (step * axis1) / Math.cos(b * RAD), b + step * axis2, poleDeg);
  const stretch = (size * perArcsec) / (Math.hypot(nearX - x, nearY - y) || 1);
  const tip = { x2: x + (nearX - x) * stretch, y2: y + (nearY - y) * stretch };
  const words = `${moment(time)}: ${signed(axis1, 1, "″")}, ${signed(axis2, 1, "″")}`;
  return shape("g", {}, shape("title", {}, words), shape("circle", { cx: x, cy: y, r: 1.3 }), shape("line", { x1: x, y1: y, ...tip }));
}

function showResiduals(residuals, poleDeg) {
  const sizes = residuals.map(({ residual_arcsec: { axis1, axis2 } }) => Math.hypot(axis1, axis2));
  const largest = Math.max(...sizes, 1), rms = Math.hypot(...sizes) / Math.sqrt(sizes.length);
  $("residuals").replaceChildren(
    ...[0, 30, 60].map((elevation) => shape("circle", { r: HORIZON * (1 - elevation / 90) })),
    ...[30, 60].map((elevation) => shape("text", { y: HORIZON * (1 - elevation / 90) }, `${elevation}°`)),
    ...[..."NESW"].map((name, n) => shape("text", { x: 106 * Math.sin(90 * n * RAD), y: -106 * Math.cos(90 * n * RAD) }, name)),
    shape("path", { d: `M-108 108h${LONGEST}`, style: "stroke: var(--text)" }),
    shape("text", { x: LONGEST / 2 - 108, y: 102 }, figure(largest, 1, "″")),
    ...residuals.map((each) => arrow(each, poleDeg, LONGEST / largest)),
  );
  write("residuals-key", sizes.length ? `What the model leaves of each pass: ${figure(rms, 1, "″")} RMS` : "No residuals yet");
}

$("open-pointing").onclick = async () => {
  const [model, settings] = await Promise.all(["/pointing", "/config"].map((path) => call("Pointing", "GET", path)));
  if (!model || !settings) return;
  const passes = `${model.passes_since_change} ${model.passes_since_change === 1 ? "pass" : "passes"}`;
  const use = settings.guidance.autonomous ? "Each pass starts from it." : "It is used once autonomy is on.";
  write("pointing-basis", model.passes ? `Learnt from ${passes}. ${use}` : "Nothing is learnt yet. A pass with an orbit teaches it when that pass ends.");
  const addRow = startTable("terms", ["Term", "Meaning", "Value", "Uncertainty"]);
  for (const { name, arcsec, sigma_arcsec: sigma } of model.terms) addRow([name, MEANINGS[name], signed(model.passes ? arcsec : null, 1, "″"), figure(model.passes ? sigma : null, 1, "″")]);
  showResiduals(model.residuals, model.axes === "radec" ? settings.site.latitude_deg : null);
  openPanel("pointing");
};
