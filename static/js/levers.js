// What-if and Compare keep all that is chosen in the URL.

import { whenPresent } from "./charts/plot.js";

function visit(edit) {
  const address = new URL(location);
  address.hash = "";
  address.searchParams.delete("zoom");
  edit(address.searchParams);
  location.assign(address);
}

document.addEventListener("change", ({ target }) => {
  if (target.dataset.clears === undefined) return;
  visit((query) => {
    for (const name of [target.name, target.dataset.clears]) query.delete(name);
    if (target.value) query.set(target.name, target.value);
  });
});

whenPresent("change", (form) => {
  const { kind, part, task, other, value } = form.elements;

  function showFields() {
    const lever = kind.selectedOptions[0].dataset;
    for (const field of [part, task, other, value]) field.disabled = field.hidden = !lever.fields.includes(field.name);
    const now = part.hidden ? null : part.selectedOptions[0].dataset[kind.value];
    value.placeholder = now ? `Now ${now}` : (lever.hint ?? "");
    value.title = lever.hint ?? "";
    task.placeholder = lever.task ?? "Task";
    other.placeholder = lever.other ?? "Other task";
  }

  form.addEventListener("change", showFields);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const subject = part.hidden ? task.value : part.value;
    const text = other.hidden ? `${subject && `${subject}=`}${value.value}` : `${subject},${other.value}`;
    visit((query) => {
      // The page's own list, which leaves out one that was refused.
      const kept = new URLSearchParams(document.getElementById("what-if").dataset.changes);
      for (const { value: lever } of kind.options) query.delete(lever);
      for (const [lever, change] of [...kept, [kind.value, text]]) query.append(lever, change);
    });
  });
  showFields();
});
