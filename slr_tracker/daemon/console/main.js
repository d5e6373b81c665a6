// Ask the daemon for one view after another, and say so at once when they stop.

import { offerWeather } from "./controls.js";
import { openHistory } from "./history.js";
import { $, all } from "./page.js";
import { showPicture } from "./picture.js";
import { openSettings } from "./settings.js";
import { showOffline, showStatus } from "./status.js";

const PATIENCE_MS = 700, RECONNECT_MS = 3000;
const OFFLINE = "Offline: the daemon does not answer";
let socket, askedMs = -Infinity, heardMs = -Infinity, connectedMs = 0, schemas;

function connect() {
  if (socket) socket.onmessage = socket.onclose = null;
  socket?.close();
  connectedMs = performance.now();
  const own = (socket = new WebSocket(`${location.origin.replace("http", "ws")}/api/v1/view`));
  const ask = () => {
    askedMs = performance.now();
    own.send("next");
  };
  own.onopen = () => {
    ask();
    learnApi();
  };
  own.onclose = () => (heardMs = -Infinity);
  own.onmessage = async ({ data }) => {
    const view = JSON.parse(data);
    // An answer that was long on its way is not live, however new it looks.
    const timely = performance.now() - askedMs < PATIENCE_MS;
    if (view.picture) await showPicture(view.picture);
    if (timely) {
      heardMs = performance.now();
      if (view.status) showStatus(view);
      else showOffline("Offline: the real-time loop has stopped");
    }
    if (own.readyState === WebSocket.OPEN) ask();
  };
}

async function learnApi() {
  const api = await (await fetch(`${location.origin}/openapi.json`)).json();
  schemas = api.components.schemas;
  if ("/api/v1/demo" in api.paths) offerWeather();
}

setInterval(() => {
  const nowMs = performance.now();
  if (nowMs - heardMs > PATIENCE_MS) showOffline(heardMs < 0 && nowMs < 1500 ? "Connecting…" : OFFLINE);
  const closed = socket.readyState === WebSocket.CLOSED;
  if (nowMs - Math.max(heardMs, connectedMs) > (closed ? PATIENCE_MS : RECONNECT_MS)) connect();
}, 100);

$("open-settings").onclick = () => openSettings(schemas);
$("open-history").onclick = openHistory;
for (const button of all("[data-close]")) button.onclick = () => button.closest("dialog").close();
connect();
