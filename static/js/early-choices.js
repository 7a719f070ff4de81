// A choice or a click that comes while the other scripts are still loading reaches no listener, so it is repeated then.
{
  const fields = new Set();
  let button;
  const loading = new AbortController();
  const early = { capture: true, signal: loading.signal };
  document.addEventListener("change", ({ target }) => fields.add(target), early);
  document.addEventListener("click", (event) => {
    const clicked = event.target.closest("button:not(#theme)");
    if (!clicked) return;
    button = clicked;
    event.preventDefault();
    event.stopPropagation();
  }, early);
  document.addEventListener("DOMContentLoaded", () => {
    loading.abort();
    setTimeout(() => {
      fields.forEach((field) => field.dispatchEvent(new Event("change", { bubbles: true })));
      button?.click();
    });
  });
}
