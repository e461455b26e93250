// A live terminal: sends keys, and draws what comes back.

import { one } from "./live.js";
import { Screen } from "./screen.js";

/** Characters in one message, so that it is far below the master's limit. */
const PIECE = 4000;

/** @type {Record<string, string>} */
const LETTERS = { ArrowUp: "A", ArrowDown: "B", ArrowRight: "C", ArrowLeft: "D", Home: "H", End: "F" };
/** @type {Record<string, string>} */
const FUNCTIONS = { F1: "P", F2: "Q", F3: "R", F4: "S" };
/** @type {Record<string, number>} */
const NUMBERS = {
  Insert: 2, Delete: 3, PageUp: 5, PageDown: 6, F5: 15, F6: 17, F7: 18, F8: 19, F9: 20, F10: 21, F11: 23, F12: 24,
};
/** @type {Record<string, string>} */
const PLAIN = { Enter: "\r", Backspace: "\x7f", Tab: "\t", Escape: "\x1b" };

/**
 * What an xterm sends for a key that is not text.
 * @param {Partial<KeyboardEvent> & {key: string}} event
 * @param {boolean} applicationKeys
 */
function sequence({ key, ctrlKey, altKey, shiftKey, metaKey }, applicationKeys) {
  const held = 1 + (shiftKey ? 1 : 0) + (altKey ? 2 : 0) + (ctrlKey ? 4 : 0);
  // These are the browser's: leaving the terminal, copying and pasting.
  if (metaKey || (shiftKey && (key === "Tab" || key === "Insert" || (ctrlKey && /^[cv]$/i.test(key))))) return "";
  const letter = LETTERS[key] ?? FUNCTIONS[key];
  if (letter && held > 1) return `\x1b[1;${held}${letter}`;
  if (letter) return `\x1b${applicationKeys || key in FUNCTIONS ? "O" : "["}${letter}`;
  if (key in NUMBERS) return `\x1b[${NUMBERS[key]}${held > 1 ? `;${held}` : ""}~`;
  if (key in PLAIN) return (altKey ? "\x1b" : "") + PLAIN[key];
  // Both together are AltGr, which types text.
  if (ctrlKey && !altKey && /^[ @-_a-z]$/.test(key)) return String.fromCharCode(key.charCodeAt(0) & 31);
  return altKey && !ctrlKey && /^[a-z.]$/.test(key) ? `\x1b${key}` : "";
}

/** @param {HTMLElement} view */
function sizeOf(view) {
  const probe = Object.assign(document.createElement("pre"), { className: "probe", textContent: "0".repeat(100) });
  view.append(probe);
  const { width, height } = probe.getBoundingClientRect();
  probe.remove();
  const padding = 2 * parseFloat(getComputedStyle(view).paddingLeft);
  return [(view.clientWidth - padding) / (width / 100), (view.clientHeight - padding) / height].map(Math.floor);
}

/** @param {HTMLElement} part */
export function start(part) {
  const [view, status, keys] = [".screen", "[role=status]", ".keys"].map((it) => one(it, HTMLElement, part));
  const [open, end] = ["[data-open]", "[data-end]"].map((it) => one(it, HTMLButtonElement, part));
  const input = one("textarea", HTMLTextAreaElement, part);
  /** @type {WebSocket | undefined} */
  let socket;
  let modes = { applicationKeys: false, bracketedPaste: false };
  let early = "";

  /** @param {string} text */
  function type(text) {
    if (socket?.readyState === WebSocket.CONNECTING) early += text;
    if (socket?.readyState !== WebSocket.OPEN) return;
    const characters = [...text];
    for (let at = 0; at < characters.length; at += PIECE) {
      socket.send(JSON.stringify({ keys: characters.slice(at, at + PIECE).join("") }));
    }
    view.scrollTop = view.scrollHeight;
  }

  /** @param {string} why */
  function finish(why) {
    const hadFocus = part.contains(document.activeElement);
    socket?.close();
    socket = undefined;
    status.textContent = why;
    [open.hidden, end.hidden, keys.hidden, input.disabled] = [false, true, true, true];
    if (hadFocus) open.focus();
  }

  open.addEventListener("click", () => {
    [open.hidden, end.hidden, keys.hidden, view.hidden, input.disabled] = [true, false, false, false, false];
    const [screen, [columns, rows]] = [new Screen(one("pre", HTMLElement, view)), sizeOf(view)];
    const address = new URL(`${part.dataset.terminal}?columns=${columns}&rows=${rows}`, document.baseURI);
    const mine = (socket = new WebSocket(address.href.replace(/^http/, "ws")));
    [status.textContent, early] = ["Reaching the device…", ""];
    let wasUp = false;
    mine.onopen = () => type(early);
    mine.onmessage = ({ data }) => {
      const frame = JSON.parse(data);
      if (frame.ended) return finish(frame.ended);
      modes = frame;
      screen.draw(frame);
      wasUp ||= frame.link === "up";
      const words = frame.link === "up" ? "Connected." : "The device's link is away. What you type is kept for it.";
      if (wasUp && status.textContent !== words) status.textContent = words;
    };
    mine.onclose = () => {
      if (socket === mine) finish("The connection to the master has ended, and the shell with it. Open a new one.");
    };
    input.focus();
  });
  end.addEventListener("click", () => finish("You have ended the shell."));
  view.addEventListener("click", () => getSelection()?.isCollapsed && input.focus({ preventScroll: true }));
  input.addEventListener("keydown", (event) => {
    const text = event.isComposing ? "" : sequence(event, modes.applicationKeys);
    if (!text) return;
    event.preventDefault();
    event.stopPropagation();
    type(text);
  });
  // Text comes this way, so that dead keys and a phone's keyboard work.
  for (const name of ["input", "compositionend"]) {
    input.addEventListener(name, (event) => {
      if (event instanceof InputEvent && event.isComposing) return;
      type(input.value.replaceAll("\n", "\r"));
      input.value = "";
    });
  }
  input.addEventListener("paste", (event) => {
    event.preventDefault();
    // An escape in what is pasted could end the brackets early.
    const text = (event.clipboardData?.getData("text") ?? "").replace(/\r?\n/g, "\r").replaceAll("\x1b", "");
    type(modes.bracketedPaste ? `\x1b[200~${text}\x1b[201~` : text);
  });
  keys.addEventListener("click", ({ target }) => {
    const key = target instanceof HTMLElement && target.dataset.key;
    if (!key) return;
    type(sequence({ key, ctrlKey: key.length === 1 }, modes.applicationKeys));
    input.focus();
  });
  new ResizeObserver(() => {
    if (!part.isConnected) finish("");
    if (socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ size: sizeOf(view) }));
  }).observe(view);
  addEventListener("beforeunload", (event) => socket && event.preventDefault());
  open.disabled = false;
}
