// Drawing that the picture and the map share.

import { colour } from "./page.js";

// Blank, as sharp as the screen, and measured in CSS pixels.
export function freshPen(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const pen = canvas.getContext("2d");
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  return Object.assign(pen, { font: "12px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
}

// A grey image, in the page's own light.
export function paint(pen, image, ...box) {
  const whole = [0, 0, pen.canvas.width, pen.canvas.height];
  pen.drawImage(image, ...box);
  pen.save();
  pen.resetTransform();
  Object.assign(pen, { globalAlpha: 1, globalCompositeOperation: "destination-over" });
  pen.fillRect(...whole);
  Object.assign(pen, { globalCompositeOperation: "multiply", fillStyle: colour("tint") });
  pen.fillRect(...whole);
  pen.restore();
}

export function stroke(pen, name, width, trace, dashes = []) {
  Object.assign(pen, { strokeStyle: colour(name), lineWidth: width });
  pen.fillStyle = pen.strokeStyle;
  pen.setLineDash(dashes);
  pen.beginPath();
  trace();
  pen.stroke();
}

export function line(pen, x, y, dx, dy, from, to) {
  pen.moveTo(x + dx * from, y + dy * from);
  pen.lineTo(x + dx * to, y + dy * to);
}

export function cross(pen, x, y, from, to) {
  for (const way of [[1, 0], [-1, 0], [0, 1], [0, -1]]) line(pen, x, y, ...way, from, to);
}
