import { recall, remember } from "../core/storage.js";
import { createStore } from "../core/store.js";

const THEMES = ["system", "light", "dark"];

export const theme = createStore(recall("theme") ?? "system");
document.documentElement.dataset.theme = theme.value;

export function nextTheme() {
  theme.set(THEMES[(THEMES.indexOf(theme.value) + 1) % THEMES.length]);
  remember("theme", theme.value);
  document.documentElement.dataset.theme = theme.value;
}
