// Fits long names into a width so that they can still be told apart.

const HEAD = 0.25; // of the room; the rest goes to the end, where most names differ
const [BEFORE_DIFFERENCE, AFTER_DIFFERENCE] = [2, 8]; // letters
const PER_DIFFERENCE = 3.5; // ems; with less, a name would be all ellipses
const MOST_ROUNDS = 6;
const LONGEST_SCRAP = 4; // of a word
const MOST_REMEMBERED = 100_000;
const known = new Map();
const WORD_BREAK = /[\s_./:-]/;
const pen = Object.assign(document.createElement("canvas").getContext("2d"), { textRendering: "geometricPrecision" });

// Gives each name's pieces, which are shown and left out by turns. `size` is the font's, and `bold` has some of the names.
export function shortNames(names, room, size, bold = new Set()) {
  const [plainWidth, boldWidth] = [400, 600].map((weight) => letterWidths(`${weight} ${size}px ${getComputedStyle(document.body).fontFamily}`));
  const differences = new Map(names.map((name) => [name, []])); // the places that each must show
  const mostDifferences = Math.max(Math.floor(room / (size * PER_DIFFERENCE)), 1);
  const distinct = [...differences.keys()];
  const cut = (name, inBold) => remembered(
    `${room} ${size} ${inBold} ${differences.get(name)} ${name}`,
    () => piecesOf(name, differences.get(name), room, inBold ? boldWidth : plainWidth, size),
  );
  // Showing one difference may hide another, so it takes rounds. They go by bold, which shows the fewest letters.
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const groups = [...Map.groupBy(distinct, (name) => asText(cut(name, true))).values()].filter((alike) => alike.length > 1);
    if (!groups.length) break;
    for (const alike of groups) {
      const at = firstDifference(alike);
      for (const name of alike) differences.set(name, [...new Set([at, ...differences.get(name)])].slice(0, mostDifferences));
    }
  }
  return new Map(distinct.map((name) => [name, cut(name, bold.has(name))]));
}

// A live page asks for the same names at every update.
function remembered(key, make) {
  if (known.size > MOST_REMEMBERED) known.clear();
  if (!known.has(key)) known.set(key, make());
  return known.get(key);
}

export function asText(pieces) {
  return pieces.map((piece, at) => (at % 2 ? "…" : piece)).join("");
}

// What is left out stays in the page, for screen readers and the browser's search.
export function asNodes(pieces) {
  return pieces.map((piece, at) => (at % 2 ? Object.assign(document.createElement("i"), { className: "left-out", textContent: piece }) : piece));
}

function letterWidths(font) {
  const widths = {};
  return (letter) => (widths[letter] ??= Object.assign(pen, { font }).measureText(letter).width);
}

function firstDifference(names) {
  const spelt = names.map((name) => [...name]);
  let at = 0;
  while (spelt.every((letters) => letters[at] === spelt[0][at])) at++;
  return at;
}

function piecesOf(name, differences, room, widthOf, ellipsis) {
  const letters = [...name];
  if (letters.reduce((sum, letter) => sum + widthOf(letter), 0) <= room) return [name];
  const shown = new Set();
  let left = room - ellipsis * (differences.length + 1);

  // Shows up to `most` letters from one on, in a direction, while they fit into `width`.
  function show(from, step, width, most = Infinity) {
    const floor = Math.max(left - width, 0);
    for (let at = from; letters[at] && Math.abs(at - from) < most; at += step) {
      if (shown.has(at)) continue;
      if (left - widthOf(letters[at]) < floor) return;
      left -= widthOf(letters[at]);
      shown.add(at);
    }
  }

  for (const at of differences) show(at, 1, left, 1);
  for (const at of differences) show(at, 1, left, AFTER_DIFFERENCE);
  for (const at of differences) show(at - 1, -1, left, BEFORE_DIFFERENCE);
  show(0, 1, room * HEAD);
  show(letters.length - 1, -1, left);
  if (!differences.length) {
    // The end reads better from the start of a word, if one is near.
    const first = letters.findLastIndex((_, at) => !shown.has(at)) + 1;
    const word = letters.findIndex((letter, at) => at >= first && WORD_BREAK.test(letters[at - 1]) && !WORD_BREAK.test(letter));
    if (word - first <= LONGEST_SCRAP) for (let at = first; at < word; at++) shown.delete(at);
  }
  const pieces = [""];
  letters.forEach((letter, at) => {
    if (shown.has(at) !== (pieces.length % 2 === 1)) pieces.push("");
    pieces[pieces.length - 1] += letter;
  });
  return pieces;
}
