// Sends the form, and shows how far the upload, and then the import, has come.

const form = document.getElementById("upload");
const line = document.getElementById("progress");
let current = null;

function show(text, percent) {
  const [bar, words] = line.children;
  if (percent === undefined) bar.removeAttribute("value");
  else bar.value = percent;
  words.textContent = text;
}

async function follow(request, ticket, verb) {
  await new Promise((resolve) => setTimeout(resolve, 400));
  if (current !== request) return;
  const now = await fetch(`${form.dataset.progress}?ticket=${ticket}`).then((reply) => reply.json()).catch(() => ({}));
  if (current !== request) return;
  if (now.ours) show(`${verb}: ${now.percent}%${now.tasks ? `, ${now.tasks.toLocaleString("en")} tasks` : ""}`, now.percent);
  else if ("percent" in now) show(`Waiting for another import, which is at ${now.percent}%`);
  follow(request, ticket, verb);
}

export function stop() {
  current?.abort();
  [current, line.hidden] = [null, true];
}

// Gives the finished request, or null if a later one has taken its place.
export function send(fields, verb) {
  stop();
  const request = (current = new XMLHttpRequest());
  const ticket = Math.random().toString(16).slice(2, 14);
  fields.set("ticket", ticket);
  request.open("POST", form.action);
  request.setRequestHeader("HX-Request", "true");
  request.setRequestHeader("HX-Current-URL", location.href);
  request.upload.onprogress = ({ loaded, total }) => show(`Uploading: ${Math.floor((100 * loaded) / total)}%`, (100 * loaded) / total);
  request.upload.onload = () => {
    show(`${verb}…`);
    follow(request, ticket, verb);
  };
  show("Uploading…");
  line.hidden = false;
  request.send(fields);
  return new Promise((resolve) => {
    request.onabort = () => resolve(null);
    request.onload = request.onerror = () => {
      [current, line.hidden] = [null, true];
      resolve(request);
    };
  });
}
