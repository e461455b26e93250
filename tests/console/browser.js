// Headless Chromium, with tabs that remember anything that goes wrong in them.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

import axe from "axe-core";
import { chromium } from "playwright-core";

import { PATIENCE } from "./fleet.js";

export function launch() {
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, timeout: 3 * PATIENCE });
}

/** A tab with cookies of its own. Its `faults` are script errors, alerts, and what the policy has blocked. */
export async function openTab(browser, baseURL, options = {}) {
  const context = await browser.newContext({ baseURL, viewport: { width: 1280, height: 800 }, ...options });
  context.setDefaultTimeout(PATIENCE);
  const page = Object.assign(await context.newPage(), { faults: [] });
  page.on("pageerror", (error) => page.faults.push(String(error)));
  page.on("console", (message) => /Content Security|Trusted/i.test(message.text()) && page.faults.push(message.text()));
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== new URL(baseURL).origin) page.faults.push(`it has asked for ${request.url()}`);
  });
  page.on("dialog", (dialog) => {
    if (dialog.type() !== "beforeunload") page.faults.push(`an alert: ${dialog.message()}`);
    return dialog.accept();
  });
  return page;
}

export async function signIn(page, name, password) {
  await page.getByLabel("Name").fill(name);
  await page.getByLabel("Password").fill(password);
  await page.getByRole("button", { name: "Sign in" }).click();
}

/** Waits until an element has this text. */
export function sees(page, text, selector = "main") {
  return page.locator(selector).filter({ hasText: text }).first().waitFor();
}

export async function checkAccess(page) {
  // The policy binds the page's scripts, and not the debugger's.
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  const { violations, passes } = await page.evaluate(() => window.axe.run({ preload: false, resultTypes: ["violations"] }));
  assert.ok(passes.length > 5, "axe has looked at the page");
  const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
  assert.deepEqual(serious.map(({ id, nodes }) => [id, nodes[0].html, nodes[0].failureSummary]), [], page.url());
}

export async function checkWidth(page) {
  const over = await page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
  assert.ok(over <= 0, `${page.url()} is ${over} pixels wider than the screen`);
}
