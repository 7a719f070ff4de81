import "./panel.js";

document.addEventListener("click", (event) => {
  if (event.target.closest("a, input, button") || getSelection().toString()) return;
  event.target.closest("[data-row]")?.querySelector("[data-row-link]").click();
});

const runRows = document.getElementById("run-rows");
const chosenRun = runRows?.querySelector(".chosen");
if (chosenRun) runRows.scrollTop = chosenRun.offsetTop - runRows.clientHeight / 2;
