// The console in a browser, against a real master and real agents. The tests share one fleet and run in
// their order, as a site would grow: enrolment, a first release, a rollout that fails, and so on.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { after, before, test as nodeTest } from "node:test";

import { checkAccess, checkWidth, launch, openTab, sees, signIn } from "./browser.js";
import { PASSWORD, until } from "./fleet.js";
import { SECRET, app, startSite } from "./site.js";

/** An id may have no slash, so this closes no tag. */
const MARKUP_ID = `<img src=x onerror=alert(1) class=evil>"'&amp;#=`;
const MARKUP = `</pre></textarea></title><script>alert(2)</script><b class=evil>x</b>{{7*7}}\u202e`;

let fleet, browser, page;

before(async () => {
  [fleet, browser] = await Promise.all([startSite(), launch()]);
  page = await openTab(browser, fleet.url);
});

after(async () => {
  await browser?.close();
  await fleet?.close();
});

function test(name, body) {
  nodeTest(name, async () => {
    try {
      await body();
    } catch (error) {
      console.error(`${page.url()} shows:\n${await page.locator("body").innerText()}`);
      throw error;
    }
    assert.deepEqual(page.faults.splice(0), []);
  });
}

const link = (name, within = page) => within.getByRole("link", { name, exact: true }).first();
const button = (name, within = page) => within.getByRole("button", { name, exact: true }).first();
const field = (label, within = page) => within.getByLabel(label, { exact: true });
const listed = (tab = page) => tab.locator("#devices tbody .id").allTextContents();
const lists = (ids, tab = page) => until(`the list ${ids}`, async () => String(await listed(tab)) === String(ids));
const status = async (id) => (await fleet.runner("fleet.status"))[id];

/** Opens an action's form over the page, fills it in and sends it. */
async function act(opener, words, fields = {}) {
  const dialog = page.locator("dialog");
  await link(opener).click();
  for (const [label, value] of Object.entries(fields)) await field(label, dialog).fill(value);
  await button(words, dialog).click();
  await dialog.locator("#form").waitFor({ state: "detached" });
}

async function download(from) {
  const [file] = await Promise.all([page.waitForEvent("download"), from.click()]);
  return fs.readFileSync(await file.path(), "utf8");
}

async function runAndAgree(count) {
  await button(`Run on ${count} devices`).click();
  await button(`Yes, run on ${count} devices`).click();
  await page.waitForURL(/jobs\/\d{20}$/);
}

async function tabOf(name) {
  const tab = await openTab(browser, fleet.url);
  await tab.goto("./");
  await signIn(tab, name, PASSWORD);
  await tab.locator("#side").waitFor();
  return tab;
}

test("one command makes an administrator, who signs in at the page that they wanted", async () => {
  const { address, name, password } = await fleet.runner("console.setup");
  assert.equal(address, fleet.url);
  const response = await page.goto("devices?state=failed");
  assert.match(response.headers()["content-security-policy"], /default-src 'none'; script-src 'self'; style-src 'self'/);
  await signIn(page, name, "wrong");
  await sees(page, "the password or the backend is wrong");
  await checkAccess(page);
  await signIn(page, name, password);
  await sees(page, "No device matches");
  await link("Overview").click();
  await sees(page, "No devices yet");
});

test("devices are enrolled by their fingerprints, and by the line that the page gives", async () => {
  await link("Enrolment").click();
  await sees(page, "No device is waiting");
  ["kiosk-1", "kiosk-2", "stranger"].forEach((id) => fleet.addAgent(id, { grains: { role: "kiosk" } }));
  for (const id of ["kiosk-1", "kiosk-2", "stranger"]) await sees(page, id, "#pending");
  await sees(page, (await fleet.runner("key.finger", "kiosk-1")).minions_pre["kiosk-1"], "#pending");
  await checkAccess(page);
  await act("Reject stranger", "Reject");
  await sees(page, "stranger", "#rejected");
  await fleet.stop("stranger");
  await act("Accept all 2", "Accept");

  await act("Enrol devices", "Make the token", { "Labels for them": "site=dock" });
  const line = await page.locator("dialog .command code").first().textContent();
  await checkAccess(page);
  await sees(page, "Copy", "dialog :focus");
  await link("Done").click();
  await sees(page, "site:dock", "#tokens");
  const folder = path.join(fleet.root, "gateway-1");
  fleet.write("gateway-1/minion", "id: gateway-1\nstate_dir: @ROOT@/gateway-1/state\nrecon_max: 300\ngrains: {folder: @ROOT@/gateway-1}");
  const joined = await fleet.shell(`${line} -c ${folder}`);
  assert.equal(joined.code, 0, joined.err);
  fleet.launch("gateway-1", "pinch-agent");
  await fleet.up("kiosk-1", "kiosk-2", "gateway-1");
  assert.deepEqual((await status("gateway-1")).labels, { site: "dock" });
});

