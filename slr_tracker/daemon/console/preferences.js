// Sound and red light, which the browser remembers; and the demo's weather.

import { call } from "./daemon.js";
import { $, all } from "./page.js";
import { draw } from "./picture.js";

let sound = null;

export function alarm() {
  if (!sound) return;
  sound.resume();
  const tone = new OscillatorNode(sound, { frequency: 880 });
  tone.frequency.setValueAtTime(587, sound.currentTime + 0.18);
  tone.connect(new GainNode(sound, { gain: 0.2 })).connect(sound.destination);
  tone.start();
  tone.stop(sound.currentTime + 0.45);
}

function remembered(name, apply) {
  const set = (on) => {
    $(name).ariaPressed = localStorage[name] = on;
    apply(on);
  };
  $(name).onclick = () => set($(name).ariaPressed !== "true");
  set(localStorage[name] === "true");
}
remembered("sound", (on) => {
  sound?.close();
  sound = on ? new AudioContext() : null;
});
remembered("night", (on) => {
  document.documentElement.classList.toggle("night", on);
  draw();
});

export async function offerWeather() {
  const weather = await call("Demo", "GET", "/demo");
  $("demo").hidden = !weather;
  for (const slider of weather ? all("#demo input") : []) {
    const label = () => (slider.nextElementSibling.value = slider.name === "cloud" ? `${Math.round(100 * slider.value)}%` : slider.value);
    slider.value = weather[slider.name];
    slider.oninput = () => call("Demo", "PUT", "/demo", { [slider.name]: Number(slider.value) }).then(label);
    label();
  }
}
