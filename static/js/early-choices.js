// A choice that is made while the other scripts are still loading reaches no listener, so it is repeated then.
{
  const early = new Set();
  const note = ({ target }) => early.add(target);
  document.addEventListener("change", note, { capture: true });
  document.addEventListener("DOMContentLoaded", () => {
    document.removeEventListener("change", note, { capture: true });
    setTimeout(() => early.forEach((field) => field.dispatchEvent(new Event("change", { bubbles: true }))));
  });
}
