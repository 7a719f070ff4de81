// Which part of the graph is in view, and the gestures that move it. A point is on screen at x + scale * its own.

const LARGEST = 2;
const MARGIN = 36;
const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

export function scaleToFit(size, room) {
  return Math.min(room.width / size.width, room.height / size.height, 1);
}

export class View {
  x = 0;
  y = 0;
  scale = 1;
  size = { width: 1, height: 1 };
  fitted = true; // it shows the whole graph, and keeps doing so as that or the frame changes

  constructor(frame, moved) {
    Object.assign(this, { frame, moved });
    this.#followPointers();
    frame.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : event.ctrlKey ? 0.01 : 0.002)), this.#place(event));
    }, { passive: false });
    frame.addEventListener("keydown", (event) => {
      const [dx, dy] = ARROWS[event.key] ?? [];
      const action = { "+": () => this.zoom(1.4), "=": () => this.zoom(1.4), "-": () => this.zoom(1 / 1.4), 0: () => this.fit() }[event.key];
      if (event.ctrlKey || event.metaKey || (dx === undefined && !action)) return;
      event.preventDefault();
      action ? action() : this.pan(90 * dx, 90 * dy);
    });
  }

  get room() {
    return { width: this.frame.clientWidth - MARGIN, height: this.frame.clientHeight - 2 * MARGIN };
  }

  get whole() {
    return scaleToFit(this.size, this.room);
  }

  fit() {
    this.centre(this.size.width / 2, this.size.height / 2, this.whole);
    this.fitted = true;
  }

  centre(x, y, scale = this.scale) {
    this.#set(this.frame.clientWidth / 2 - x * scale, this.frame.clientHeight / 2 + 8 - y * scale, scale);
  }

  pan(dx, dy) {
    this.#set(this.x + dx, this.y + dy, this.scale);
  }

  zoom(factor, [x, y] = [this.frame.clientWidth / 2, this.frame.clientHeight / 2]) {
    const scale = Math.min(Math.max(this.scale * factor, this.whole * 0.8), LARGEST);
    this.#set(x - ((x - this.x) * scale) / this.scale, y - ((y - this.y) * scale) / this.scale, scale);
  }

  // The point of the graph under a pointer.
  under(event) {
    const [x, y] = this.#place(event);
    return [(x - this.x) / this.scale, (y - this.y) / this.scale];
  }

  #set(x, y, scale) {
    if (x === this.x && y === this.y && scale === this.scale) return;
    Object.assign(this, { x, y, scale, fitted: false });
    this.moved();
  }

  #place({ clientX, clientY }) {
    const { left, top } = this.frame.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  #followPointers() {
    const pointers = new Map();
    let travelled = 0;
    this.frame.addEventListener("pointerdown", (event) => {
      if (event.button === 0) pointers.set(event.pointerId, this.#place(event));
      travelled = 0;
    });
    this.frame.addEventListener("pointermove", (event) => {
      if (!event.buttons) pointers.delete(event.pointerId);
      if (!pointers.has(event.pointerId)) return;
      const [before, now] = [pointers.get(event.pointerId), this.#place(event)];
      const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
      const apart = ([x, y], [x2, y2]) => Math.hypot(x - x2, y - y2);
      if ((travelled += apart(before, now)) < 5) return;
      pointers.set(event.pointerId, now);
      this.frame.setPointerCapture(event.pointerId);
      other ? this.zoom(apart(now, other) / apart(before, other), other) : this.pan(now[0] - before[0], now[1] - before[1]);
    });
    for (const type of ["pointerup", "pointercancel"]) this.frame.addEventListener(type, ({ pointerId }) => pointers.delete(pointerId));
    // The end of a drag is no click.
    this.frame.addEventListener("click", (event) => {
      if (travelled < 5 || !event.detail) return;
      event.preventDefault();
      event.stopImmediatePropagation();
    }, { capture: true });
  }
}
