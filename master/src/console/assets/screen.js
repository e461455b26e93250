// Draws a terminal from the master's frames, which hold only text and colours.

/**
 * @typedef {[text: string, styles?: string, colour?: Colour, background?: Colour]} Span
 * @typedef {number | string | null} Colour
 * @typedef {{height: number, rows: [number, Span[]][], scrolled: Span[][]}} Frame
 */

const SCROLLBACK = 2000;

/** @param {Colour | undefined} colour */
function css(colour) {
  if (typeof colour !== "number") return colour ?? "";
  if (colour < 16) return `var(--ansi-${colour})`;
  const level = (/** @type {number} */ step) => (step % 6 ? 55 + 40 * (step % 6) : 0);
  const cube = colour - 16;
  const parts = colour < 232 ? [cube / 36, cube / 6, cube].map(Math.floor).map(level) : Array(3).fill(10 * cube - 2152);
  return `rgb(${parts.join(" ")})`;
}

/** @param {Span[]} spans */
function rowOf(spans) {
  const row = document.createElement("div");
  for (const [text, styles = "", colour, background] of spans) {
    const span = Object.assign(document.createElement("span"), { textContent: text, className: styles });
    span.style.setProperty("--ink", css(colour));
    span.style.setProperty("--paper", css(background));
    row.append(span);
  }
  return row;
}

export class Screen {
  /** @param {HTMLElement} place */
  constructor(place) {
    this.place = place;
    this.history = document.createElement("div");
    this.rows = document.createElement("div");
    place.replaceChildren(this.history, this.rows);
  }

  /** @param {Frame} frame */
  draw({ height, rows, scrolled }) {
    const view = this.place.parentElement ?? this.place;
    const isAtEnd = view.scrollHeight - view.scrollTop - view.clientHeight < 40;
    this.history.append(...scrolled.map(rowOf));
    while (this.history.childElementCount > SCROLLBACK) this.history.firstChild?.remove();
    while (this.rows.childElementCount > height) this.rows.lastChild?.remove();
    while (this.rows.childElementCount < height) this.rows.append(rowOf([]));
    for (const [at, spans] of rows) this.rows.children[at].replaceWith(rowOf(spans));
    if (isAtEnd) view.scrollTop = view.scrollHeight;
  }
}
