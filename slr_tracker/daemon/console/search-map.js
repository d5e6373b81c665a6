// The map of the search: where the satellite is believed to be, and where the beam is and has been.

import { cross, freshPen, line, paint, stroke } from "./canvas.js";
import { $, colour, decode, figure } from "./page.js";

const TRAIL_MS = 20000;
const canvas = $("map");
let image = null, decoded = null, trail = [];

export async function decodeMap(map) {
  if (map?.png === decoded) return;
  const old = image;
  [decoded, image] = [map?.png, await decode(map?.png)];
  old?.close();
}

// From the mount's axes to along and across the track, around the map's middle.
function placeOf({ middle_arcsec: middle, along }, offset) {
  const [one, two] = [offset.axis1 - middle.axis1, offset.axis2 - middle.axis2];
  return { along: one * along.axis1 + two * along.axis2, cross: two * along.axis1 - one * along.axis2 };
}

function write(pen, text, x, y, textAlign) {
  Object.assign(pen, { textAlign, fillStyle: colour("text"), strokeStyle: "#000", lineWidth: 4 });
  pen.strokeText(text, x, y);
  pen.fillText(text, x, y);
}

export function showMap(map) {
  canvas.hidden = !map;
  const nowMs = performance.now();
  trail = map?.offset ? [...trail.filter((each) => nowMs - each.timeMs < TRAIL_MS), { ...map.offset, timeMs: nowMs }] : [];
  if (!map) return;
  const pen = freshPen(canvas), [width, height] = [canvas.clientWidth, canvas.clientHeight];
  if (!map.png || !image) return write(pen, "Nothing is being searched for", width / 2, height / 2, "center");
  const cell = Math.min(width / image.width, height / image.height), zoom = cell / map.cell_arcsec;
  const onScreen = ({ along, cross }) => [width / 2 + zoom * along, height / 2 - zoom * cross];
  const box = [(-cell * image.width) / 2, (-cell * image.height) / 2, cell * image.width, cell * image.height];
  pen.save();
  pen.transform(1, 0, 0, -1, width / 2, height / 2);
  pen.globalAlpha = 0.6;
  paint(pen, image, ...box);
  stroke(pen, "line", 1.5, () => pen.rect(...box));
  pen.restore();
  const path = trail.map((offset) => onScreen(placeOf(map, offset)));
  stroke(pen, "aim", 1, () => path.forEach((place) => pen.lineTo(...place)), [2, 3]);
  if (path.length) stroke(pen, "aim", 2, () => pen.arc(...path.at(-1), (zoom * map.divergence_arcsec) / 2, 0, 7));
  if (map.peak_arcsec) stroke(pen, map.isFound ? "good" : "wary", 2, () => cross(pen, ...onScreen(map.peak_arcsec), 5, 16));
  drawKey(pen, map, zoom, width, height);
}

function drawKey(pen, map, zoom, width, height) {
  const barArcsec = [500, 200, 100, 50, 20, 10, 5, 2].find((length) => length * zoom < 120) ?? 1;
  stroke(pen, "text", 2, () => line(pen, 10, height - 12, 1, 0, 0, barArcsec * zoom));
  write(pen, `${barArcsec}″`, 10, height - 24, "left");
  write(pen, map.has_track ? "along the track →" : "axis 1 →", width - 10, height - 14, "right");
  write(pen, `Bright: where the ${map.is_of_aim ? "echoes are" : "satellite is"} believed to be`, 10, 14, "left");
  write(pen, "Ring: the beam", 10, 30, "left");
  if (map.peak_arcsec) write(pen, `Cross: the likeliest place, ${figure(100 * map.peak_share, 0, "%")}`, 10, 46, "left");
}

$("show-map").onclick = () => ($("show-map").ariaPressed = $("show-map").ariaPressed !== "true");
