// Keeps the page current by asking for it again, and says so when it cannot.

import { morphChildren, parsePage } from "./morph.js";

const PATIENCE = 20_000;
const RETRY = 2000;
/** How the master, or a proxy, refuses a long address. */
const TOO_LONG = [414, 431];

/**
 * An element that the master's page is known to have.
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} kind
 * @param {ParentNode} within
 */
export function one(selector, kind, within = document) {
  const found = within.querySelector(selector);
  if (found instanceof kind) return found;
  throw new Error(`the page has no ${selector}`);
}

export const main = one("#main", HTMLElement);
const banner = one("#link", HTMLElement);

/**
 * @param {"" | "away" | "ended" | "long"} state
 */
export function showLink(state) {
  if (banner.className === state) return;
  banner.className = state;
  const since = new Date().toLocaleTimeString([], { timeStyle: "short" });
  if (state === "away") {
    banner.replaceChildren(
      `The master does not answer, so this page shows how things stood at ${since}. It keeps trying. ` +
        "If this lasts, check your network, and that pinch-master is running.",
    );
  } else if (state === "ended") {
    const link = Object.assign(document.createElement("a"), { href: "./", textContent: "Sign in again" });
    link.addEventListener("click", (event) => {
      event.preventDefault();
      location.reload();
    });
    banner.replaceChildren("Your session has ended, so this page no longer changes. ", link);
  } else if (state === "long") {
    banner.replaceChildren("This search is too long for a page's address. Paste it as the target on Run, or search by a label.");
  } else {
    banner.replaceChildren();
  }
}

/**
 * Gives no page if the one that is known still stands. It throws when the master is away or the session
 * has ended, and the banner then says which.
 * @param {string} url
 * @param {RequestInit} options
 */
export async function fetchPage(url, options = {}) {
  let response, page;
  try {
    response = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE), ...options });
    page = response.status === 304 ? null : parsePage(await response.text());
    // A proxy answers with a page of its own while the master is away.
    if (page && !page.body.dataset.version) throw new Error("that is not the master's answer");
  } catch (error) {
    showLink(TOO_LONG.includes(response?.status ?? 0) ? "long" : "away");
    throw error;
  }
  showLink(response.status === 401 ? "ended" : "");
  if (response.status === 401) throw new Error("the session has ended");
  return { response, page, content: page && one("#main", HTMLElement, page) };
}

/**
 * Tells the scripts that there may be new elements for them.
 * @param {Element} place
 * @param {Element} content
 */
export function show(place, content) {
  morphChildren(place, content);
  document.dispatchEvent(new Event("shown"));
}

let tag = "";
let turn = 0;
let timer = 0;

export async function refresh() {
  const [mine, began] = [++turn, performance.now()];
  clearTimeout(timer);
  try {
    const { response, page, content } = await fetchPage(location.href, { headers: { "If-None-Match": tag } });
    if (mine !== turn) return;
    if (page && content) {
      // The master has been upgraded.
      if (page.body.dataset.version !== document.body.dataset.version) return location.reload();
      tag = response.headers.get("ETag") ?? "";
      main.dataset.every = content.dataset.every;
      document.title = page.title;
      show(one("#side", HTMLElement), page.querySelector("#side") ?? document.createElement("header"));
      show(main, content);
    }
    // A page that is slow to make is asked for less often, so that no tab keeps the master busy.
    plan(Math.min(5 * (performance.now() - began), 30_000));
  } catch {
    if (mine === turn && banner.className === "away") plan(RETRY, RETRY);
  }
}

function plan(least = 0, every = 1000 * Number(main.dataset.every)) {
  clearTimeout(timer);
  if (every > 0) timer = setTimeout(() => document.hidden || refresh(), Math.max(every, least));
}

export function stayLive() {
  const resume = () => document.hidden || main.dataset.every === "0" || refresh();
  document.addEventListener("visibilitychange", resume);
  addEventListener("online", resume);
  addEventListener("pageshow", (event) => event.persisted && resume());
  plan();
}

/** Fills the parts that a page has left for later, once each is in view. */
export function loadParts() {
  for (const part of document.querySelectorAll("[data-load]:not([aria-busy], details:not([open]) *)")) {
    part.setAttribute("aria-busy", "true");
    fetchPage(part.getAttribute("data-load") ?? "", { signal: null }).then(
      ({ content }) => {
        part.setAttribute("aria-busy", "false");
        if (content) show(part, content);
      },
      // The next refresh that works tries again.
      () => part.removeAttribute("aria-busy"),
    );
  }
}
