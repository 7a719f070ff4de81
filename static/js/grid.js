// The grid is one stop for the Tab key. The arrow keys move within it, and a line below it reads out the cell.

const STEPS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
const grid = () => document.getElementById("cells");

function readOut({ target }) {
  const link = target.closest?.("#cells a[aria-label]");
  if (!link) return;
  const cell = link.parentElement;
  const isOfATask = Boolean(cell.closest("tbody"));
  const run = cell.dataset.run ? "" : `${grid().rows[0].cells[cell.cellIndex].dataset.run}: `;
  const name = Object.assign(document.createElement("b"), { textContent: isOfATask ? `${cell.parentElement.cells[0].title} ` : "" });
  document.getElementById("readout").replaceChildren(name, run + link.ariaLabel);
}

function linkAfter(cell, [down, right]) {
  for (let [row, column] = [cell.parentElement.rowIndex, cell.cellIndex]; ; ) {
    const next = grid().rows[(row += down)]?.cells[(column += right)];
    if (!next || next.querySelector("a")) return next?.querySelector("a");
  }
}

function showLatest() {
  document.getElementById("grid-frame")?.scrollTo({ left: 1e6 });
}

document.addEventListener("keydown", (event) => {
  if (!STEPS[event.key] || event.altKey || !grid()?.contains(event.target)) return;
  event.preventDefault();
  const cell = event.target.closest("td, th");
  (cell ? linkAfter(cell, STEPS[event.key]) : [...grid().rows[0].querySelectorAll("a")].at(-1))?.focus();
});
document.addEventListener("mouseover", readOut);
document.addEventListener("focusin", readOut);
showLatest();
