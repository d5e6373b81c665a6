// Calls to the daemon, and its newest status.

import { notify } from "./notice.js";
import { inPageWords } from "./wording.js";

export const SIGNED_OUT = "The token has changed, and this page no longer has it.";
// `status` is null while the page is offline.
export const daemon = { status: null };

// Resolves to the answer, or throws the cause. Without a name, the daemon takes the one given with the token.
export async function request(method, path, body, signal) {
  const headers = { "Content-Type": "application/json", "X-Console": "1", "X-Operator": encodeURIComponent(localStorage.operator ?? "") };
  let answer, content;
  try {
    answer = await fetch(location.origin + path, { method, headers, signal, body: body instanceof Blob ? body : body && JSON.stringify(body) });
    content = await answer.json();
  } catch {
    throw new Error(answer?.status === 413 ? "It is too large." : "The daemon does not answer.");
  }
  if (!answer.ok) throw new Error(answer.status === 401 ? SIGNED_OUT : content.detail);
  return content;
}

// Resolves to the answer, or to null once the operator has been told what went wrong with `name`.
export async function call(name, method, path, body, until) {
  try {
    return await request(method, `/api/v1${path}`, body);
  } catch (error) {
    notify(`${name}: ${inPageWords(error.message)}`, until);
    return null;
  }
}

// The button shows that it waits. What was said before the order no longer holds.
export async function order(button, path, body, method = "POST") {
  const name = button.ariaLabel ?? button.textContent;
  notify("");
  button.ariaBusy = true;
  const answer = await call(name, method, path, body);
  button.ariaBusy = null;
  return answer;
}
