// The camera's picture with what the tracker makes of it, and the stacked target.

import { cross, freshPen, line, paint, stroke } from "./canvas.js";
import { $, decode } from "./page.js";

const canvas = $("picture"), stackPen = $("stack").getContext("2d");
let shown = null, live = false;

export async function showPicture(picture) {
  const [sky, stack] = await Promise.all([decode(picture.jpeg), decode(picture.stack_png)]);
  shown?.sky.close();
  if (shown?.stack) shown.stack.close();
  shown = { ...picture, sky, stack };
  draw();
}

// An old picture stays, faded and without its marks.
export function setLive(now) {
  if (now === live) return;
  live = now;
  draw();
}

function layout() {
  const [width, height] = shown.size_px;
  const zoom = Math.min(canvas.clientWidth / width, canvas.clientHeight / height), flip = shown.bottom_up ? -1 : 1;
  // Whole coordinates are the middles of pixels.
  return { zoom, flip, left: canvas.clientWidth / 2 - (zoom * (width - 1)) / 2, top: canvas.clientHeight / 2 - (flip * zoom * (height - 1)) / 2 };
}

export function pixelAt(event) {
  if (!shown || !live) return null;
  const { zoom, flip, left, top } = layout();
  return { x: (event.offsetX - left) / zoom, y: (event.offsetY - top) / zoom / flip };
}

export function draw() {
  const pen = freshPen(canvas);
  stackPen.reset();
  if (!shown) return;
  const { zoom, flip, left, top } = layout();
  pen.save();
  pen.transform(zoom, 0, 0, flip * zoom, left, top);
  pen.globalAlpha = live ? 1 : 0.25;
  paint(pen, shown.sky, -0.5, -0.5, ...shown.size_px);
  pen.restore();
  if (!live) return;
  drawMarks(pen, ({ x, y }) => [left + zoom * x, top + flip * zoom * y], zoom);
  drawDirections(pen, flip);
  if (shown.stack) {
    const side = stackPen.canvas.width;
    stackPen.imageSmoothingEnabled = false;
    stackPen.transform(1, 0, 0, flip, 0, flip < 0 ? side : 0);
    paint(stackPen, shown.stack, 0, 0, side, side);
  }
}

function drawMarks(pen, onScreen, zoom) {
  const ring = Math.max(7 * zoom, 11), half = Math.max(5 * zoom, 7);
  for (const found of shown.detections.filter((each) => each.motion !== "target")) {
    const [x, y] = onScreen(found);
    if (found.motion === "star") stroke(pen, "dim", 0.7, () => pen.arc(x, y, half, 0, 7), [2, 4]);
    else stroke(pen, "wary", 1.2, () => pen.rect(x - half, y - half, 2 * half, 2 * half));
  }
  for (const [x, y] of shown.rejected_px.map(onScreen)) {
    stroke(pen, "bad", 2, () => [1, -1].forEach((slope) => line(pen, x, y, 1, slope, -ring, ring)));
    pen.fillText("rejected", x, y + ring + 10);
  }
  if (shown.beam_px) {
    const [x, y] = onScreen(shown.beam_px);
    stroke(pen, "wary", 1.5, () => [[0, -7], [7, 5], [-7, 5], [0, -7]].forEach(([dx, dy]) => pen.lineTo(x + dx, y + dy)));
    pen.fillText("beam", x, y + 16);
  }
  stroke(pen, "aim", 1.5, () => shown.aim_is_set && cross(pen, ...onScreen(shown.aim_px), ring + 4, ring + 22));
  if (!shown.aim_is_set) pen.fillText("no aim point", canvas.clientWidth / 2, 14);
  if (shown.target) {
    const [x, y] = onScreen(shown.target), locked = shown.state === "locked";
    const radius = Math.max(ring, 2 * shown.target.sigma_px * zoom);
    stroke(pen, locked ? "good" : "wary", 2, () => pen.arc(x, y, radius, 0, 7), locked ? [] : [6, 5]);
  }
}

function drawDirections(pen, flip) {
  const [x, y] = [80, canvas.clientHeight - 66];
  for (const [name, { x: dx, y: down }] of Object.entries(shown.directions)) {
    const dy = flip * down, length = name === "track" ? 46 : 26, [tipX, tipY] = [x + dx * length, y + dy * length];
    stroke(pen, name === "track" ? "good" : "dim", 1.5, () => {
      line(pen, x, y, dx, dy, 0, length);
      for (const side of [0.5, -0.5]) line(pen, tipX, tipY, -dx + side * dy, -dy - side * dx, 0, 6);
    });
    pen.fillText(name.replace("axis", ""), tipX + dx * (name === "track" ? 17 : 9), tipY + dy * 10);
  }
}

new ResizeObserver(draw).observe(canvas);
