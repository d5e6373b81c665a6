// Past passes, recordings and events, a page at a time.

import { call, order } from "./daemon.js";
import { $, element, figure, moment, startTable } from "./page.js";
import { openPanel } from "./panels.js";

const FIGURES = ["duration_s", "time_to_lock_s", "locked_share", "steered_share", "error_rms_arcsec", "error_median_arcsec", "time_to_echo_s", "echoes", "pointing"];
const PASSES = 10, RECORDINGS = 10, EVENTS = 40;
const link = (text, path) => element("a", { href: `api/v1${path}`, target: "_blank" }, text);
const get = (path) => call("History", "GET", path);

// `next` shows the page after `last`, and resolves to that page's last item if there may be more.
async function page(id, next, last) {
  $(id).disabled = true;
  const more = await next(last);
  if (more !== undefined) Object.assign($(id), { disabled: false, hidden: !more, onclick: () => page(id, next, more) });
}

function showPasses() {
  let addRow;
  return page("older-passes", async (last) => {
    const answer = await get(`/passes?limit=${PASSES}${last ? `&before=${last.id}` : ""}`);
    if (!answer) return last ?? null;
    if (!last) {
      const meanings = FIGURES.map((name) => answer.figures[name]);
      addRow = startTable("passes", ["Start, UTC", "Target", ...meanings.map((each) => each.label), ""], ["", "", ...meanings.map((each) => each.definition)]);
      $("evening").value = answer.passes[0]?.night ?? "";
      $("evening").onchange();
    }
    for (const one of answer.passes) {
      const links = [link("Report", `/passes/${one.id}/report`), link("CSV", `/detections.csv?pass=${one.id}`)];
      addRow([moment(one.start), one.target_id, ...FIGURES.map((name) => one.text[name]), links]);
    }
    return answer.passes[PASSES - 1] ?? null;
  });
}

function recordingRow(one) {
  const path = `/recordings/${encodeURIComponent(one.name)}`, keep = element("button");
  const show = () => Object.assign(keep, { ariaPressed: one.keep, textContent: one.keep ? "Kept" : "Keep" });
  keep.onclick = async () => {
    if (await order(keep, path, { keep: !one.keep }, "PUT")) one.keep = !one.keep;
    show();
  };
  return [one.name, one.target_id, one.cause, one.frames, figure(one.bytes / 1e6, 0), [show(), one.writing ? " being written" : link("Download", path)]];
}

async function showRecordings() {
  const answer = await get("/recordings");
  if (!answer) return;
  const addRow = startTable("recordings", ["Folder", "Target", "Cause", "Frames", "MB", ""], [answer.folder]);
  await page("older-recordings", (from = 0) => {
    answer.recordings.slice(from, from + RECORDINGS).map(recordingRow).forEach(addRow);
    return from + RECORDINGS < answer.recordings.length && from + RECORDINGS;
  });
}

let searches = 0;
function showEvents() {
  const search = ++searches, kinds = $("event-kind").value.split(" ").filter(Boolean).map((kind) => ["kind", kind]);
  const query = new URLSearchParams([["limit", EVENTS], ["text", $("event-text").value.trim()], ...kinds]);
  let addRow;
  return page("older-events", async (last) => {
    const answer = await get(`/events?${query}${last ? `&before=${last.id}` : ""}`);
    // The filter has changed meanwhile.
    if (search !== searches) return undefined;
    if (!answer) return last ?? null;
    addRow ??= startTable("events", ["UTC", "What", "Who"]);
    for (const one of answer.events.toSorted((a, b) => b.time.localeCompare(a.time))) addRow([moment(one.time), one.text, one.who]);
    return answer.events[EVENTS - 1] ?? null;
  });
}

let typing;
$("event-text").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(showEvents, 250);
};
$("event-kind").onchange = showEvents;
$("evening").onchange = () => Object.assign($("night-report"), { href: `api/v1/nights/${$("evening").value}/report`, hidden: !$("evening").value });
$("open-history").onclick = async () => {
  await Promise.all([showPasses(), showRecordings(), showEvents()]);
  openPanel("history");
};
