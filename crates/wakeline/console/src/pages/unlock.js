// What is shown without a token that the run accepts.

import { hasToken, setToken } from "../api.js";
import { poll } from "../live.js";
import { field, textInput } from "../ui/controls.js";
import { h } from "../view.js";

const entered = { token: "" };

/** @param {Event} event */
function onsubmit(event) {
  event.preventDefault();
  setToken(entered.token.trim());
  entered.token = "";
  poll();
}

export function unlock() {
  const input = textInput("Token", entered.token, (token) => Object.assign(entered, { token }), {
    type: "password",
    required: true,
    autofocus: true,
  });
  return h(
    "main.unlock",
    null,
    h(
      "form.card.stack",
      { onsubmit },
      h("img", { src: "console/logo.svg", alt: "", width: 36, height: 36 }),
      h("h1", null, "The console needs a token"),
      h(
        "p.muted",
        null,
        "Open the link that ",
        h("code", null, "wakeline run --listen"),
        " printed, or enter the run's ",
        h("code", null, "WAKELINE_TOKEN"),
        ".",
      ),
      field("Token", input),
      hasToken() &&
        h(
          "p.toned.bad",
          { role: "alert" },
          "The token was not accepted. A run that makes up its own has a new one at each start.",
        ),
      h("button.button.primary", { type: "submit" }, "Open the console"),
    ),
  );
}
