// The SLA report's printing, and the shortcuts of the form that sets a deadline.

// On paper the lists have no pages, so "Print" first opens the report whole.
if (location.hash === "#print") print();
addEventListener("hashchange", () => location.hash === "#print" && print());
addEventListener("afterprint", () => history.replaceState(history.state, "", location.pathname + location.search));

const form = document.getElementById("deadline-form");

function fill(name, value) {
  form.elements[name].value = value;
  form.elements[name].closest("details")?.setAttribute("open", "");
  form.dispatchEvent(new Event("input"));
}

form?.addEventListener("click", ({ target }) => target.dataset.fill && fill(target.dataset.fill, target.value));
form?.querySelector("#add-task").addEventListener("change", ({ target }) => {
  fill("tasks", `${form.elements.tasks.value}\n${target.value}`.trim());
  target.value = "";
});
form?.querySelector("#add-task").addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  event.target.dispatchEvent(new Event("change"));
});
