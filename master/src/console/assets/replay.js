// Plays a recorded terminal.

import { one } from "./live.js";
import { Screen } from "./screen.js";

/** A pause in the session is played as at most this many seconds. */
const LONGEST_PAUSE = 2;
/** Characters of frames that are kept. The rest of a longer recording is only in its download. */
const MOST = 32_000_000;

/** @typedef {import("./screen.js").Frame & {time: number}} Frame */

/**
 * Says whether that is all of them.
 * @param {string} url
 * @param {Frame[]} frames
 */
async function read(url, frames) {
  const response = await fetch(url);
  if (!response.ok || !response.body) throw new Error(response.statusText);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let [rest, length] = ["", 0]; length < MOST; ) {
    const { done, value } = await reader.read();
    if (done) return true;
    const lines = (rest + value).split("\n");
    [rest, length] = [lines.pop() ?? "", length + value.length];
    for (const line of lines) frames.push(JSON.parse(line));
  }
  await reader.cancel();
  return false;
}

/** @param {number} seconds */
const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

/** @param {HTMLElement} part */
export async function start(part) {
  const [button, slider] = [one("[data-play]", HTMLButtonElement, part), one("input", HTMLInputElement, part)];
  const [status, place] = ["[role=status]", "pre"].map((it) => one(it, HTMLElement, part));
  /** @type {Frame[]} */
  const frames = [];
  let isWhole;
  try {
    isWhole = await read(part.dataset.replay ?? "", frames);
  } catch {
    status.textContent = "The recording could not be read. Reload the page to try again.";
    return;
  }
  const last = frames.length - 1;
  if (last < 0) {
    status.textContent = "The session showed nothing.";
    return;
  }
  let [screen, shown, timer] = [new Screen(place), -1, 0];

  /** @param {number} at */
  function seek(at) {
    if (at < shown) [screen, shown] = [new Screen(place), -1];
    // Frames hold only what has changed, so those on the way are folded into one.
    const between = frames.slice(shown + 1, at + 1);
    const { height, time } = frames[at];
    const rows = [...new Map(between.flatMap((frame) => frame.rows))].filter(([row]) => row < height);
    screen.draw({ height, rows, scrolled: between.flatMap((frame) => frame.scrolled).slice(-2000) });
    [shown, slider.value] = [at, String(at)];
    status.textContent = `${clock(time)} of ${clock(frames[last].time)}${note}`;
  }

  function pause() {
    clearTimeout(timer);
    [timer, button.textContent] = [0, "Play"];
  }

  function play() {
    seek(shown === last ? 0 : shown + 1);
    if (shown === last) return pause();
    button.textContent = "Pause";
    timer = setTimeout(play, 1000 * Math.min(frames[shown + 1].time - frames[shown].time, LONGEST_PAUSE));
  }

  const note = isWhole ? "" : "; download it for the rest";
  button.addEventListener("click", () => (timer ? pause() : play()));
  slider.addEventListener("input", () => {
    pause();
    seek(Number(slider.value));
  });
  [slider.max, button.disabled] = [String(last), false];
  seek(last);
}
