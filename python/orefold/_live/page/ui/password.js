// This form takes the place of the page while the server wants a password.

import { hasPassword, keepPassword } from "../api.js";
import { byId, render } from "./dom.js";

/** Shows the form, and resolves when a password has been entered. */
export function askForPassword() {
  const [form, input] = [byId("sign-in"), byId("password")];
  render(byId("refusal"), hasPassword() && "The server did not accept that password.");
  form.hidden = false;
  input.select();
  input.focus();
  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      keepPassword(input.value);
      resolve();
    };
  });
}

export function hidePasswordForm() {
  byId("sign-in").hidden = true;
  byId("password").value = "";
}
