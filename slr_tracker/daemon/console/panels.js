// Panels and questions. None is modal, so the page stays live and the stops can be pressed.

import { $, all, element, readNumber, write } from "./page.js";

export function openPanel(id) {
  for (const other of all("dialog[open]")) if (other.id !== id) other.close();
  $(id).show();
  // Not into a field, where H would not hold and a phone would raise its keyboard.
  $(id).tabIndex = -1;
  $(id).focus();
}

// Resolves to null if the operator declines, else to the numbers given for `labels`.
export async function ask(text, yes, labels = []) {
  const question = $("question"), inputs = labels.map(() => element("input", { required: true }));
  if (question.open) await new Promise((closed) => (question.addEventListener("close", closed, { once: true }), question.close()));
  for (const input of inputs) {
    input.oninput = () => {
      try {
        readNumber(input.value);
        input.setCustomValidity("");
      } catch (error) {
        input.setCustomValidity(error.message);
      }
    };
  }
  write("question-text", text);
  write("yes", yes);
  $("question-fields").replaceChildren(...labels.map((label, n) => element("label", {}, label, inputs[n])));
  question.returnValue = "";
  question.show();
  await new Promise((closed) => question.addEventListener("close", closed, { once: true }));
  return question.returnValue ? inputs.map((input) => readNumber(input.value)) : null;
}

for (const button of all("[data-close]")) button.onclick = () => button.closest("dialog").close();
