// The focus follows the detail panel, and the keys that every page with a panel has.

import "./log.js";

const openTask = () => document.getElementById("panel")?.dataset.task;
let taskBefore = openTask();

document.addEventListener("refreshed", () => {
  if (openTask() !== taskBefore) document.getElementById(openTask() ? "panel" : `task-${taskBefore}`)?.focus({ preventScroll: true });
  taskBefore = openTask();
});

document.addEventListener("keydown", (event) => {
  if (document.querySelector("dialog[open]") || event.target.matches("input:not([type=checkbox]), select") || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape") document.getElementById("close-panel")?.click();
});
