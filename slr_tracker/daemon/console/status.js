// The numbers, and the buttons that depend on them. What is not live is not shown.

import { addSample } from "./charts.js";
import { $, all, figure, toast, write } from "./page.js";
import { setLive } from "./picture.js";

const MODES = { watch: "Disarmed", guide: "Guiding", hold: "Holding", calibrate: "Calibrating", scan: "Scanning" };
const BASES = { camera: "", echoes: " on echoes", model: ", unconfirmed", search: ", searching", operator: ", nudging" };
const signed = (value, digits, unit) => (value > 0 ? "+" : "") + figure(value, digits, unit);
export let current = null;
let sound = null, pictureUntilMs = 0;

export function setSound(wanted) {
  sound?.close();
  sound = wanted ? new AudioContext() : null;
}

function alarm() {
  if (!sound) return;
  sound.resume();
  const tone = new OscillatorNode(sound, { frequency: 880 });
  tone.frequency.setValueAtTime(587, sound.currentTime + 0.18);
  tone.connect(new GainNode(sound, { gain: 0.2 })).connect(sound.destination);
  tone.start();
  tone.stop(sound.currentTime + 0.45);
}

function showState(state, banner) {
  const held = (name) => name === "locked" || name === "coasting";
  if (held(document.body.dataset.state) && !held(state)) alarm();
  document.body.dataset.state = state;
  document.title = `${state} · slr-tracker`;
  write("state", state.replace("-", " "));
  write("banner", banner);
  $("banner").hidden = !banner;
  setLive(!banner);
}

function enable(online, mode) {
  for (const button of all("[data-online]")) button.disabled = !online;
  for (const button of all("[data-armed], #hold")) button.disabled = !online || mode === "watch";
  $("arm").disabled = !online || !["watch", "hold"].includes(mode);
  $("hold").disabled ||= mode === "hold";
  write("arm", mode === "hold" ? "Resume" : "Arm");
}

export function showOffline(cause) {
  current = null;
  showState("offline", cause);
  for (const each of all("[data-live]")) write(each.id, each.tagName === "DD" ? "–" : "");
  write("detail", "");
  write("problems", "");
  enable(false);
  addSample({});
}

export function showStatus({ status, newest_frame: newest, picture }) {
  const { message, frames, prediction, recording, calibration } = status, filming = message.state !== "no-frames";
  if (picture) {
    // A picture is as good as its message, by the daemon's clock. Large ones come less often.
    pictureUntilMs = Date.parse(picture.expires) + 400 + (picture.size_px[0] * picture.size_px[1]) / 2e4;
    write("stacked", picture.stacked ? `${picture.stacked} frames stacked` : "");
  }
  if (current?.calibration?.state === "running" && calibration && calibration.state !== "running") {
    toast(calibration.cause ? `Calibration failed: ${calibration.cause}` : `Calibrated: ${figure(calibration.scale_arcsec_px, 3, "″")} a pixel.`);
  }
  current = status;
  const late = Date.parse(message.sent) > pictureUntilMs ? "Waiting for a picture" : "";
  showState(message.state, filming ? late : ["No frames are coming", frames.last_problem].filter(Boolean).join(": "));
  const locked = message.state === "locked", offset = message.offset_arcsec;
  const values = {
    error: locked ? newest?.error_arcsec : null, snr: locked ? message.target.snr : null, axis1: offset?.axis1, axis2: offset?.axis2,
    bias: message.time_bias?.ms, latency: filming ? newest?.latency_ms : null,
  };
  addSample(values);
  const inPixels = locked && message.error_px && figure(Math.hypot(message.error_px.x, message.error_px.y), 2, " px");
  write("error", values.error == null ? inPixels || "–" : figure(values.error, 2, "″"));
  write("snr", figure(values.snr, 1));
  write("axis1", signed(values.axis1, 1, "″"));
  write("axis2", signed(values.axis2, 1, "″"));
  write("bias", message.time_bias ? `${signed(values.bias, 1, "")} ± ${figure(message.time_bias.sigma_ms, 1, " ms")}` : "–");
  write("latency", figure(filming ? status.latency_ms.from_arrival.p50 : null, 1, " ms"));
  write("mode", MODES[message.mode] + (message.mode === "guide" ? BASES[message.guided_by] ?? ", paused" : ""));
  write("detail", $("detail").title = message.detail ?? (message.limited ? `limited: ${message.limited}` : ""));
  write("clock", `${message.sent.slice(11, 19)} UTC`);
  write("frames", filming ? `${figure(frames.rate_hz, 1)} frames/s · ${frames.dropped} dropped` : "");
  if (!filming) write("stacked", "");
  const sky = prediction && `az ${figure(prediction.az_deg, 1, "°")}, el ${figure(prediction.el_deg, 1, "°")}${prediction.sunlit ? "" : ", in shadow"}`;
  write("pass-now", [message.target_id ?? "No satellite named", sky ?? status.prediction_problem].filter(Boolean).join(" · "));
  const problems = { Recording: recording.problem, History: status.history_problem, Settings: status.settings_problem };
  write("problems", Object.entries(problems).filter(([, text]) => text).map(([name, text]) => `${name} not saved: ${text}`).join("\n"));
  write("record", recording.writing ? "● Recording" : "Record");
  $("record").ariaPressed = Boolean(recording.demanded || recording.writing);
  $("auto").hidden = !(status.camera?.target_picked || status.camera?.objects_rejected);
  enable(true, message.mode);
}
