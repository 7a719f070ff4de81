// The content of a live page: replaced in place, by a step of the reader's or by a refresh.

import { morph } from "./morph.js";

export const content = document.getElementById("live");
const { audience } = document.getElementById("live-status").dataset;
let steps = 0;
let stepping = 0;

function show(fresh) {
  morph(content, fresh);
  htmx.process(content);
}

export function addressWith(changes) {
  const address = new URL(location);
  for (const [name, value] of Object.entries(changes)) {
    address.searchParams.delete(name);
    for (const item of [value ?? []].flat()) address.searchParams.append(name, item);
  }
  return address.pathname + address.search;
}

export function go(changes, how = "push") {
  const path = addressWith(changes);
  return htmx.ajax("get", path, { source: content, [how]: path });
}

// Gives "shown", "overtaken" by a step of the reader's, or "gone". Throws if the console does not answer.
export async function refresh(asOf) {
  if (stepping) return "overtaken";
  const before = steps;
  const headers = { "HX-Request": "true", "HX-Current-URL": location.href, "Tasker-As-Of": asOf, "Tasker-Audience": audience };
  const reply = await fetch(location.href, { headers, cache: "no-store", signal: AbortSignal.timeout(60_000) });
  const text = await reply.text();
  if (reply.headers.has("HX-Redirect")) location.assign(reply.headers.get("HX-Redirect"));
  if (reply.redirected) location.assign(reply.url);
  if (reply.status === 404) return "gone";
  // The zone and the role also shape what lies around the content.
  if ((reply.headers.get("Tasker-Audience") ?? audience) !== audience) location.reload();
  const template = Object.assign(document.createElement("template"), { innerHTML: text });
  const fresh = template.content.getElementById("live");
  if (!fresh) throw new Error(`The console answered ${reply.status}`);
  if (steps !== before) return "overtaken";
  show(fresh);
  document.dispatchEvent(new Event("refreshed"));
  return "shown";
}

htmx.defineExtension("morph", {
  handleSwap(style, target, fragment) {
    if (style === "morph") show(fragment.querySelector("#live"));
    return style === "morph";
  },
});
content.addEventListener("htmx:beforeSend", ({ detail }) => {
  steps++;
  stepping++;
  detail.xhr.addEventListener("loadend", () => stepping--);
});
