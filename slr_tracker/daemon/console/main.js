// Ask the daemon for one view after another, and say so at once when they stop.

import { SIGNED_OUT, request } from "./daemon.js";
import "./history.js";
import "./input.js";
import { markOrbitInUse } from "./orbits.js";
import { $ } from "./page.js";
import { showPicture } from "./picture.js";
import "./pointing.js";
import { offerWeather } from "./preferences.js";
import { decodeMap } from "./search-map.js";
import "./settings.js";
import { showOffline, showStatus } from "./status.js";
import { learnSettings } from "./wording.js";

const PATIENCE_MS = 700, RECONNECT_MS = 3000;
const OFFLINE = "Offline: the daemon does not answer";
let socket = null, heardMs = -Infinity, connectedMs = 0, isConnecting = false, cause = "Connecting…";

async function show(view, timely) {
  await Promise.all([view.picture && showPicture(view.picture), decodeMap(view.map)]);
  if (!timely) return;
  heardMs = performance.now();
  cause = OFFLINE;
  if (!view.status) return showOffline("Offline: the real-time loop has stopped");
  showStatus(view);
  markOrbitInUse();
}

function listen() {
  const own = (socket = new WebSocket(`${location.origin.replace("http", "ws")}/api/v1/view`));
  let askedMs;
  const ask = () => {
    askedMs = performance.now();
    own.send("next");
  };
  own.onopen = ask;
  own.onclose = () => ([heardMs, cause] = [-Infinity, OFFLINE]);
  own.onmessage = async ({ data }) => {
    // An answer that was long on its way is not live, however new it looks.
    await show(JSON.parse(data), performance.now() - askedMs < PATIENCE_MS);
    if (own.readyState === WebSocket.OPEN) ask();
  };
}

// A plain call comes first, since a WebSocket never says why it was refused.
async function connect() {
  if (socket) socket.onmessage = socket.onclose = null;
  socket?.close();
  isConnecting = true;
  try {
    const api = await request("GET", "/openapi.json", null, AbortSignal.timeout(4 * RECONNECT_MS));
    learnSettings(api.components.schemas);
    if ("/api/v1/demo" in api.paths) offerWeather();
    listen();
  } catch (error) {
    cause = error.message === SIGNED_OUT ? SIGNED_OUT : OFFLINE;
  }
  [isConnecting, connectedMs] = [false, performance.now()];
}

setInterval(() => {
  const nowMs = performance.now(), isClosed = !socket || socket.readyState === WebSocket.CLOSED;
  if (nowMs - heardMs > PATIENCE_MS) showOffline(cause);
  if (!isConnecting && nowMs - Math.max(heardMs, connectedMs) > (isClosed ? PATIENCE_MS : RECONNECT_MS)) connect();
}, 100);

$("sign-in").onclick = () => location.reload();
connect();
