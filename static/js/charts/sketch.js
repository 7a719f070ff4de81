// Draws a Plotly figure's horizontal bars, lines, dots and time axis as plain SVG, for the moment before Plotly has loaded.

function part(tag, attributes, text = "") {
  const element = Object.assign(document.createElementNS("http://www.w3.org/2000/svg", tag), { textContent: text });
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

export function sketch(element, traces, layout) {
  const { width, height, margin, xaxis, font } = layout;
  const [left, right, bottom] = [margin.l, width - margin.r, height - margin.b];
  const share = (value, [from, to]) => (value - from) / (to - from);
  const x = (value) => left + (right - left) * Math.min(Math.max(share(value, xaxis.range), 0), 1);
  const yOn = (name = "y") => {
    const { domain: [low, high], range } = layout[name.replace("y", "yaxis")];
    return (value) => bottom - (bottom - margin.t) * (low + (high - low) * share(value, range));
  };
  const svg = part("svg", { class: "sketch", width, height, "font-size": font.size, "text-anchor": "middle", fill: font.color });
  xaxis.tickvals.forEach((value, at) => svg.append(
    part("path", { d: `M${x(value)} 0V${bottom + 5}`, stroke: xaxis.gridcolor }),
    part("text", { x: x(value), y: bottom + 18 }, xaxis.ticktext[at]),
  ));
  svg.append(...traces.map((trace) => (trace.type === "bar" ? bars : trace.mode === "markers" ? dots : line)(trace, x, yOn(trace.yaxis))));
  element.replaceChildren(svg);
}

function bars({ base, x: lengths, y: rows, width, offset = -width / 2, marker: { color, line, pattern } }, x, y) {
  const boxes = rows.map((row, at) => `M${x(base[at])} ${y(row + offset)}H${x(base[at] + lengths[at])}V${y(row + offset + width)}H${x(base[at])}Z`);
  const fill = pattern ? { fill: pattern.fgcolor, opacity: pattern.fgopacity * pattern.solidity } : { fill: color };
  return part("path", { class: "trace", d: boxes.join(""), ...fill, stroke: line?.color ?? "none", "stroke-width": line?.width ?? 0 });
}

function dots({ x: times, y: rows, marker: { color, size } }, x, y) {
  const points = rows.map((row, at) => `M${x(times[at])} ${y(row)}h0`);
  return part("path", { d: points.join(""), stroke: color, "stroke-width": size, "stroke-linecap": "round" });
}

function line({ x: times, y: values, line: { color, width, shape }, fill, fillcolor }, x, y) {
  const points = values.map((value, at) => {
    if (value === null) return "";
    const [across, up] = [x(times[at]), y(value)];
    return !at || values[at - 1] === null ? `M${across} ${up}` : shape === "hv" ? `H${across}V${up}` : `L${across} ${up}`;
  });
  const isFilled = fill === "tozeroy";
  return part("path", { d: points.join("") + (isFilled ? `V${y(0)}` : ""), stroke: color, "stroke-width": width, fill: isFilled ? fillcolor : "none" });
}
