// An operator's buttons. Each asks for a reason, and sends its request to the API; the page then follows by itself.

const dialog = document.getElementById("action-dialog");
const form = dialog.querySelector("form");
const problem = dialog.querySelector("[role=alert]");
const selected = () => [...document.querySelectorAll("input[name=selected]:checked")];
let asked;

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-post]");
  if (!button) return;
  const { post, method = "POST", then, action, task, about, effect = "", fields = "", alert, unlogged, needsReason, ...values } = button.dataset;
  const tasks = action && (task ? [task] : selected().map((box) => box.value));
  asked = { post, method, then, body: action ? { action, tasks: tasks.map(Number) } : { alert }, selection: action && !task };
  form.reset();
  dialog.querySelector("h2").textContent = form.elements.confirm.textContent = button.dataset.title ?? button.textContent.trim();
  document.getElementById("action-about").textContent = about ?? `${tasks.length} task${tasks.length === 1 ? "" : "s"}`;
  document.getElementById("action-effect").textContent = effect;
  for (const label of form.querySelectorAll("[data-field]")) {
    const input = label.querySelector("input, textarea");
    label.hidden = input.disabled = !fields.split(" ").includes(label.dataset.field || input.name);
    input.value = values[input.name] ?? "";
  }
  form.elements.reason.closest("label").hidden = unlogged !== undefined;
  form.elements.reason.required = needsReason !== undefined;
  problem.hidden = true;
  dialog.showModal();
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const given = Object.fromEntries([...new FormData(form)].filter(([, value]) => value !== ""));
  if (!form.elements.owners.disabled) given.owners = given.owners?.split(",").map((it) => it.trim()).filter(Boolean) ?? null;
  const headers = { "Content-Type": "application/json", "X-CSRFToken": dialog.dataset.csrf };
  form.elements.confirm.disabled = true;
  const refusal = await fetch(asked.post, { method: asked.method, headers, body: JSON.stringify({ ...asked.body, ...given }) })
    .then(async (reply) => (reply.ok ? null : reply.status === 401 ? signInAgain() : explained(await reply.json())))
    .catch(() => "The console did not answer. Look at the log before you try again.");
  form.elements.confirm.disabled = false;
  [problem.textContent, problem.hidden] = [refusal, !refusal];
  if (refusal) return;
  if (asked.then) return location.assign(asked.then);
  // The panel follows the latest attempt again.
  if (["retry", "rerun"].includes(asked.body.action) && new URLSearchParams(location.search).has("attempt")) {
    import("./live/page.js").then(({ go }) => go({ attempt: null }, "replace"));
  }
  if (asked.selection) for (const box of document.querySelectorAll("input[name=selected], #select-all")) box.checked = false;
  showSelection();
  dialog.close();
});
form.elements.dismiss.addEventListener("click", () => dialog.close());

function signInAgain() {
  location.reload();
  return "You have been signed out, and nothing was changed.";
}

function explained(reply) {
  const text = reply.detail ?? Object.entries(reply).map(([field, errors]) => `${field}: ${errors}`).join(" ");
  return text[0].toUpperCase() + text.slice(1);
}

// Only the actions that apply to every selected task are offered.
function showSelection() {
  const bar = document.getElementById("selection");
  if (!bar) return;
  const boxes = selected();
  bar.hidden = !boxes.length;
  bar.querySelector("b").textContent = `${boxes.length} selected`;
  for (const button of bar.querySelectorAll("[data-action]")) {
    button.hidden = !boxes.every((box) => box.dataset.allows.split(" ").includes(button.dataset.action));
  }
}

document.addEventListener("change", ({ target }) => {
  if (target.id === "select-all") for (const box of document.querySelectorAll("input[name=selected]")) box.checked = target.checked;
  showSelection();
});
document.addEventListener("refreshed", showSelection);
