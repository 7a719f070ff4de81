// The page's colours as Plotly needs them: resolved for the present theme.
const NAMES = ["card", "line", "line-strong", "ink", "muted", "accent", "error", "running", "success", "warning", "manual", "waiting"]
  .concat([1, 2, 3, 4, 5, 6].map((number) => `series-${number}`));
const OF_STATE = { finished: "success", skipped: "success", warning: "warning", error: "error", running: "running", held: "manual", resolved: "manual", cancelled: "manual" };

export function stateColour(state, colours) {
  return colours[OF_STATE[state] ?? "waiting"];
}

export function pageColours() {
  const probe = document.body.appendChild(document.createElement("i"));
  const colours = {};
  for (const name of NAMES) {
    probe.style.color = `var(--${name})`;
    colours[name] = getComputedStyle(probe).color;
  }
  probe.remove();
  return colours;
}

export function faded(colour, opacity) {
  return colour.replace("rgb(", "rgba(").replace(")", `, ${opacity})`);
}
