// A master and agents on loopback, in a temporary folder.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

/** Long enough for a machine that is busy with much else. Nothing waits this long when all is well. */
export const PATIENCE = 60_000;

/** Any name can sign in with it, as a shared secret. */
export const PASSWORD = "open sesame";

const program = (name) => path.join(process.env.PINCH_BIN, name);

export async function until(what, test) {
  for (const began = Date.now(); Date.now() - began < PATIENCE; await sleep(100)) {
    const found = await test();
    if (found) return found;
  }
  throw new Error(`gave up waiting for ${what}`);
}

/** Below the ports that the system hands out, so that no connection takes it while the master is down. */
async function freePort() {
  for (;;) {
    const [server, port] = [net.createServer(), 20_000 + Math.floor(Math.random() * 10_000)];
    const isFree = await once(server.listen(port, "127.0.0.1"), "listening").then(() => true, () => false);
    await new Promise((done) => server.close(done));
    if (isFree) return port;
  }
}

export class Fleet {
  root = fs.mkdtempSync(path.join(os.tmpdir(), "pinch-console-"));
  processes = new Map();

  /** In `files` and in `config`, @ROOT@ is the fleet's folder. */
  static async start(files, config) {
    const fleet = new Fleet();
    process.on("exit", () => fleet.remove());
    for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(130));
    [fleet.port, fleet.webPort] = [await freePort(), await freePort()];
    fleet.url = `http://127.0.0.1:${fleet.webPort}/console/`;
    for (const [name, text] of Object.entries(files)) fleet.write(name, text);
    fleet.write("master/master", JSON.stringify({
      interface: "127.0.0.1",
      ret_port: fleet.port,
      state_dir: "@ROOT@/master/state",
      file_roots: { base: ["@ROOT@/srv"] },
      pillar_roots: { base: ["@ROOT@/pillar"] },
      // A busy machine must not make an agent look lost.
      gather_job_timeout: 60,
      rest_cherrypy: { host: "127.0.0.1", port: fleet.webPort, disable_ssl: true },
      netapi_enable_clients: ["local", "runner", "wheel"],
      sharedsecret: PASSWORD,
      ...config,
    }));
    await fleet.startMaster();
    return fleet;
  }

  write(name, text) {
    const file = path.join(this.root, name);
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, text.replaceAll("@ROOT@", this.root));
  }

  launch(node, name) {
    const log = fs.openSync(path.join(this.root, node, "log"), "a");
    const env = { PATH: process.env.PATH, HOME: path.join(this.root, node) };
    this.processes.set(node, spawn(program(name), ["-c", path.join(this.root, node)], { env, stdio: ["ignore", log, log] }));
    fs.closeSync(log);
  }

  async startMaster() {
    this.launch("master", "pinch-master");
    await until("the master", async () => (await this.run("pinch-key", "-L")).code === 0);
  }

  /** `node` names its folder, since its id may be anything. */
  addAgent(node, config = {}) {
    this.write(`${node}/minion`, JSON.stringify({
      id: node,
      master: "127.0.0.1",
      master_port: this.port,
      state_dir: `@ROOT@/${node}/state`,
      recon_default: 50,
      recon_max: 300,
      acceptance_wait_time: 0.2,
      shutdown_command: "false",
      ...config,
      grains: { folder: `@ROOT@/${node}`, ...config.grains },
    }));
    this.launch(node, "pinch-agent");
  }

  async accept(...ids) {
    await until("the keys", async () => {
      const { minions_pre: pending } = await this.runner("key.list_all");
      return ids.every((id) => pending.includes(id));
    });
    await this.runner("key.accept", JSON.stringify(ids));
    await this.up(...ids);
  }

  async up(...ids) {
    await until("the agents", async () => {
      const present = await this.runner("manage.up");
      return ids.every((id) => present.includes(id));
    });
  }

  async stop(node) {
    const child = this.processes.get(node);
    this.processes.delete(node);
    await Promise.all([once(child, "exit"), child.kill()]);
  }

  /** One of the commands, as the master's owner. */
  run(name, ...words) {
    return this.execute(program(name), words);
  }

  /** A line as the console shows it. */
  shell(line) {
    return this.execute("sh", ["-c", line]);
  }

  execute(file, words) {
    const env = { PATH: `${process.env.PINCH_BIN}:${process.env.PATH}`, PINCH_CONFIG_DIR: path.join(this.root, "master") };
    return new Promise((done) => {
      execFile(file, words, { env, maxBuffer: 1 << 28 }, (error, out, err) => done({ code: error ? error.code : 0, out, err }));
    });
  }

  async runner(...words) {
    const { code, out, err } = await this.run("pinch-run", ...words, "--out=json");
    if (code !== 0) throw new Error(`${words.join(" ")}: ${out}${err}`);
    return JSON.parse(out);
  }

  /** Starts a job, and gives its jid. */
  async submit(...words) {
    const { out, err } = await this.run("pinch", "--async", ...words);
    return (out.match(/\d{20}/) ?? []).at(0) ?? Promise.reject(new Error(out + err));
  }

  async finish(...words) {
    const jid = await this.submit(...words);
    await this.run("pinch-run", "rollout.attach", jid, "--out=quiet");
    return jid;
  }

  async close() {
    await Promise.all([...this.processes.keys()].map((node) => this.stop(node)));
    this.remove();
  }

  remove() {
    for (const child of this.processes.values()) child.kill("SIGKILL");
    fs.rmSync(this.root, { recursive: true, force: true, maxRetries: 5 });
  }
}
