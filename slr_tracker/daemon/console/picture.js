// The camera's picture with what the tracker makes of it, and the stacked target.

import { $, colour } from "./page.js";

const canvas = $("picture"), pen = canvas.getContext("2d"), stackPen = $("stack").getContext("2d");
let shown = null, live = false;

const decode = (base64) => base64 && createImageBitmap(new Blob([Uint8Array.from(atob(base64), (c) => c.charCodeAt(0))]));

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
  const density = devicePixelRatio;
  const [wide, tall] = [Math.round(canvas.clientWidth * density), Math.round(canvas.clientHeight * density)];
  if (canvas.width !== wide || canvas.height !== tall) Object.assign(canvas, { width: wide, height: tall });
  for (const each of [pen, stackPen]) each.reset();
  if (!shown) return;
  const { zoom, flip, left, top } = layout();
  pen.scale(density, density);
  pen.save();
  pen.transform(zoom, 0, 0, flip * zoom, left, top);
  pen.globalAlpha = live ? 1 : 0.25;
  paint(pen, shown.sky, -0.5, -0.5, ...shown.size_px);
  pen.restore();
  if (!live) return;
  drawMarks(({ x, y }) => [left + zoom * x, top + flip * zoom * y], zoom, flip);
  if (shown.stack) {
    const side = stackPen.canvas.width;
    stackPen.imageSmoothingEnabled = false;
    stackPen.transform(1, 0, 0, flip, 0, flip < 0 ? side : 0);
    paint(stackPen, shown.stack, 0, 0, side, side);
  }
}

function paint(on, image, ...box) {
  const whole = [0, 0, on.canvas.width, on.canvas.height];
  on.drawImage(image, ...box);
  on.resetTransform();
  Object.assign(on, { globalAlpha: 1, globalCompositeOperation: "destination-over" });
  on.fillRect(...whole);
  Object.assign(on, { globalCompositeOperation: "multiply", fillStyle: colour("tint") });
  on.fillRect(...whole);
}

function stroke(name, width, trace, dashes = []) {
  Object.assign(pen, { strokeStyle: colour(name), lineWidth: width });
  pen.fillStyle = pen.strokeStyle;
  pen.setLineDash(dashes);
  pen.beginPath();
  trace();
  pen.stroke();
}

function line(x, y, dx, dy, from, to) {
  pen.moveTo(x + dx * from, y + dy * from);
  pen.lineTo(x + dx * to, y + dy * to);
}

function drawMarks(onScreen, zoom, flip) {
  const ring = Math.max(7 * zoom, 11);
  Object.assign(pen, { font: "12px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  for (const found of shown.detections.filter((each) => each.motion !== "target")) {
    const [x, y] = onScreen(found), half = Math.max(5 * zoom, 7);
    if (found.motion === "star") stroke("dim", 0.7, () => pen.arc(x, y, half, 0, 7), [2, 4]);
    else stroke("wary", 1.2, () => pen.rect(x - half, y - half, 2 * half, 2 * half));
  }
  if (shown.beam_px) {
    const [x, y] = onScreen(shown.beam_px);
    stroke("wary", 1.5, () => [[0, -7], [7, 5], [-7, 5], [0, -7]].forEach(([dx, dy]) => pen.lineTo(x + dx, y + dy)));
    pen.fillText("beam", x, y + 16);
  }
  if (shown.aim_px) {
    const [x, y] = onScreen(shown.aim_px);
    stroke("aim", 1.5, () => [[1, 0], [-1, 0], [0, 1], [0, -1]].forEach((way) => line(x, y, ...way, ring + 4, ring + 22)));
  }
  if (shown.target) {
    const [x, y] = onScreen(shown.target), locked = shown.state === "locked";
    const radius = Math.max(ring, 2 * shown.target.sigma_px * zoom);
    stroke(locked ? "good" : "wary", 2, () => pen.arc(x, y, radius, 0, 7), locked ? [] : [6, 5]);
  }
  const [x, y] = [76, canvas.clientHeight - 72];
  for (const [name, { x: dx, y: down }] of Object.entries(shown.directions)) {
    const dy = flip * down, length = name === "track" ? 46 : 26, [tipX, tipY] = [x + dx * length, y + dy * length];
    stroke(name === "track" ? "good" : "dim", 1.5, () => {
      line(x, y, dx, dy, 0, length);
      for (const side of [0.5, -0.5]) line(tipX, tipY, -dx + side * dy, -dy - side * dx, 0, 6);
    });
    pen.fillText(name.replace("axis", ""), tipX + dx * (name === "track" ? 17 : 9), tipY + dy * 10);
  }
}

new ResizeObserver(draw).observe(canvas);
