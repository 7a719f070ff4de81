// Text on the chart. The axis counts seconds since the run's start, so a change of the clocks distorts nothing.
const MINUTE = 60;
const HOUR = 3600;
const DAY = 86400;
const TICK_STEPS = [0.001, 0.005, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30]
  .concat([1, 2, 5, 10, 15, 30].map((minutes) => minutes * MINUTE))
  .concat([1, 2, 3, 6, 12].map((hours) => hours * HOUR))
  .concat([1, 2, 4, 7, 14, 30, 90, 365].map((days) => days * DAY));

// Plotly reads its labels as markup, and its hover texts as templates.
export function escaped(text) {
  return text.replace(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`);
}

// Reads as `duration` in monitor/lib/wording.py does.
export function duration(seconds) {
  const two = (number) => String(number).padStart(2, "0");
  if (seconds < 0.0005) return "0 s";
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 9.95) return `${Number(seconds.toFixed(1))} s`;
  const whole = Math.round(seconds);
  if (whole < MINUTE) return `${whole} s`;
  if (whole < HOUR) return `${Math.floor(whole / 60)} min${whole % 60 ? ` ${two(whole % 60)} s` : ""}`;
  const minutes = Math.round(seconds / MINUTE);
  if (minutes < 48 * 60) return `${Math.floor(minutes / 60)} h ${two(minutes % 60)} min`;
  const hours = Math.round(seconds / HOUR);
  return `${Math.floor(hours / 24)} d ${two(hours % 24)} h`;
}

export function durationTicks(top, most) {
  const step = TICK_STEPS.find((candidate) => top / candidate <= most + 1) ?? top;
  const tickvals = Array.from({ length: Math.floor(top / step) + 1 }, (_, index) => index * step);
  return { tickvals, ticktext: tickvals.map((seconds) => (seconds ? duration(seconds).replace(" 00 min", "") : "0")) };
}

export class Clock {
  constructor(origin, timeZone) {
    this.origin = origin;
    // Swedish writes dates and times as ISO 8601 does.
    this.format = new Intl.DateTimeFormat("sv", { timeZone, dateStyle: "short", timeStyle: "medium" });
  }

  // "2026-03-14 01:00:02.250"
  stamp(offset) {
    const milliseconds = Math.round((this.origin + offset) * 1000);
    return `${this.format.format(milliseconds)}.${String(milliseconds % 1000).padStart(3, "0")}`;
  }

  time(offset) {
    return this.stamp(offset).slice(11, 19);
  }

  ticks([from, to], most) {
    const step = TICK_STEPS.find((candidate) => (to - from) / candidate <= most) ?? (to - from) / most;
    const local = Date.parse(`${this.stamp(from).replace(" ", "T")}Z`) / 1000;
    const first = from + (Math.ceil(local / step) * step - local);
    const tickvals = Array.from({ length: Math.floor((to - first) / step) + 1 }, (_, index) => first + index * step);
    const end = step < 0.1 ? 23 : step < 1 ? 21 : step < MINUTE ? 19 : 16;
    const label = (offset) => this.stamp(offset + step / 1000).slice(to - from > 300 * DAY ? 0 : to - from > DAY ? 5 : 11, step >= DAY ? 10 : end);
    return { tickvals, ticktext: tickvals.map(label) };
  }
}
