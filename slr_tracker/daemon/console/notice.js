// The line in the header that answers what the operator has just done.

import { write } from "./page.js";

const SHOWN_MS = 8000;
let timer;

export function notify(text, shownMs = SHOWN_MS) {
  write("notice", text);
  clearTimeout(timer);
  timer = setTimeout(() => write("notice", ""), shownMs);
}
