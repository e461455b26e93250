// Starts everything else. Every page also works without it, though it is then not live.

import { enhanceForms, say } from "./forms.js";
import { loadParts, one, stayLive } from "./live.js";

const started = new WeakSet();

/** Terminals are seldom wanted, so their scripts are fetched when one is there. */
function startParts() {
  loadParts();
  for (const part of document.querySelectorAll("[data-terminal], [data-replay]")) {
    if (started.has(part) || !(part instanceof HTMLElement)) continue;
    started.add(part);
    (part.dataset.terminal ? import("./terminal.js") : import("./replay.js")).then(({ start }) => start(part));
  }
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.className ? root.className === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.className = isDark ? "light" : "dark";
  document.cookie = `theme=${root.className}; Max-Age=31536000; Path=${new URL(document.baseURI).pathname}; SameSite=Lax`;
}

/** @param {Element} button */
async function copy(button) {
  const code = one("code", HTMLElement, button.parentElement ?? document);
  getSelection()?.selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent ?? "");
    say("Copied");
  } catch {
    // A page that has come without TLS may not write to the clipboard.
    say("Selected. Press Ctrl-C to copy it.");
  }
}

/**
 * A large map is one picture, and the master knows which device is at a place in it.
 * @param {SVGSVGElement} map
 * @param {MouseEvent} click
 */
function openCell(map, click) {
  const { x, y } = new DOMPoint(click.clientX, click.clientY).matrixTransform(map.getScreenCTM()?.inverse());
  const place = Math.floor(y) * map.viewBox.baseVal.width + Math.floor(x);
  location.assign(new URL(`${map.dataset.map}?at=${place}`, document.baseURI));
}

/** @param {Element | null} kept */
function closeMenus(kept) {
  for (const menu of document.querySelectorAll("details.menu[open]")) {
    if (menu === kept) continue;
    if (menu.contains(document.activeElement)) menu.querySelector("summary")?.focus();
    menu.removeAttribute("open");
  }
}

if (document.querySelector("#sign-in[data-fresh]")) {
  // A browser leaves the cookie out when it follows a link from another site, but not from here.
  fetch(location.href).then((response) => response.ok && location.replace(location.href.split("#")[0]));
} else if (document.querySelector("#side")) {
  document.addEventListener("click", (event) => {
    if (!(event.target instanceof Element)) return;
    closeMenus(event.target.closest("details.menu"));
    const hit = event.target.closest("[data-theme], [data-copy], [data-map]");
    if (hit instanceof SVGSVGElement) openCell(hit, event);
    else if (hit?.matches("[data-copy]")) copy(hit);
    else if (hit) switchTheme();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") closeMenus(null);
    const search = document.querySelector("[role=search] input");
    if (event.key === "/" && search instanceof HTMLElement && !document.activeElement?.matches("input, textarea, select")) {
      event.preventDefault();
      search.focus();
    }
  });
  document.addEventListener("shown", startParts);
  document.addEventListener("toggle", startParts, true);
  // On a phone these are rows that scroll.
  for (const current of document.querySelectorAll("nav [aria-current]")) {
    const row = current.parentElement;
    if (row) row.scrollLeft = current.getBoundingClientRect().left - row.clientWidth / 3;
  }
  enhanceForms();
  startParts();
  stayLive();
}
