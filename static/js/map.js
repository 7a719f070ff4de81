// The map opens with its centre in view, and an admin accepts a suggested link with one click.

const frame = document.getElementById("map-frame");
const centre = frame?.querySelector("[aria-current]");
if (centre) frame.scrollLeft = centre.offsetLeft + (centre.offsetWidth - frame.clientWidth) / 2;

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-accept]");
  if (!button) return;
  const { accept, upstream, scenario } = button.dataset;
  const headers = { "Content-Type": "application/json", "X-CSRFToken": document.getElementById("action-dialog").dataset.csrf };
  const problem = document.getElementById("request-failed");
  button.disabled = true;
  const refusal = await fetch(accept, { method: "POST", headers, body: JSON.stringify({ upstream, scenario, kind: "trigger" }) })
    .then(async (reply) => (reply.ok ? null : `The link was not stored: ${(await reply.json()).detail}`))
    .catch(() => "The console did not answer. Try again.");
  // After a success the page follows by itself, and this button goes.
  [problem.textContent, problem.hidden, button.disabled] = [refusal, !refusal, !refusal];
  if (!refusal) frame?.focus({ preventScroll: true });
});
