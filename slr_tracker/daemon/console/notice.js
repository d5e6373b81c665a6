// The line in the header that answers what the operator has just done.

import { write } from "./page.js";

const SHOWN_MS = 8000;
let isOver = () => false;

// It stays until `until` holds for a status, if that is given.
export function notify(text, until) {
  const untilMs = performance.now() + SHOWN_MS;
  isOver = until ?? (() => performance.now() > untilMs);
  write("notice", text);
}

// `status` is null while the page is offline.
export function reviewNotice(status) {
  if (isOver(status)) write("notice", "");
}
