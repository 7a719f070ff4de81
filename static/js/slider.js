// The slider that shows a run as it stood at any moment.

import { Clock } from "./charts/format.js";
import { go } from "./live/page.js";

let timer;
let stepped = false;

document.addEventListener("input", ({ target }) => {
  if (target.id !== "moment-slider") return;
  const [from, to, share] = [Number(target.dataset.from), Number(target.dataset.to), target.value / target.max];
  const moment = from + (to - from) * share;
  if (share < 1) document.getElementById("moment-text").textContent = new Clock(moment, target.dataset.zone).stamp(0).slice(0, 19);
  clearTimeout(timer);
  timer = setTimeout(() => {
    // One slide is one step of the back button.
    go({ at: share < 1 ? new Date(Math.ceil(moment * 1000)).toISOString() : null }, stepped ? "replace" : "push");
    stepped = true;
  }, 120);
});
document.addEventListener("focusout", () => (stepped = false));
