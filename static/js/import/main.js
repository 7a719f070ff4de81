// Every change to the files or the options asks for a preview. Only its button stores anything.

import { add, chosen, dropped, isReadable, picked } from "./choosing.js";
import { send, stop } from "./sending.js";

const [form, drop, preview, problems] = ["upload", "drop", "preview", "problems"].map((id) => document.getElementById(id));

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function complain(text) {
  [problems.textContent, problems.hidden] = [text, !text];
}

function listChosen() {
  const pills = [...chosen.keys()].map((path) => {
    const onclick = () => chosen.delete(path) && filesChanged();
    const remove = element("button", { type: "button", className: "plain", ariaLabel: `Leave out ${path}`, onclick });
    remove.innerHTML = '<svg class="icon" aria-hidden="true"><use href="#i-close"/></svg>';
    return element("li", { className: "pill" }, element("span", { title: path }, path), remove);
  });
  document.getElementById("chosen").replaceChildren(...pills);
}

async function choose(items) {
  if (!items.length) return complain("That has no run_results.json, and no CSV, .xlsx or JSON file.");
  await add(items);
  filesChanged();
}

function filesChanged() {
  listChosen();
  preview.querySelector(".conflicts")?.remove(); // a choice to replace was made for other files
  submit(true);
}

async function obstacle() {
  const changed = [];
  for (const [path, file] of chosen) if (!(await isReadable(file)) && chosen.delete(path)) changed.push(path);
  const { dependencies } = form.elements;
  for (const file of [...dependencies.files]) if (!(await isReadable(file)) && changed.push(file.name)) dependencies.value = "";
  listChosen();
  if (changed.length) return `Choose ${changed.join(" and ")} again: the browser cannot read a file that has changed since it was chosen.`;
  const bytes = [...chosen.values()].reduce((sum, file) => sum + file.size, 0);
  if (bytes <= form.dataset.mostBytes && chosen.size + dependencies.files.length <= form.dataset.mostFiles) return "";
  return `One upload may hold ${form.dataset.mostFiles} files and ${form.dataset.mostBytes / 1e6} MB. Use “tasker import”, or send it in parts.`;
}

async function submit(isPreview) {
  stop();
  document.getElementById("send")?.setAttribute("disabled", "");
  complain(await obstacle());
  if (!problems.hidden || !chosen.size) return preview.replaceChildren();
  const fields = new FormData(form);
  for (const file of chosen.values()) fields.append("files", file);
  if (isPreview) fields.set("dry_run", "on");
  preview.ariaBusy = "true";
  for (const field of form.elements) field.inert = !isPreview;
  const reply = await send(fields, isPreview ? "Reading" : "Importing");
  if (reply) show(reply, isPreview);
}

function show(reply, isPreview) {
  const next = reply.getResponseHeader("HX-Redirect");
  if (next) return location.assign(next);
  preview.ariaBusy = "false";
  for (const field of form.elements) field.inert = false;
  if (![200, 400].includes(reply.status)) {
    const cause = reply.status ? `The console answered with error ${reply.status}.` : "The console does not answer.";
    return complain(`${cause} ${isPreview ? "Choose the file again to retry." : "Reload the page to see whether the import was stored."}`);
  }
  const focused = preview.contains(document.activeElement) && document.activeElement.id;
  const scrolled = [...preview.querySelectorAll(".columns .scroll")].map((table) => table.scrollLeft);
  preview.innerHTML = reply.responseText;
  preview.querySelectorAll(".columns .scroll").forEach((table, at) => (table.scrollLeft = scrolled[at] ?? 0));
  document.getElementById(focused)?.focus({ preventScroll: true });
  preview.querySelector(".doubtful")?.scrollIntoView({ block: "nearest", inline: "center" });
  if (/“(Day first|Run key)”/.test(preview.querySelector("[role=alert]")?.textContent)) document.getElementById("options").open = true;
}

form.addEventListener("change", ({ target }) => {
  if (target.closest(".choices")) return choose(picked(target));
  // A meaning belongs to one column.
  for (const other of target.closest(".columns")?.querySelectorAll("select") ?? []) {
    if (other !== target && other.value === target.value && target.value) other.value = "ignore";
  }
  submit(true);
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  submit(document.activeElement.matches("input")); // Enter in a field stores nothing
});
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  drop.classList.add("over");
});
document.addEventListener("dragleave", () => drop.classList.remove("over"));
document.addEventListener("drop", async (event) => {
  drop.classList.remove("over");
  if (event.target.matches("[name=dependencies]")) return;
  event.preventDefault();
  choose((await Promise.all([...event.dataTransfer.items].map(dropped))).flat());
});
