// The daemon names keys and commands, for programs and the log. The page names its own buttons and fields.

export const PHRASES = [
  [/optics\.arcsec_per_px is not set; run `slr-tracker calibrate`/, "the camera's scale is not known; press Calibrate"],
  [/optics\.aim_px is not set; set it, or set optics\.aim = "beam"/, "there is no aim point; press Set aim point, then click the beam's axis"],
  [/see optics\.aim_px/, "press Set aim point"],
  [/give it as current_offset_arcsec when arming/, "Arm asks for it"],
  [/^current_offset_arcsec[.:]\s*/, ""],
  [/^keep_as_trim needs/, "it needs"],
  [/resume, or keep the move as trim/, "press Resume, or Keep as aim and resume"],
  [/; resume\b/, "; press Resume"],
  [/arm it first/, "press Arm first"],
  [/busy with `(\w+)`; hold to stop that/, "busy with a $1 routine; press Hold to stop that"],
  [/calibrate again/, "press Calibrate"],
  [/pick (one|the target)/, "press Choose target"],
  [/name the target and load its orbit/, "press Begin pass, add its file under Orbits"],
  [/search, name the target/, "search, press Begin pass"],
  [/end the pass/, "press End"],
  [/set ([a-z_.]+) = false/, "turn off $1"],
  [/site\.latitude_deg and site\.longitude_deg must be set/, "the site's latitude and longitude must be given under Settings"],
  [/\[optics\]/, "the calibration"],
  [/set optics\.frame_px and aim_px/, "change optics.frame_px and optics.aim_px"],
];
const UNITS = { arcsec_s: "″/s", arcsec: "″", px: "px", s: "s", deg: "°", m: "m", days: "days" };
const NAMES = { arcsec_per_px: "Scale, ″/px", targets: "Limits for single targets" };
// The schema of each key, by section.
export const sections = {};

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function labelOf(key) {
  const [, name, unit] = key.match(new RegExp(`^(.*?)(?:_(${Object.keys(UNITS).join("|")}))?$`));
  return NAMES[key] ?? capital(name.replaceAll("_", " ")) + (unit ? `, ${UNITS[unit]}` : "");
}

export function learnSettings(schemas) {
  for (const [section, { $ref }] of Object.entries(schemas.Settings.properties)) sections[section] = schemas[$ref.split("/").pop()].properties;
}

function place(whole, section, key) {
  const kind = sections[section]?.[key];
  if (!kind) return whole;
  return kind.fixed ? `${whole} in the settings file` : `Settings › ${capital(section)} › ${labelOf(key).split(",")[0]}`;
}

export function inPageWords(text) {
  const phrased = PHRASES.reduce((words, [said, shown]) => words.replace(said, shown), text);
  return phrased.replace(/\b([a-z]+)\.([a-z_]+)\b/g, place);
}
