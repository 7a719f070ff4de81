// Fetches an attempt's log apart from its page, so that a slow source holds up nothing else.

async function fetchLog(box) {
  box.dataset.wanted = "";
  say(box, "Fetching the log…");
  try {
    const reply = await fetch(box.dataset.log, { headers: { "HX-Request": "true", "HX-Current-URL": location.href } });
    if (reply.headers.has("HX-Redirect")) return location.assign(reply.headers.get("HX-Redirect"));
    if (!reply.ok) throw new Error();
    box.innerHTML = await reply.text();
  } catch {
    say(box, "The console did not answer. ").append(Object.assign(document.createElement("button"), { textContent: "Try again", onclick: () => fetchLog(box) }));
  }
  const [log, error] = [box.querySelector("pre"), box.querySelector("mark")];
  if (log) log.scrollTop = error ? error.offsetTop - log.clientHeight / 2 + error.offsetHeight / 2 : log.scrollHeight;
}

function say(box, text) {
  box.replaceChildren(Object.assign(document.createElement("p"), { className: "muted", textContent: text }));
  return box.firstChild;
}

let lastOpened;

function fetchUnasked() {
  const box = document.querySelector("[data-log]:not([data-wanted])");
  if (box && ("atOnce" in box.dataset || box.dataset.log === lastOpened)) fetchLog(box);
}

document.addEventListener("click", ({ target }) => {
  const box = target.closest("[data-fetch-log]")?.closest("[data-log]");
  if (!box) return;
  lastOpened = box.dataset.log;
  fetchLog(box);
});
document.addEventListener("refreshed", fetchUnasked);
fetchUnasked();
