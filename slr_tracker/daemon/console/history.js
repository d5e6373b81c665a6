// Past passes, recordings and events.

import { $, call, element, figure } from "./page.js";

const PAGE = 12;
const moment = (time) => `${time.slice(0, 10)} ${time.slice(11, 19)}`;
const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell ?? "–")));
const link = (text, path) => element("a", { href: `api/v1${path}`, target: "_blank" }, text);

async function addPasses(before) {
  const passes = (await call("GET", `/passes?limit=${PAGE}${before ? `&before=${before}` : ""}`))?.passes ?? [];
  $("passes").append(...passes.map((one) => row("td", [
    moment(one.start), one.target_id, figure(one.duration_s / 60, 1), figure(one.time_to_lock_s, 1, " s"),
    figure(100 * one.locked_share, 0, "%"), figure(one.error_rms_arcsec, 2, "″"),
    link("Report", `/passes/${one.id}/report`), link("CSV", `/detections.csv?pass=${one.id}`),
  ])));
  $("older").hidden = passes.length < PAGE;
  $("older").onclick = () => addPasses(passes.at(-1).id);
}

function showRecordings(answer) {
  if (!answer) return;
  $("recordings").title = answer.folder;
  $("recordings").replaceChildren(row("th", ["Folder", "Target", "Cause", "Frames", "MB", ""]), ...answer.recordings.slice(0, 200).map((one) => {
    const onclick = () => call("PUT", `/recordings/${encodeURIComponent(one.name)}`, { keep: !one.keep }).then(showRecordings);
    const keep = element("button", { ariaPressed: one.keep, onclick }, one.keep ? "Kept" : "Keep");
    return row("td", [one.name, one.target_id, one.cause, one.frames, figure(one.bytes / 1e6, 0), keep]);
  }));
}

export async function openHistory() {
  $("passes").replaceChildren(row("th", ["Start, UTC", "Target", "Minutes", "To lock", "Locked", "Error", "", ""]));
  $("evening").value = new Date(Date.now() - 12 * 3600e3).toLocaleDateString("sv");
  $("evening").onchange();
  const [recordings, events] = await Promise.all([call("GET", "/recordings"), call("GET", "/events?limit=40"), addPasses()]);
  showRecordings(recordings);
  $("events").replaceChildren(row("th", ["UTC", "What", "Who"]), ...(events?.events ?? []).map((one) => row("td", [moment(one.time), one.text, one.who])));
  $("history").showModal();
}

$("evening").onchange = () => ($("night-report").href = `api/v1/nights/${$("evening").value}/report`);
