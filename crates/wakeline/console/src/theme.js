// Light or dark: the system's, unless the user has chosen.

import { segments } from "./ui/controls.js";

const KEY = "wakeline.theme";
const root = document.documentElement;
root.dataset.theme = localStorage.getItem(KEY) ?? "system";

export function themeSwitch() {
  const themes = { system: "System", light: "Light", dark: "Dark" };
  return segments("Theme", themes, root.dataset.theme ?? "system", (theme) => {
    root.dataset.theme = theme;
    localStorage.setItem(KEY, theme);
  });
}
