// The state, the numbers and the warnings. What is not live is not shown.

import { showCalibration } from "./calibration.js";
import { addSample } from "./charts.js";
import { enableControls } from "./controls.js";
import { SIGNED_OUT, daemon } from "./daemon.js";
import { reviewNotice } from "./notice.js";
import { describeOrbit } from "./orbits.js";
import { $, all, figure, signed, write } from "./page.js";
import { setLive } from "./picture.js";
import { alarm } from "./preferences.js";
import { showMap } from "./search-map.js";
import { capital, inPageWords } from "./wording.js";

const MODES = { watch: "Disarmed", hold: "Holding", calibrate: "Calibrating", scan: "Scanning" };
const GUIDING = {
  camera: "Guiding on the camera", echoes: "Guiding on echoes", model: "At the expected place, not confirmed",
  search: "Not yet on the satellite", operator: "Moving as ordered",
};
const LIMITS = { total: "The offset is at its limit", rate: "Moving at the highest rate", unproven: "Probing that the picture follows the mount" };
const REPORT_PROBLEM_S = 5;
let pictureUntilMs = 0, framesWhenFilming = null;

function showState(state, banner) {
  const held = (name) => ["locked", "coasting", "echoes"].includes(name);
  if (held(document.body.dataset.state) && !held(state)) alarm();
  document.body.dataset.state = state;
  document.title = `${state} · slr-tracker`;
  write("state", state.replace("-", " "));
  write("cause", banner);
  $("banner").hidden = !banner;
  $("sign-in").hidden = banner !== SIGNED_OUT;
}

export function showOffline(cause) {
  daemon.status = null;
  showState(cause === SIGNED_OUT ? "signed-out" : "offline", cause);
  setLive(false);
  showMap(null);
  for (const each of all("[data-live]")) write(each, each.tagName === "DD" ? "–" : "");
  enableControls(null);
  reviewNotice(null);
  addSample({});
}

// The camera's state, unless it has no target and echoes say more.
function stateOf({ message, echoes }) {
  if (message.target) return message.state;
  if (message.guided_by === "echoes" || echoes?.found) return "echoes";
  return echoes || message.guided_by === "search" ? "searching" : message.state;
}

function whyNoPicture({ message, frames }) {
  if (message.state !== "no-frames") {
    framesWhenFilming = frames;
    return Date.parse(message.sent) > pictureUntilMs ? "Waiting for a picture" : "";
  }
  // A problem that frames have since come after is not the cause.
  const isNew = frames.bad !== framesWhenFilming?.bad || frames.last_problem !== framesWhenFilming.last_problem;
  return ["No frames are coming", isNew && frames.last_problem && inPageWords(frames.last_problem)].filter(Boolean).join(": ");
}

function showNumbers({ status, newest_frame: newest, returns }) {
  const { message } = status, filming = message.state !== "no-frames", locked = message.state === "locked";
  const values = {
    error: locked ? newest?.error_arcsec : null, snr: locked ? message.target.snr : null, ...message.offset_arcsec,
    bias: message.time_bias?.ms, latency: filming ? newest?.latency_ms : null, counted: returns?.count_rate_s, noise: returns?.noise_rate_s,
  };
  addSample(values);
  const inPixels = locked && status.aim_is_set && figure(Math.hypot(message.error_px.x, message.error_px.y), 2, " px");
  write("error", values.error == null ? inPixels || "–" : figure(values.error, 2, "″"));
  write("snr", figure(values.snr, 1));
  write("returns", returns && !status.echoes?.found ? "none found" : figure(returns && Math.max(values.counted - values.noise, 0), 0, "/s"));
  write("axis1", signed(values.axis1, 1, "″"));
  write("axis2", signed(values.axis2, 1, "″"));
  write("bias", message.time_bias ? `${signed(values.bias, 1, "")} ± ${figure(message.time_bias.sigma_ms, 1, " ms")}` : "–");
  write("latency", figure(filming ? status.latency_ms.from_arrival.p50 : null, 1, " ms"));
  write("frames", filming ? `${figure(status.frames.rate_hz, 1)} frames/s · ${status.frames.dropped} dropped` : "No frames");
  if (!filming) write("stacked", "");
}

function showWords(status) {
  const { message, prediction } = status;
  write("mode", MODES[message.mode] ?? GUIDING[message.guided_by] ?? "Armed, not steering");
  write("detail", message.detail ? inPageWords(message.detail).split(". ").map(capital).join(". ") : LIMITS[message.limited] ?? "");
  write("clock", `${message.sent.slice(11, 19)} UTC`);
  const sky = prediction && `az ${figure(prediction.az_deg, 1, "°")}, el ${figure(prediction.el_deg, 1, "°")}${prediction.sunlit ? "" : ", in shadow"}`;
  write("pass-now", [message.target_id ?? "No satellite named", sky].filter(Boolean).join(" · "));
  write("orbit-now", prediction ? describeOrbit(prediction) : capital(inPageWords(status.prediction_problem ?? "")));
  const problems = {
    "Recording not saved": status.recording.problem, "History not saved": status.history_problem, "Settings not saved": status.settings_problem,
    "The station's reports": status.report_problem_age_s < REPORT_PROBLEM_S && status.report_problem,
  };
  write("problems", Object.entries(problems).filter(([, text]) => text).map(([name, text]) => `${name}: ${inPageWords(text)}`).join("\n"));
}

export function showStatus(view) {
  const { status, picture, map } = view;
  daemon.status = status;
  if (picture) {
    // A picture is as good as its message, by the daemon's clock. Large ones come less often.
    pictureUntilMs = Date.parse(picture.expires) + 400 + (picture.size_px[0] * picture.size_px[1]) / 2e4;
    write("stacked", picture.stacked ? `${picture.stacked} frames stacked` : "");
  }
  const noPicture = whyNoPicture(status), state = stateOf(status);
  // Without frames, the map takes the picture's place only while echoes or a search keep it up to date.
  const wantsMap = status.message.state === "no-frames" ? map && state !== "no-frames" : $("show-map").ariaPressed === "true";
  showState(state, wantsMap ? "" : noPicture);
  setLive(!noPicture);
  showMap(wantsMap ? { ...map, offset: status.message.offset_arcsec, isFound: status.echoes?.found } : null);
  showNumbers(view);
  showWords(status);
  showCalibration(status.calibration);
  enableControls(status);
  reviewNotice(status);
}
