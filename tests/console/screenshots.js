// Pictures of every page, wide and narrow, light and dark, for a person to look at.
//
//     PINCH_BIN=target/debug node tests/console/screenshots.js FOLDER [AGENTS]
//
// With a number of agents, it adds that many of the benchmark's, and needs `examples/bench` built.

import { spawn } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { launch, openTab, sees, signIn } from "./browser.js";
import { until } from "./fleet.js";
import { app, startSite } from "./site.js";

const LOOKS = { wide: { width: 1280, height: 800 }, narrow: { width: 390, height: 800 } };

/** Gives the site a past, and gives the pages to look at. */
export async function populate(fleet, bees) {
  const ids = ["kiosk-1", "kiosk-2", "gateway-1"];
  ids.forEach((id) => fleet.addAgent(id, { grains: { role: id.split("-")[0] } }));
  await (bees > 0 ? fleet.up(...ids) : fleet.accept(...ids));
  if (bees > 0) {
    const bench = path.join(process.env.PINCH_BIN, "examples/bench");
    for (let first = 0; first < bees; first += 2500) {
      const last = Math.min(bees, first + 2500);
      fleet.processes.set(first, spawn(bench, ["--swarm", 0, first, last, fleet.port].map(String)));
      // On a debug build this may take longer than `until` waits.
      while ((await fleet.runner("manage.up")).length < last + ids.length) await sleep(1000);
    }
    await fleet.runner("label.set", "bee-*0", "site=depot");
  }
  await fleet.runner("label.set", "kiosk-*", "site=lobby", "ring=1");
  await fleet.runner("label.set", "gateway-1", "site=dock");
  await fleet.runner("release.create", "v1", "comment=The first image");
  await fleet.finish("*", "state.apply", "--release", "v1", "-b", "50%");
  fleet.write("srv/app.sls", app("Welcome to the new lobby."));
  fleet.write("srv/printer.sls", "cups:\n  pkg.installed\n");
  await fleet.runner("release.create", "v2", "comment=A new greeting");
  fleet.write("kiosk-2/broken", "");
  const plan = await fleet.finish("*", "state.apply", "test=True", "--release", "v2");
  const failed = await fleet.finish("kiosk-*", "state.apply");
  const command = await fleet.finish("*", "cmd.run", "uname -s");
  const rollout = await fleet.submit(
    ..."* state.apply --release v2 --canary-pause -b 34% --max-failures 2 --soak 1s --health-check true".split(" "),
    ...["--canary", bees > 0 ? "30%" : "1"],
  );
  await until("the canaries", async () => (await fleet.runner("rollout.show", rollout)).state === "paused");
  await fleet.runner("event.send", "shop/door/open", "{shop: 7}");
  await fleet.runner("fleet.hold", "kiosk-1", "screen being replaced", "4h");
  await fleet.runner("budget.set", "kiosk-2", "cap=50MB");
  await fleet.runner("token.create", "uses=50", "ids=pi-*", "labels={site: dock}");
  await fleet.run("pinch-shell", "-tn", "kiosk-1", "--", "ls", "--color", "-l", "/usr");
  fleet.addAgent("pi-4f2a9c");
  const [{ session }] = await fleet.runner("shell.recordings");
  const tabs = ["states", "history", "grains", "pillar", "schedules", "terminal"];
  return {
    overview: "./",
    devices: "devices",
    device: "devices/kiosk-2",
    ...Object.fromEntries(tabs.map((tab) => [`device-${tab}`, `devices/kiosk-2/${tab}`])),
    run: "run?tgt=*&fun=state.apply&release=v2&canary=1&batch=10%25",
    jobs: "jobs",
    plan: `jobs/${plan}`,
    failed: `jobs/${failed}`,
    command: `jobs/${command}`,
    rollout: `jobs/${rollout}`,
    releases: "releases",
    compare: "releases/compare?old=v1&new=v2",
    enrolment: "enrolment",
    events: "automation",
    reactor: "automation/reactor",
    schedules: "automation/schedules",
    audit: "audit",
    sessions: "audit/sessions",
    recording: `audit/sessions/${session}`,
    account: "account",
    missing: "devices/kiosk-9",
  };
}

/** What to do on a page before its picture. */
export const POSES = {
  async "device-terminal"(page) {
    await page.getByRole("button", { name: "Open a terminal" }).click();
    await page.keyboard.type("PS1='$ '; clear; ls --color /usr\n");
    await sees(page, "share", ".screen");
  },
  async compare(page) {
    await page.locator("summary").first().click();
    await sees(page, "new lobby");
  },
  async enrolment(page) {
    await page.getByRole("link", { name: "Enrol devices" }).click();
    await sees(page, "Lasts for", "dialog");
  },
};

async function shoot(page, file) {
  for (const [look, viewport] of Object.entries(LOOKS)) {
    await page.setViewportSize(viewport);
    for (const colorScheme of ["light", "dark"]) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: `${file}-${look}-${colorScheme}.png`, fullPage: true, clip: { x: 0, y: 0, ...viewport, height: 1300 } });
    }
  }
  await page.setViewportSize(LOOKS.wide);
}

export async function shootAll(url, password, pages, folder) {
  fs.mkdirSync(folder, { recursive: true });
  const browser = await launch();
  try {
    const page = await openTab(browser, url);
    await page.goto("./");
    await shoot(page, path.join(folder, "sign-in"));
    await signIn(page, "admin", password);
    await page.locator("#side").waitFor();
    for (const [name, address] of Object.entries(pages)) {
      await page.goto(address);
      await POSES[name]?.(page);
      await page.waitForFunction(() => !/Loading…|Asking the device…|Reading [\d,]+ more/.test(document.body.innerText), null, { timeout: 0 });
      await shoot(page, path.join(folder, name));
    }
    page.faults.forEach((fault) => console.error(fault));
  } finally {
    await browser.close();
  }
}

if (import.meta.filename === process.argv[1]) {
  const [folder, bees = 0] = process.argv.slice(2);
  const fleet = await startSite({ auto_accept: bees > 0 });
  const pages = await populate(fleet, Number(bees));
  await shootAll(fleet.url, (await fleet.runner("console.setup")).password, pages, folder);
  await fleet.close();
}