test("the list searches by any target, keeps its shape in the address, and acts on all that match", async () => {
  await link("Devices").click();
  await lists(["gateway-1", "kiosk-1", "kiosk-2"]);
  await page.keyboard.press("/");
  await page.keyboard.type("G@role:kiosk and not *2");
  await lists(["kiosk-1"]);
  await page.keyboard.type(" and");
  await page.locator("#fault").waitFor();
  await field("Search").fill("kio");
  await lists(["kiosk-1", "kiosk-2"]);
  await page.getByText("Change all").click();
  await act("Set labels", "Set labels", { Labels: "site=lobby 'note==1+1'" });
  await sees(page, "site:lobby", "#devices");
  assert.deepEqual((await status("gateway-1")).labels, { site: "dock" });

  await link("Device").click();
  await lists(["kiosk-2", "kiosk-1"]);
  await page.getByText("Columns").click();
  for (const column of ["Last seen", "Last state run", "Release"]) await page.getByRole("checkbox", { name: column }).uncheck();
  await field("Grains").fill("role");
  await sees(page, "role", "thead");
  await checkAccess(page);
  await page.reload();
  assert.deepEqual(await page.locator("th").allInnerTexts(), ["Device", "State", "Link", "Labels", "role"]);
  assert.deepEqual((await download(link("CSV"))).trimEnd().split("\n"), [
    "\ufeffid,state,online,labels.note,labels.site,grains.role",
    "kiosk-2,never_run,true,'=1+1,lobby,kiosk",
    "kiosk-1,never_run,true,'=1+1,lobby,kiosk",
  ]);
});

test("a search that finds nothing offers other readings, and one that is too long says so", async () => {
  for (const [text, offer] of [
    ["KIOSK", "In any case"],
    ["kiosk-1 kiosk-2", "As a list"],
    ["site:lobby", "As a label"],
    ["role:kiosk", "As a grain"],
  ]) {
    await page.goto(`devices?q=${encodeURIComponent(text)}`);
    await link(`${offer} it finds 2 devices`).click();
    await lists(["kiosk-1", "kiosk-2"]);
  }
  await page.goto("devices?q=kiosk-1&grains=ipv4,ipv4:0");
  assert.deepEqual((await page.locator("tbody .prose").allInnerTexts()).slice(-2).map((it) => /^[\d., ]+$/.test(it)), [true, true]);
  await field("Search").fill("kiosk-1,".repeat(4000));
  await sees(page, "This search is too long", "#link");
  await field("Search").fill("gateway");
  await lists(["gateway-1"]);
});

test("a form refuses what it would misread", async () => {
  for (const [address, label, value, fault] of [
    ["do/label?tgt=kiosk-1", "Labels", "a=1, b=2", "and no comma"],
    ["do/label?tgt=kiosk-1", "Labels", "desk=Till #4 ring=2", 'not "#4"'],
    ["do/hold?tgt=kiosk-1", "Until", "4", "needs a unit, as in 4h"],
    ["do/budget?tgt=kiosk-1", "In a month", "500", "needs a unit, as in 500MB"],
  ]) {
    await page.goto(address);
    await field(label).fill(value);
    await sees(page, fault, "#fault");
  }
  await page.goto("run?tgt=kiosk-1&fun=state.apply&soak=10");
  await sees(page, "needs a unit, as in 10m", "#fault");

  await page.goto(`do/cancel?it=${await fleet.finish("kiosk-1", "cmd.run", "true")}`);
  await button("Cancel the job").click();
  await sees(page, "had already run to its end", "#fault");
});

