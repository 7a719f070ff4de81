// The Monitor replaces its content at each step. This keeps the reader's place, and adds the keys.
const monitor = document.getElementById("monitor");
const openTask = () => document.getElementById("panel")?.dataset.task;
let scrolled = [];
let taskBefore;

monitor.addEventListener("htmx:beforeSwap", () => {
  taskBefore = openTask();
  scrolled = [...monitor.querySelectorAll("[data-keep-scroll]")].map((box) => [box.id, box.dataset.keepScroll, box.scrollTop]);
});

monitor.addEventListener("htmx:afterSwap", () => {
  for (const [id, content, top] of scrolled) {
    const box = document.getElementById(id);
    if (box?.dataset.keepScroll === content) box.scrollTop = top;
  }
  if (openTask() === taskBefore) return;
  const next = document.getElementById(openTask() ? "panel" : `task-${taskBefore}`);
  next?.focus({ preventScroll: true });
});

monitor.addEventListener("click", (event) => {
  if (event.target.closest("a, input, button") || getSelection().toString()) return;
  event.target.closest("[data-row]")?.querySelector("[data-row-link]").click();
});

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input:not([type=checkbox]), select") || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape") document.getElementById("close-panel")?.click();
  if (event.key === "/") {
    event.preventDefault();
    document.getElementById("q")?.focus();
  }
});

const runRows = document.getElementById("run-rows");
const chosenRun = runRows?.querySelector(".chosen");
if (chosenRun) runRows.scrollTop = chosenRun.offsetTop - runRows.clientHeight / 2;
