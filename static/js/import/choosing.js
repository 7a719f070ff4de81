// The files that were dropped or chosen, by their paths. Of a dbt folder, only the two artifacts are taken.

export const chosen = new Map();

// `found` holds a path and a way to get the file, for everything below one folder.
function worthSending(found) {
  const byPath = new Map(found.map((item) => [item.path, item]));
  const results = found.filter(({ path }) => path.endsWith("/run_results.json"));
  if (!results.length) return found.filter(({ path }) => /^\/?[^/]+\/(?!~\$)[^/]+\.(csv|tsv|xlsx|jsonl?|ndjson)$/i.test(path));
  return results.flatMap((result) => [result, byPath.get(result.path.replace(/run_results\.json$/, "manifest.json")) ?? []].flat());
}

async function below(entry) {
  if (entry.isFile) return [{ path: entry.fullPath, file: () => new Promise((resolve, reject) => entry.file(resolve, reject)) }];
  const reader = entry.createReader();
  const found = [];
  for (;;) {
    const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!entries.length) return found;
    found.push(...(await Promise.all(entries.map(below))).flat());
  }
}

export async function dropped(item) {
  const entry = item.webkitGetAsEntry();
  if (entry?.isDirectory) return worthSending(await below(entry));
  const file = item.getAsFile();
  return file ? [{ path: file.name, file: () => file }] : [];
}

export function picked(input) {
  const found = [...input.files].map((file) => ({ path: file.webkitRelativePath || file.name, file: () => file }));
  input.value = ""; // so that choosing the same file again is a change
  return input.webkitdirectory ? worthSending(found) : found;
}

// A later choice adds to the earlier ones. A file that is chosen again, changed or not, takes its own place.
export async function add(items) {
  for (const item of items) {
    const [path, file] = [item.path.replace(/^\//, ""), await item.file()];
    let name = path;
    for (let number = 2; await isAnother(chosen.get(name), file); number++) name = `${path} (${number})`;
    chosen.set(name, file);
  }
}

async function isAnother(earlier, file) {
  return earlier && (earlier.size !== file.size || earlier.lastModified !== file.lastModified) && isReadable(earlier);
}

// A browser will not send a file that has changed on disk since it was chosen.
export const isReadable = (file) => file.slice(0, 1).arrayBuffer().then(() => true, () => false);
