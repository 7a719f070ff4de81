// The search that every page has, and the names that complete a field for a scenario.

const dialog = document.getElementById("search-dialog");
const field = dialog?.querySelector("[name=q]");
const hits = () => [...dialog.querySelectorAll(".hits a")];
let opensFirst = false; // Enter came before the results did

function open() {
  dialog.showModal();
  field.select();
}

function openFirst() {
  opensFirst = dialog.querySelector(".hits")?.dataset.words !== field.value.trim();
  if (!opensFirst) dialog.querySelector(".hits li a")?.click();
}

if (dialog) {
  document.getElementById("open-search").addEventListener("click", (event) => {
    event.preventDefault();
    open();
  });
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("input:not([type=checkbox]), select, textarea");
    const isChord = event.ctrlKey || event.metaKey;
    if (document.querySelector("dialog[open]") || (isChord ? event.key !== "k" : event.key !== "/" || isTyping)) return;
    event.preventDefault();
    // On a page with a search field of its own, the slash goes there.
    const own = !isChord && document.getElementById("q");
    if (own) own.focus();
    else open();
  });
  dialog.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return event.key.length === 1 && !event.ctrlKey && !event.metaKey && field.focus();
    event.preventDefault();
    // The first hit is marked already while the field has the focus.
    const stops = [field, ...hits().slice(dialog.querySelector(".hits li") ? 1 : 0)];
    stops.at((Math.max(stops.indexOf(event.target), 0) + step) % stops.length).focus();
  });
  dialog.addEventListener("submit", (event) => {
    event.preventDefault();
    if (field.value.trim()) openFirst();
  });
  dialog.addEventListener("input", () => (opensFirst = false));
  dialog.addEventListener("close", () => (opensFirst = false));
  dialog.addEventListener("htmx:afterSwap", () => opensFirst && openFirst());
  dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
  addEventListener("pagehide", () => dialog.close());
}

async function complete({ target }) {
  if (!target.dataset?.names) return;
  const typed = target.value;
  const reply = await fetch(`${target.dataset.names}&${new URLSearchParams({ q: typed })}`).catch(() => null);
  if (!reply?.ok || reply.redirected) return;
  const { names } = await reply.json();
  if (target.value === typed) target.list?.replaceChildren(...names.map((name) => new Option("", name)));
}

document.addEventListener("input", complete);
document.addEventListener("focusin", complete);
