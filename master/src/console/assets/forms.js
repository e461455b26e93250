// Forms that answer as they are filled in, and those that open over the page.

import { fetchPage, main, one, refresh, show } from "./live.js";

const TYPING_PAUSE = 200;
const dialog = one("#dialog", HTMLDialogElement);
const toast = one("#toast", HTMLElement);

let toastTimer = 0;

/** @param {string} words */
export function say(words) {
  toast.textContent = words;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.replaceChildren(), 4000);
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
function fieldsOf(form, button = null) {
  const given = [...new FormData(form, button)].filter(([, value]) => value !== "");
  return new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
}

/** @param {HTMLFormElement} form */
const addressOf = (form) => new URL(form.getAttribute("action") ?? "", document.baseURI);

/**
 * A search lives in the page's address.
 * @param {HTMLFormElement} form
 */
function search(form) {
  const [address, fields] = [addressOf(form), fieldsOf(form)];
  // Columns that are as the master chose them need not lengthen the address.
  if (!new URLSearchParams(location.search).has("column") && !form.querySelector("[data-changed]")) {
    fields.delete("column");
  }
  address.search = fields.toString();
  history.replaceState(null, "", address);
  return refresh();
}

let turn = 0;
let typing = 0;
let isSending = false;

/**
 * Without a button, the master only shows what the form would do.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
async function post(form, button) {
  const [mine, place] = [++turn, dialog.contains(form) ? dialog : main];
  // An action may take long, as a release of a large tree does.
  const options = { method: "POST", body: fieldsOf(form, button), ...(button && { signal: null }) };
  const { response, content } = await fetchPage(addressOf(form).href, options);
  if (response.redirected) {
    // Going back then finds the Run form as it was sent.
    const jid = place === main && /jobs\/(\d+)$/.exec(response.url)?.[1];
    if (jid) history.replaceState(null, "", `run?like=${jid}`);
    return location.assign(response.url);
  }
  if (!content || (!button && (mine !== turn || !form.isConnected))) return;
  const done = content.querySelector("[data-done]")?.getAttribute("data-done");
  if (done && place === dialog) {
    dialog.close();
    say(done);
  } else {
    show(place, content);
    // A token is shown only once, so it must be seen even if its form was closed meanwhile.
    if (button && place === dialog && !dialog.open) dialog.showModal();
    if (button) place.querySelector("#question, #fault")?.scrollIntoView({ block: "center" });
    // A second press of Enter must neither agree nor close what is shown once.
    const safest = place.querySelector("#not-yet, #done [data-copy], #done .primary");
    if (button && safest instanceof HTMLElement) safest.focus();
  }
  if (button && place === dialog) await refresh();
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
async function send(form, button) {
  isSending = true;
  form.setAttribute("aria-busy", "true");
  try {
    await post(form, button);
  } catch {
    const fault = Object.assign(document.createElement("p"), { id: "fault", className: "notice bad", role: "alert" });
    fault.textContent = document.querySelector("#link.ended")
      ? "Your session has ended, so nothing was done. Sign in again, in another tab to keep this form."
      : "The master has not answered, so this may or may not have been done. Look before you send it again.";
    form.querySelector("#fault")?.remove();
    form.querySelector("#form-buttons")?.before(fault);
  } finally {
    isSending = false;
    form.removeAttribute("aria-busy");
  }
}

/** @param {HTMLAnchorElement} link */
async function open(link) {
  const { content } = await fetchPage(link.href);
  if (!content || dialog.open) return;
  const menu = link.closest("details");
  menu?.removeAttribute("open");
  menu?.querySelector("summary")?.focus();
  dialog.replaceChildren();
  show(dialog, content);
  dialog.showModal();
  /** @type {HTMLElement | null} */ (dialog.querySelector(".field input") ?? dialog.querySelector("[data-close]"))?.focus();
}

export function enhanceForms() {
  document.addEventListener("input", ({ target }) => {
    if (!(target instanceof Element)) return;
    const form = target.closest("form[data-preview]");
    if (!(form instanceof HTMLFormElement) || isSending) return;
    clearTimeout(typing);
    if (target.matches("[name=column]")) {
      target.setAttribute("data-changed", "");
      search(form);
      return;
    }
    // What was asked about is no longer what the form says.
    form.querySelector("#agree")?.remove();
    const preview = () => (form.method === "get" ? search(form) : post(form, null).catch(() => {}));
    typing = setTimeout(preview, TYPING_PAUSE);
  });
  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (!(form instanceof HTMLFormElement && form.matches("[data-preview]"))) return;
    event.preventDefault();
    clearTimeout(typing);
    if (form.method === "get") search(form);
    else if (!isSending) send(form, event.submitter);
  });
  document.addEventListener("click", (event) => {
    // The question may come up under the second half of a double click.
    if (event.detail > 1 && event.target instanceof Element && event.target.closest("#agree")) event.preventDefault();
    const link = event.target instanceof Element && event.target.closest("a[data-dialog], dialog a[data-close]");
    if (!(link instanceof HTMLAnchorElement) || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (link.matches("[data-close]")) dialog.close();
    else open(link).catch(() => {});
  });
  dialog.addEventListener("close", () => dialog.open || dialog.replaceChildren());
}
