//! Several masters on one PostgreSQL, as real processes.

mod failures;
mod folders;
mod joining;
mod one_fleet;
mod web;

use std::net::TcpListener;
use std::process::Command;

use pinch_tests::{Fleet, Json, Postgres, Process, Ran, Relay, json, reserve_port, wait_until};

/// For tests that wait for a lease to lapse. They allow for elections that a busy machine adds.
const SHORT_LEASE: u32 = 4;

/// For tests that would never end if anything waited for the lease.
const LONG_LEASE: u32 = 600;

struct Master {
    node: String,
    process: Option<Process>,
    /// For agents.
    port: u16,
    /// The other masters reach it through this.
    door: Relay,
    /// It reaches the database through this.
    store: Relay,
    api_port: u16,
    _reserved: [TcpListener; 2],
}

/// The nodes of the masters are `m0`, `m1` and so on. The first is the first coordinator.
struct Cluster {
    masters: Vec<Master>,
    fleet: Fleet,
    database: Postgres,
    config: Json,
}

impl Cluster {
    /// `config` adds to each master's. `None` if the test is skipped.
    fn lay_out(lease: u32, mut config: Json) -> Option<Self> {
        config["cluster_lease_time"] = lease.into();
        let (database, fleet) = (Postgres::start()?, Fleet::plan().lay_out());
        Some(Self { masters: Vec::new(), fleet, database, config })
    }

    fn start(masters: usize, lease: u32, config: Json) -> Option<Self> {
        let mut cluster = Self::lay_out(lease, config)?;
        (0..masters).for_each(|_| cluster.add_master());
        Some(cluster)
    }

    fn configure(&self, at: usize, additions: Json) {
        let Master { node, port, store, api_port, .. } = &self.masters[at];
        let mut config = json!({
            "state_dir": format!("@ROOT@/{node}/state"),
            "log_level": "info",
            "interface": "127.0.0.1",
            "ret_port": port,
            "cluster_address": self.name(at),
            "store": self.database.url().replace(&format!(":{}", self.database.port), &format!(":{}", store.port)),
            "auto_accept": true,
            "file_roots": {"base": ["@ROOT@/srv"]},
            "pillar_roots": {"base": ["@ROOT@/pillar"]},
            "gather_job_timeout": 60,
            "rest_cherrypy": {"host": "127.0.0.1", "port": api_port, "disable_ssl": true},
        });
        for (key, value) in
            [&self.config, &additions].into_iter().flat_map(Json::as_object).flatten()
        {
            config[key] = value.clone();
        }
        self.fleet.write(&format!("{node}/conf/master"), &config.to_string());
    }

    /// Gives it a config, and no keys.
    fn plan_master(&mut self) -> usize {
        let (at, (port, one), (api_port, other)) =
            (self.masters.len(), reserve_port(), reserve_port());
        let (door, store) = (Relay::to(port), Relay::to(self.database.port));
        let (node, _reserved) = (format!("m{at}"), [one, other]);
        self.masters.push(Master { node, process: None, port, door, store, api_port, _reserved });
        self.configure(at, json!({}));
        at
    }

    fn copy(&self, from: &str, into: &str) {
        std::fs::create_dir_all(self.fleet.path(into)).unwrap();
        let paths = [self.fleet.path(from), self.fleet.path(into)];
        assert!(Command::new("cp").arg("-a").args(paths).status().unwrap().success());
    }

    fn add_master(&mut self) {
        let at = self.plan_master();
        if at > 0 {
            self.copy("m0/state/pki", &format!("m{at}/state"));
        }
        self.start_master(at);
    }

    /// Returns once it has a coordinator.
    fn start_master(&mut self, at: usize) {
        let node = self.masters[at].node.clone();
        let command = self.fleet.command("pinch-master", &node, &[]);
        let before = self.count(&node, "following ");
        self.masters[at].process =
            Some(Process::start(command, &self.fleet.path(&node).join("log")));
        wait_until("a master to join", || {
            assert!(self.process(at).is_running(), "{}", self.fleet.log(&node));
            self.count(&node, "following ") > before
        });
    }

    fn process(&mut self, at: usize) -> &mut Process {
        self.masters[at].process.as_mut().expect("the master has been started")
    }

    fn name(&self, at: usize) -> String {
        format!("127.0.0.1:{}", self.masters[at].door.port)
    }

    /// Starts an agent that tries these masters in this order.
    fn start_agent(&mut self, id: &str, masters: &[usize], mut config: Json) {
        let route = |at: &usize| format!("127.0.0.1:{}", self.masters[*at].port);
        config["master"] = masters.iter().map(route).collect();
        self.fleet.add_agent(id, config);
    }

    fn add_agent(&mut self, id: &str, masters: &[usize]) {
        self.start_agent(id, masters, json!({}));
        self.wait_up(masters[0], id);
    }

    #[track_caller]
    fn wait_up(&self, at: usize, id: &str) {
        let is_up = || self.runner(at, &["manage.up"]).as_array().unwrap().contains(&id.into());
        wait_until(&format!("{id} to come up"), is_up);
    }

    fn spawn(&self, at: usize, program: &str, args: &[&str]) -> Process {
        self.fleet.spawn(program, &self.masters[at].node, args)
    }

    #[track_caller]
    fn run(&self, at: usize, program: &str, args: &[&str]) -> Ran {
        self.spawn(at, program, args).wait()
    }

    fn watch(&self, at: usize, args: &[&str]) -> Process {
        self.spawn(at, "pinch", &[&["--out=json", "--static"], args].concat())
    }

    /// The returns of a job that must succeed.
    #[track_caller]
    fn job(&self, at: usize, args: &[&str]) -> Json {
        self.watch(at, args).wait().expect(0, &[]).json()
    }

    #[track_caller]
    fn runner(&self, at: usize, args: &[&str]) -> Json {
        self.run(at, "pinch-run", &[&["--out=json"], args].concat()).expect(0, &[]).json()
    }

    /// The data of every event with these tags.
    #[track_caller]
    fn events(&self, at: usize, tags: &str) -> Vec<Json> {
        let page = self.runner(at, &["event.read", tags, "since=0", "timeout=0"]);
        page["events"].as_array().unwrap().iter().map(|event| event["data"].clone()).collect()
    }

    /// The row of the master `of`, as the master `at` gives it.
    #[track_caller]
    fn status(&self, at: usize, of: usize) -> Json {
        self.runner(at, &["cluster.status"])["members"][self.name(of)].clone()
    }

    fn coordinator(&self) -> usize {
        let name = &self.runner(0, &["cluster.status"])["coordinator"];
        (0..self.masters.len()).find(|at| *name == self.name(*at)).unwrap()
    }

    fn count(&self, node: &str, text: &str) -> usize {
        self.fleet.log(node).matches(text).count()
    }

    /// How often an agent has been welcomed.
    fn links(&self, id: &str) -> usize {
        self.count(id, "connected to ")
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for Master { node, .. } in self.masters.iter().filter(|_| std::thread::panicking()) {
            let log = self.fleet.lines(&format!("{node}/log.err"));
            eprintln!("--- {node}\n{}", log[log.len().saturating_sub(30)..].join("\n"));
        }
    }
}

/// Text that compresses poorly, and the command that prints it.
fn noise(fleet: &Fleet, bytes: usize) -> (String, String) {
    let mut random = fastrand::Rng::with_seed(bytes as u64);
    let (text, path): (String, _) =
        ((0..bytes).map(|_| random.alphanumeric()).collect(), fleet.scratch_path("noise"));
    std::fs::write(&path, &text).unwrap();
    (text, format!("cat {}", path.display()))
}
