// What every htmx request shares: tidy URLs, and a failure that is shown.
const notice = document.getElementById("request-failed");

function show(text) {
  notice.textContent = text;
  notice.hidden = !text;
}

document.addEventListener("htmx:configRequest", ({ detail }) => {
  if (detail.verb !== "get") return;
  for (const [name, value] of [...detail.formData]) if (value === "") detail.formData.delete(name);
});
document.addEventListener("htmx:beforeSwap", () => show(""));
document.addEventListener("htmx:sendError", () => show("The console does not answer. Is it still running?"));
document.addEventListener("htmx:responseError", ({ detail }) => {
  show(`The console answered with error ${detail.xhr.status}. Reload the page and try again.`);
});

// A double click would send a form twice, and show only the second reply.
const DOUBLE_CLICK = 1500;
let sentAt = -Infinity;
document.addEventListener("submit", (event) => {
  if (event.defaultPrevented || event.target.method !== "post") return;
  if (event.timeStamp - sentAt < DOUBLE_CLICK) event.preventDefault();
  else sentAt = event.timeStamp;
});

// The URL may have changed since the page was loaded.
document.getElementById("zone")?.addEventListener("click", ({ currentTarget }) => {
  currentTarget.search = new URLSearchParams({ next: location.pathname + location.search });
});

// A choice that depends on another lets go when that one changes, before the form is sent.
document.addEventListener("change", ({ target }) => {
  const dependent = document.getElementById(target.dataset.resets);
  if (dependent) dependent.value = "";
}, { capture: true });

document.addEventListener("htmx:afterSwap", () => document.dispatchEvent(new Event("refreshed")));
