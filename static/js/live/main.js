// Keeps the page current: a socket says what has changed, and the page fetches itself again if that concerns it.

import { content, refresh } from "./page.js";

const SILENCE = 15_000; // the server speaks every five seconds
const CLOCK_SPREAD = 4_999;
const LONGEST_PAUSE = 5_000;
const status = document.getElementById("live-status");
let pause = 250;
let connected = false;
let trouble = null;
let wanted = null; // the moment up to which the page must catch up
let refreshing = false;
let currentAt = new Date();

function connect() {
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/live/`);
  let watchdog = setTimeout(lost, SILENCE);
  let greeted = false;

  function lost() {
    clearTimeout(watchdog);
    socket.onclose = socket.onmessage = null;
    socket.close();
    connected = false;
    showStatus();
    setTimeout(connect, pause * (0.75 + Math.random() / 2));
    pause = Math.min(2 * pause, LONGEST_PAUSE);
    // Where no socket gets through, the page still follows, and learns of a sign-out.
    want(Infinity);
  }

  socket.onclose = lost;
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    clearTimeout(watchdog);
    watchdog = setTimeout(lost, SILENCE);
    if (!import.meta.url.includes(message.version)) return reloadForUpgrade(message.version);
    const missed = !greeted && message.changed_at > Number(content.dataset.asOf);
    [greeted, connected, pause] = [true, message.listening, 250];
    const news = message.changed.filter(concernsUs);
    if (missed || news.some((topic) => topic !== "clock")) want(message.as_of);
    else if (news.length) setTimeout(want, turn(), message.as_of);
    showStatus();
  };
}

function concernsUs(topic) {
  const ours = content.dataset.live.split(" ");
  return topic === "*" || ours.includes(topic) || (ours.includes("runs") && /^\d/.test(topic));
}

// Pages take turns to follow the clock, or a change would wait behind them all. Viewers of one page go together.
function turn() {
  return [...location.href].reduce((sum, it) => (sum * 31 + it.codePointAt(0)) * 977 % CLOCK_SPREAD, 0);
}

function want(asOf) {
  wanted = Math.max(wanted ?? 0, asOf);
  catchUp();
}

async function catchUp() {
  if (refreshing || wanted === null || document.hidden) return;
  const asOf = wanted;
  [refreshing, wanted] = [true, null];
  const outcome = await refresh(asOf).catch(() => "failed");
  if (outcome === "shown") currentAt = new Date();
  if (outcome !== "overtaken") trouble = outcome === "shown" ? null : outcome;
  if (outcome === "overtaken" || outcome === "failed") wanted ??= asOf;
  showStatus();
  setTimeout(() => {
    refreshing = false;
    catchUp();
  }, outcome === "failed" ? 2000 : 50);
}

// Once for each version: in a rolling upgrade, the page and the socket may come from different ones.
function reloadForUpgrade(version) {
  const last = Number(sessionStorage[version] ?? 0);
  if (Date.now() - last < 60_000) return;
  sessionStorage[version] = Date.now();
  location.reload();
}

function showStatus() {
  const live = connected && !trouble;
  if (live && wanted === null) currentAt = new Date();
  const since = currentAt.toLocaleTimeString("sv", { timeZone: status.dataset.zone });
  const text = trouble === "gone" ? "This run has been removed" : live ? "Live" : `Reconnecting; as of ${since}`;
  if (status.textContent !== text) status.textContent = text;
  status.className = live ? "live" : "lost";
}

// No page waits for a forecast: one that lacks it comes at once, and asks again.
function completePending() {
  if (content.dataset.live.split(" ").includes("pending")) want(Number(content.dataset.asOf));
}

document.addEventListener("visibilitychange", catchUp);
document.addEventListener("refreshed", completePending);
completePending();
connect();