test("Run helps, counts, asks before it changes many, and groups the answers", async () => {
  await link("Run").click();
  await field("Target").fill("*");
  await sees(page, "3 devices", "#matches");
  await field("Function").fill("cmd.run");
  await sees(page, "cmd.run(cmd", "#help");
  await field("cmd (needed)").fill(`echo "it's" $(basename $HOME | cut -d- -f1) | tee -a ~/ran`);
  await sees(page, "tee -a", "#form-command");
  const line = await page.locator("#form-command code").textContent();
  await page.keyboard.press("Enter");
  await sees(page, "Run cmd.run on 3 devices? It may change them: all at once.");
  await checkAccess(page);
  await button("Yes, run on 3 devices").dispatchEvent("click", { detail: 2 });
  assert.equal(await page.locator("#form").getAttribute("aria-busy"), null, "a double click agrees to nothing");
  await page.keyboard.press("Enter");
  await runAndAgree(3);
  await sees(page, "3 of 3 done");
  await sees(page, /2 devices.*kiosk-1.*kiosk-2.*it's kiosk/, ".group");
  await sees(page, /1 device.*gateway-1.*it's gateway/, ".group");
  await checkAccess(page);
  const ran = () => fs.readFileSync(path.join(fleet.root, "kiosk-1/ran"), "utf8");
  assert.equal(ran(), "it's kiosk\n");
  assert.equal((await fleet.shell(line)).code, 0);
  assert.equal(ran(), "it's kiosk\nit's kiosk\n", "the command that was shown does the same");
  await page.goBack();
  await sees(page, "tee -a", "#form-command");
  await page.goForward();
  await link("2 devices").click();
  await lists(["kiosk-1", "kiosk-2"]);
});

test("a huge return is a download", async () => {
  await page.goto("run?tgt=gateway-1&fun=cmd.run");
  await field("cmd (needed)").fill("head -c 3000000 /dev/urandom | base64 -w0");
  await button("Run on 1 device").click();
  await sees(page, "Too large to show here");
  assert.equal(JSON.parse(await download(link("Download gateway-1"))).length, 4_000_000);
  await link("Jobs").click();
  await sees(page, "3 of 3 succeeded");
  await checkAccess(page);
});

test("a release is made, compared, planned, and rolled out past its canary", async () => {
  await link("Releases").click();
  await act("Make a release", "Make the release", { Name: "1.9" });
  await fleet.finish("*", "state.apply", "--release", "1.9");
  fleet.write("srv/app.sls", app("Hello again."));
  await act("Make a release", "Make the release", { Name: "1.10", Comment: "A new greeting" });
  await sees(page, "3 devices on it");
  await sees(page, "A new greeting");
  await checkAccess(page);
  await link("changes since 1.9").click();
  await page.locator("summary", { hasText: "app.sls" }).click();
  await sees(page, "Hello again.", ".diff ins");
  await checkAccess(page);

  await link("Plan 1.10").click();
  await button("Run on 3 devices").click();
  await sees(page, /1 device.*kiosk-2.*Would change.*-Welcome\.\+Hello again\./s, ".group");
  await sees(page, /3 devices.*Would change.*restart/s, ".group");
  await link("Roll this out").click();
  await field("Check command").fill("test ! -e ~/sick");
  await field("Soak for").fill("1s");
  fleet.write("kiosk-1/sick", "");
  await runAndAgree(3);
  await sees(page, "The canaries have passed");
  await sees(page, /1 of 1 passed.*Healthy for 1 s.*0 of 1 spent/, "#rules");
  await link("gateway-1: succeeded, a canary").waitFor();
  await checkAccess(page);
  await act("Approve", "Approve");
  await sees(page, "Too many devices have failed");
  await link("kiosk-1: failed").waitFor();
  await link("kiosk-2: skipped").waitFor();
  await sees(page, "1 of 1 spent", "#rules");
});

test("the overview shows what is wrong, and its figures lead to their devices", async () => {
  await link("Overview").click();
  await sees(page, /Rollout of 1\.10 has halted.*1 device failed/, "#attention");
  await sees(page, /Online3.*In sync1.*Drifted1.*Failed1/, "#figures");
  await checkAccess(page);
  for (const [figure, ids] of [
    [page.locator("#figures a", { hasText: "Drifted" }), ["kiosk-2"]],
    [page.locator("#releases a", { hasText: "1.10" }), ["gateway-1"]],
    [page.locator("#attention a", { hasText: "1 device failed" }), ["kiosk-1"]],
    [page.locator(".chart a[aria-label$='1 failed']"), ["kiosk-1"]],
  ]) {
    await figure.click();
    await lists(ids);
    await page.goBack();
  }
});

test("a halted rollout is tried again, and gone back from", async () => {
  await page.locator("#attention a", { hasText: "has halted" }).click();
  await page.waitForURL(/jobs\//);
  const halted = page.url();
  fs.rmSync(path.join(fleet.root, "kiosk-1/sick"));
  await act("Retry", "Try again");
  await sees(page, "The canaries have passed");
  await act("Cancel", "Cancel the job");
  await sees(page, "Cancelled", "h1");
  assert.equal((await status("kiosk-1")).release, "1.10");

  await page.goto(halted);
  await link("Go back to 1.9").click();
  await sees(page, "2 devices: gateway-1, kiosk-1", "#matches");
  await runAndAgree(2);
  await sees(page, "Succeeded", "h1");
  assert.deepEqual(Object.values(await fleet.runner("fleet.status")).map((it) => it.release), ["1.9", "1.9", "1.9"]);
});

test("a rollout is paused and resumed", async () => {
  const jid = await fleet.submit("-b", "1", "*", "cmd.run", `until [ -e ${fleet.root}/go ]; do sleep 0.1; done`);
  await link("Overview").click();
  await page.locator(`#rollouts a[href="jobs/${jid}"]`).click();
  await link("gateway-1: running").waitFor();
  await act("Pause", "Pause");
  fleet.write("go", "");
  await sees(page, "1 of 3 done");
  await sees(page, "Paused", "h1");
  await act("Resume", "Resume");
  await sees(page, "3 of 3 done");
});

test("a device shows all that is known of it, and can be held", async () => {
  await page.goto("devices/kiosk-1");
  await sees(page, /This month[\d.]+ KB/, "#data");
  await act("Put on hold", "Put on hold", { Reason: "screen being replaced" });
  await sees(page, "On hold: screen being replaced");
  assert.equal((await status("kiosk-1")).held_by, "admin");
  await checkAccess(page);
  await act("End the hold", "End the hold");
  await page.locator("#hold").waitFor({ state: "detached" });
  for (const [tab, text] of [
    ["Last state run", /Changed.*welcome.*-Hello again\.\+Welcome\./s],
    ["History", /state\.apply.*admin.*Succeeded/],
    ["Grains", /rolekiosk/],
    ["Pillar", /wifi.*psk: '\*{10}'/s],
    ["Schedules", /converge.*state\.apply.*cron 10 2 29 2/],
  ]) {
    await link(tab).click();
    await sees(page, text);
    assert.ok(!(await page.content()).includes(SECRET), tab);
    await checkAccess(page);
  }
});

test("a terminal takes keys, follows its size, and is recorded and replayed", async () => {
  await link("Terminal").click();
  await button("Open a terminal").click();
  await page.keyboard.type("printf '\\033[31m<b class=evil>%s\\033[m\\n' $((6 * 7))é; sleep 600\n");
  await sees(page, /^<b class=evil>42é$/, ".screen span");
  const colour = await page.locator(".screen span", { hasText: "42é" }).evaluate((it) => getComputedStyle(it).color);
  assert.equal(colour, "rgb(255, 133, 133)");
  await checkAccess(page);
  await until("Ctrl-C to end the program", async () => {
    await page.keyboard.press("Control+c");
    await page.keyboard.type("echo back$((1 + 1))\n");
    return (await page.locator(".screen").innerText()).includes("back2");
  });
  await page.setViewportSize({ width: 400, height: 800 });
  await until("a narrow terminal", async () => {
    await page.keyboard.type("stty size\n");
    return /^\d+ [34]\d$/m.test(await page.locator(".screen").innerText());
  });
  await page.setViewportSize({ width: 1280, height: 800 });

  await fleet.stop("kiosk-1");
  await sees(page, "The device's link is away");
  await page.keyboard.type("echo kept$((2 + 1))\n");
  fleet.launch("kiosk-1", "pinch-agent");
  await sees(page, "kept3", ".screen");
  await page.keyboard.type("exit 7\n");
  await sees(page, "The shell has ended, with code 7");

  await link("Audit").click();
  await link("Sessions").click();
  await sees(page, "exit code 7", "#recordings");
  await checkAccess(page);
  await link("Replay").click();
  await sees(page, "kept3", ".screen");
  await checkAccess(page);
  await page.getByRole("slider").fill("0");
  assert.ok(!(await page.locator(".screen").innerText()).includes("42é"));
  await button("Play").click();
  await sees(page, /^<b class=evil>42é$/, ".screen span");
  assert.equal(JSON.parse((await download(link("Download"))).split("\n")[0]).version, 2);
});

test("events are followed and filtered, and a failed reaction is replayed", async () => {
  await link("Automation").click();
  await field("Tag").fill("shop/");
  await sees(page, "No such events lately");
  await fleet.runner("event.send", "shop/door/open", "{shop: 7}");
  await page.locator("summary", { hasText: "shop/door/open" }).click();
  await fleet.runner("event.send", "shop/till/open");
  await sees(page, "shop/till/open");
  assert.ok(await page.getByText("shop: 7").isVisible(), "what is open stays so");
  await checkAccess(page);
  await link("Reactor").click();
  await sees(page, /shop\/door\/\*.*Up to date/, "#rules");
  await sees(page, "check the door", "#failures");
  await checkAccess(page);
  fleet.write("mended", "");
  await act("Replay", "Replay");
  await sees(page, "None has failed");
  await link("Schedules").click();
  await sees(page, /roll_call.*manage\.status.*every 6 hours/, "#schedule");
  await sees(page, "schedule roll_call", "#runs");
  await checkAccess(page);
});

test("the audit log is searched, and a token acts as its owner until it is revoked", async () => {
  await link("Audit").click();
  await field("Function").fill("fleet.hold");
  await until("one row", async () => (await page.locator("tbody tr").count()) === 1);
  await sees(page, /admin.*screen being replaced.*kiosk-1.*Succeeded/, "tbody");
  await checkAccess(page);

  await link("admin").click();
  await act("Make a token", "Make the token", { Name: "laptop" });
  const token = await page.locator("dialog .command code").textContent();
  await link("Done").click();
  const ask = () => fetch(new URL("../api/v1/devices", fleet.url), { headers: { authorization: `Bearer ${token}` } });
  assert.equal((await (await ask()).json()).items.length, 3);
  await sees(page, "laptop", "#tokens");
  await checkAccess(page);
  await act("Revoke", "Revoke it");
  assert.equal((await ask()).status, 401);
});

test("a limited user sees only their devices, and is told what they may not do", async () => {
  const jid = await fleet.finish("*", "state.apply");
  const tab = await tabOf("support");
  await sees(tab, "2 devices within your grants");
  for (const address of ["./", "devices", "jobs", `jobs/${jid}`, "releases", "enrolment", "automation", "audit/sessions"]) {
    assert.equal((await tab.goto(address)).status(), 200, address);
    await tab.waitForFunction(() => !/Reading \d/.test(document.body.innerText));
    assert.ok(!(await tab.content()).includes("gateway-1"), address);
  }
  assert.equal((await tab.goto("devices/gateway-1")).status(), 404);
  assert.equal((await tab.goto("audit")).status(), 403);
  await sees(tab, /no grant for the runner function audit\.search.*Ask an administrator/);
  await checkAccess(tab);
  await tab.goto("devices/kiosk-1/terminal");
  await sees(tab, "Ask an administrator for a grant of allow:shell");
  await link("Pillar", tab).click();
  await sees(tab, "You may not see this pillar");
  await link("Status", tab).click();
  await link("Put on hold", tab).waitFor();
  assert.equal(await tab.getByRole("link", { name: /Set labels|Retire/ }).count(), 0);

  await tab.goto("run?tgt=*&fun=cmd.run&arg.cmd=id");
  await sees(tab, "support has no grant for cmd.run");
  await field("Function", tab).fill("test.ping");
  await button("Run on 2 devices", tab).click();
  await sees(tab, /2 devices.*kiosk-1.*kiosk-2.*True/, ".group");
  await button("Sign out", tab).click();
  await sees(tab, "Sign in", "h1");
  assert.deepEqual(tab.faults, []);
  await tab.context().close();
});

test("someone who may only run jobs starts on Run", async () => {
  const tab = await tabOf("pinger");
  await sees(tab, "Run", "h1");
  await tab.context().close();
});

test("a session that expires says so, and signing in again leads back", async () => {
  const tab = await openTab(browser, fleet.url);
  // On a busy machine a short session may be over before its page has come.
  for (let seconds = 3; ; seconds *= 2) {
    const form = { username: "viewer", password: PASSWORD, eauth: "sharedsecret", token_expire: seconds };
    const session = await (await fetch(new URL("../login", fleet.url), { method: "POST", body: new URLSearchParams(form) })).json();
    // The cookie outlives it, so it is the master that decides.
    await tab.context().addCookies([{ name: "session_id", value: session.return[0].token, url: new URL("/", fleet.url).href }]);
    if ((await tab.goto("devices?q=gateway")).ok()) break;
  }
  await sees(tab, "Your session has ended", "#link");
  await checkAccess(tab);
  await link("Sign in again", tab).click();
  await signIn(tab, "viewer", PASSWORD);
  await lists(["gateway-1"], tab);
  assert.deepEqual(tab.faults, []);
  await tab.context().close();
});

test("a page stays open through a restart of the master, with what was typed in it", async () => {
  await page.goto("devices");
  await field("Search").fill("kiosk");
  await lists(["kiosk-1", "kiosk-2"]);
  await page.evaluate(() => (window.wasNotReloaded = true));
  await fleet.stop("master");
  await sees(page, "The master does not answer", "#link");
  await fleet.stop("kiosk-2");
  await fleet.startMaster();
  await page.locator("#link:empty").waitFor({ state: "attached" });
  await sees(page, /kiosk-1.*Online.*kiosk-2.*Offline/, "tbody");
  assert.deepEqual(await page.evaluate(() => [window.wasNotReloaded, document.activeElement.value]), [true, "kiosk"]);
});

test("a device whose id, grains and returns are markup stays text on every page", async () => {
  const isText = async (text, tab = page) => {
    await sees(tab, text, "body");
    assert.equal(await tab.locator(".evil, img, body script").count(), 0, tab.url());
  };
  await link("Enrolment").click();
  fleet.addAgent("evil", { id: MARKUP_ID, grains: { [MARKUP]: MARKUP, osfinger: MARKUP } });
  await isText(MARKUP_ID);
  await act(`Accept ${MARKUP_ID}`, "Accept");
  await fleet.up(MARKUP_ID);
  fleet.write("markup", MARKUP);
  const failure = { [MARKUP]: { "cmd.run": [{ name: "cat @ROOT@/markup; false" }] } };
  fleet.write("srv/markup.sls", `#!yaml\n${JSON.stringify(failure)}`);
  await fleet.finish("-L", MARKUP_ID, "state.apply", "markup");

  await page.goto("./");
  await isText(MARKUP);
  await page.goto(`devices?column=detail&grains=osfinger&q=${encodeURIComponent("<img")}`);
  await isText(MARKUP);
  await link(MARKUP_ID).click();
  await sees(page, MARKUP_ID, "h1");
  assert.ok((await page.title()).startsWith(MARKUP_ID));
  await act("Put on hold", "Put on hold", { Reason: MARKUP });
  await isText(`On hold: ${MARKUP}`);
  for (const tab of ["Last state run", "History", "Grains"]) {
    await link(tab).click();
    await sees(page, tab, "#tabs [aria-current]");
    await isText(MARKUP);
  }
  await link("Run", page.locator("main")).click();
  await field("Function").fill("cmd.run");
  await field("cmd (needed)").fill(`cat ${fleet.root}/markup`);
  await sees(page, "/markup", "#form-command");
  const shown = await fleet.shell(`${await page.locator("#form-command code").textContent()} --out=json`);
  assert.deepEqual(JSON.parse(shown.out), { [MARKUP_ID]: MARKUP });
  await button("Run on 1 device").click();
  await sees(page, MARKUP, ".group");
  await isText(MARKUP);
  await link(MARKUP_ID).click();
  assert.equal(JSON.parse(await download(link("Download"))), MARKUP);
  for (const address of ["jobs", "automation", "audit?action=job"]) {
    await page.goto(address);
    await isText(MARKUP_ID);
  }
});

test("pages fit a phone, and pass axe there in the dark", async () => {
  const { jobs } = await fleet.runner("jobs.list_page", "rollouts=True", "search_function=state.*");
  await page.setViewportSize({ width: 360, height: 740 });
  await button("Switch between light and dark").click();
  const device = `devices/${encodeURIComponent(MARKUP_ID)}`;
  const addresses = [
    "./", "devices", device, `${device}/states`, "run?tgt=*&fun=state.apply&batch=1", `jobs/${Object.keys(jobs).at(-1)}`,
    "jobs", "releases", "enrolment", "automation", "automation/reactor", "audit", "account",
  ];
  for (const [at, address] of addresses.entries()) {
    await page.goto(address);
    await checkWidth(page);
    if (at < 6) await checkAccess(page);
  }
  assert.equal(await page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor), "rgb(15, 18, 23)");
});
