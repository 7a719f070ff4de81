// Dropped files and folders. Of a dbt folder, only the two artifacts are sent.
const form = document.getElementById("upload");
const input = document.getElementById("files");
const drop = document.getElementById("drop");
const problems = document.getElementById("problems");

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function complain(text) {
  problems.replaceChildren(element("p", text, "notice error"));
  problems.firstChild.role = "alert";
}

// `found` holds a path and a way to get the file, for everything below one folder.
function worthSending(found) {
  const byPath = new Map(found.map((item) => [item.path, item]));
  const results = found.filter(({ path }) => path.endsWith("/run_results.json"));
  if (!results.length) return found.filter(({ path }) => /^\/?[^/]+\/[^/]+\.(csv|tsv|jsonl?|ndjson)$/i.test(path));
  return results.flatMap((result) => [result, byPath.get(result.path.replace(/run_results\.json$/, "manifest.json")) ?? []].flat());
}

async function below(entry) {
  if (entry.isFile) return [{ path: entry.fullPath, file: () => new Promise((resolve, reject) => entry.file(resolve, reject)) }];
  const reader = entry.createReader();
  const found = [];
  for (;;) {
    const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!entries.length) return found;
    found.push(...(await Promise.all(entries.map(below))).flat());
  }
}

async function choose(items) {
  const transfer = new DataTransfer();
  for (const item of items) transfer.items.add(await item.file());
  input.files = transfer.files;
  list(items.map(({ path }) => path.replace(/^\//, "")));
  if (!items.length) complain("That folder has no run_results.json, and no CSV or JSON file.");
}

function list(names) {
  problems.replaceChildren();
  document.getElementById("chosen").replaceChildren(...names.map((name) => element("li", name)));
}

async function dropped(item) {
  const entry = item.webkitGetAsEntry();
  if (entry?.isDirectory) return worthSending(await below(entry));
  const file = item.getAsFile();
  return file ? [{ path: file.name, file: () => file }] : [];
}

input.addEventListener("change", () => list([...input.files].map((file) => file.name)));
document.getElementById("folder").addEventListener("change", ({ target }) => {
  choose(worthSending([...target.files].map((file) => ({ path: file.webkitRelativePath, file: () => file }))));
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

form.addEventListener("htmx:confirm", (event) => {
  const bytes = [...input.files].reduce((sum, file) => sum + file.size, 0);
  const tooMuch = bytes > form.dataset.mostBytes || input.files.length >= form.dataset.mostFiles;
  if (input.files.length && !tooMuch) return;
  event.preventDefault();
  complain(tooMuch ? "That is more than one upload may hold. Use `tasker import`, or send it in parts." : "Choose or drop a file first.");
});
form.addEventListener("htmx:afterSwap", () => {
  // Most refusals of a CSV file are settled by an option.
  if (problems.textContent.includes("“")) document.getElementById("options").open = true;
});
