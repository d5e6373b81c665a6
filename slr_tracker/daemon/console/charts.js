// Strip charts of the last minute. A time without data is a gap, and a chart without any gives its room to the others.

import { $, colour, element } from "./page.js";

const SPAN_S = 60, REDRAW_S = 0.25;
const CHARTS = [
  ["Pointing error ″", { error: "good" }],
  ["Photons/s; noise dashed", { counted: "good", noise: "wary" }],
  ["Offset ″; axis 2 dashed", { axis1: "aim", axis2: "wary" }],
  ["SNR", { snr: "good" }],
  ["Time bias, ms", { bias: "aim" }],
  ["Latency, ms", { latency: "aim" }],
];
let samples = [], drawnS = 0;

const plots = CHARTS.map(([title, lines]) => {
  const holder = element("div"), names = Object.keys(lines);
  $("charts").append(element("figure", { className: "card" }, element("figcaption", {}, title), holder));
  const axis = { stroke: () => colour("dim"), font: "11px system-ui", ticks: { show: false }, grid: { stroke: () => colour("line"), width: 1 }, gap: 3 };
  const plot = new uPlot({
    width: 100, height: 80, legend: { show: false }, cursor: { show: false }, padding: [8, 12, 0, 0],
    scales: {
      x: { time: false, range: [-SPAN_S, 0] },
      y: { range: (_, low, high) => (low == null ? [0, 1] : uPlot.rangeNum(Math.min(low, 0), Math.max(high, 0), 0.1, true)) },
    },
    axes: [{ ...axis, size: 20, splits: [-60, -30, 0], values: ["60 s", "30 s", "now"] }, { ...axis, size: 36, space: 22 }],
    series: [{}, ...names.map((name, n) => ({ stroke: () => colour(lines[name]), width: 1.3, dash: n ? [5, 3] : [], points: { show: false } }))],
  }, [[], ...names.map(() => [])], holder);
  new ResizeObserver(() => plot.setSize({ width: holder.clientWidth, height: holder.clientHeight })).observe(holder);
  return { plot, names, card: holder.parentElement };
});

export function addSample(values) {
  const nowS = performance.now() / 1000;
  samples.push({ ...values, timeS: nowS });
  if (nowS - drawnS < REDRAW_S) return;
  drawnS = nowS;
  samples = samples.filter((sample) => sample.timeS > nowS - SPAN_S);
  const times = samples.map((sample) => sample.timeS - nowS);
  for (const { plot, names, card } of plots) {
    const lines = names.map((name) => samples.map((sample) => sample[name] ?? null));
    card.hidden = lines[0].every((value) => value === null);
    if (!card.hidden) plot.setData([times, ...lines]);
  }
}
