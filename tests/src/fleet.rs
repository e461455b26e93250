//! A throw-away master and its agents.

use std::collections::BTreeMap;
use std::fs;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::{Database, Json, Process, Ran, Relay, binary, json, wait_for, wait_until};

/// What a fleet starts with. In configs and files, `@ROOT@` stands for the fleet's folder.
#[derive(Default)]
pub struct Plan {
    agents: Vec<(String, Json)>,
    master: Json,
    files: Vec<(String, String)>,
    relayed: bool,
}

impl Plan {
    /// `config` adds to the agent's.
    pub fn agent(mut self, id: &str, config: Json) -> Self {
        self.agents.push((id.into(), config));
        self
    }

    pub fn agents(self, ids: &[&str]) -> Self {
        ids.iter().fold(self, |plan, id| plan.agent(id, json!({})))
    }

    pub fn master(self, config: Json) -> Self {
        Self { master: config, ..self }
    }

    /// A file under the root: `srv/` is the state tree and `pillar/` the pillar tree.
    pub fn file(mut self, path: &str, text: &str) -> Self {
        self.files.push((path.into(), text.into()));
        self
    }

    /// Agents connect through [`Fleet::relay`].
    pub fn relayed(self) -> Self {
        Self { relayed: true, ..self }
    }

    /// Writes the files and the master's config, and starts nothing.
    pub fn lay_out(&self) -> Fleet {
        let root = tempfile::Builder::new().prefix("pinch-").tempdir().expect("a temporary folder");
        let (port, reserved) = reserve_port();
        let fleet = Fleet {
            agents: BTreeMap::new(),
            master: None,
            database: Database::chosen(),
            relay: self.relayed.then(|| Relay::to(port)),
            port,
            master_build: None,
            agent_build: None,
            _reserved: reserved,
            scratch: AtomicU32::new(0),
            root,
        };
        for folder in ["srv", "pillar", "scratch"] {
            fs::create_dir(fleet.path(folder)).expect("a folder is made");
        }
        for (path, text) in &self.files {
            fleet.write(path, text);
        }
        fleet.configure_master(self.master.clone());
        fleet
    }

    /// Starts everything, and waits until each agent is up.
    pub fn start(self) -> Fleet {
        let mut fleet = self.lay_out();
        fleet.start_master();
        for (id, config) in self.agents {
            fleet.add_agent(&id, config);
        }
        fleet.agents.keys().for_each(|id| fleet.wait_up(id));
        fleet
    }
}

/// A port that stays this fleet's while its master is down. It is below the range that the kernel
/// hands out, and other fleets pass it over because the port after it is held.
pub fn reserve_port() -> (u16, TcpListener) {
    let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    wait_for("a free port", || {
        let port = 2 * fastrand::u16(5_000..16_000);
        let reserved = bind(port + 1).ok()?;
        let is_free = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err();
        is_free.then_some((port, reserved))
    })
}

/// Each node's config is in `NODE/conf` and its state in `NODE/state`; the master's node is
/// `master`. A failing test prints the daemons' logs.
pub struct Fleet {
    // The processes come before the folder, so that they are gone when it is removed.
    agents: BTreeMap<String, Process>,
    master: Option<Process>,
    /// The master's store, where the tests are run on PostgreSQL.
    pub database: Option<Database>,
    relay: Option<Relay>,
    pub port: u16,
    /// The folder of the master's and the operator's programs, if they are not today's.
    pub master_build: Option<PathBuf>,
    /// The same for `pinch-agent` and `pinch-call`.
    pub agent_build: Option<PathBuf>,
    _reserved: TcpListener,
    scratch: AtomicU32,
    root: TempDir,
}

impl Fleet {
    pub fn plan() -> Plan {
        Plan::default()
    }

    pub fn of(agents: &[&str]) -> Self {
        Self::plan().agents(agents).start()
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// Leaves the folder behind, for its logs.
    pub fn keep_folder(&mut self) {
        self.root.disable_cleanup(true);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    /// A path that nothing else has.
    pub fn scratch_path(&self, kind: &str) -> PathBuf {
        self.path(&format!("scratch/{kind}-{}", self.scratch.fetch_add(1, Ordering::Relaxed)))
    }

    fn expand(&self, text: &str) -> String {
        text.replace("@ROOT@", &self.root().to_string_lossy())
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).expect("a folder is made");
        fs::write(&path, self.expand(text)).expect("a file is written");
        path
    }

    /// None if nothing has written the file yet.
    pub fn lines(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.path(name)).unwrap_or_default().lines().map(Into::into).collect()
    }

    fn configure(&self, node: &str, file: &str, mut config: Json, additions: Json) {
        config["state_dir"] = format!("@ROOT@/{node}/state").into();
        config["log_level"] = "info".into();
        for (key, value) in additions.as_object().into_iter().flatten() {
            config[key] = value.clone();
        }
        self.write(&format!("{node}/conf/{file}"), &config.to_string());
    }

    /// Takes effect when the master next starts.
    pub fn configure_master(&self, additions: Json) {
        self.configure_master_node("master", additions);
    }

    /// The same for a further master, which the caller starts.
    pub fn configure_master_node(&self, node: &str, additions: Json) {
        let mut config = json!({
            "interface": "127.0.0.1",
            "ret_port": self.port,
            "auto_accept": true,
            "file_roots": {"base": ["@ROOT@/srv"]},
            "pillar_roots": {"base": ["@ROOT@/pillar"]},
            // A busy machine must not make an agent look lost.
            "gather_job_timeout": 60,
        });
        if let Some(database) = &self.database {
            config["store"] = database.url().into();
        }
        self.configure(node, "master", config, additions);
    }

    /// Backs the running master up, in the way that its store asks for.
    pub fn back_up(&self) {
        match &self.database {
            Some(database) => {
                fs::write(self.path("backup"), database.dump()).expect("it is written")
            }
            None => drop(self.runner(&["master.backup", "@ROOT@/backup"])),
        }
    }

    /// Kills the master, and leaves it nothing but that backup.
    pub fn restore(&mut self) {
        self.master().kill_tree();
        let (state, backup) = (self.path("master/state"), self.path("backup"));
        fs::rename(&state, self.path("lost")).expect("the state is taken away");
        let Some(database) = &self.database else {
            return fs::rename(backup, state).expect("the backup takes its place");
        };
        database.restore(&backup);
        fs::create_dir(&state).expect("a folder is made");
        fs::rename(self.path("lost/pki"), state.join("pki")).expect("the keys are put back");
    }

    pub fn configure_agent(&self, node: &str, additions: Json) {
        let config = json!({
            "id": node,
            "master": "127.0.0.1",
            "master_port": self.relay.as_ref().map_or(self.port, |relay| relay.port),
            "recon_default": 50,
            "recon_max": 300,
            "acceptance_wait_time": 0.2,
            // No test may reboot the machine that it runs on.
            "shutdown_command": "false",
        });
        self.configure(node, "minion", config, additions);
    }

    /// One of pinch's commands with a node's config. Jobs find the node in `$AGENT`, and the
    /// fleet's folder in `$FLEET`.
    pub fn command(&self, program: &str, node: &str, args: &[&str]) -> Command {
        let is_agents = matches!(program, "pinch-agent" | "pinch-call");
        let build = if is_agents { &self.agent_build } else { &self.master_build };
        let path = build.as_ref().map_or_else(|| binary(program), |folder| folder.join(program));
        let mut command = Command::new(path);
        command
            .arg("-c")
            .arg(self.path(node).join("conf"))
            .args(args.iter().map(|it| self.expand(it)));
        command.current_dir(self.root()).env("AGENT", node).env("FLEET", self.root());
        command
    }

    /// A daemon's command, run in a mount namespace of its own after the shell line `setup`, in
    /// which `$0` is the node's state folder.
    pub fn in_namespace(&self, program: &str, node: &str, setup: &str) -> Command {
        let (daemon, script) =
            (self.command(program, node, &[]), self.expand(setup) + " && exec \"$@\"");
        let mut command = Command::new("unshare");
        command.args(["-Urm", "sh", "-c", &script]).arg(self.path(node).join("state"));
        command.arg(daemon.get_program()).args(daemon.get_args()).env("AGENT", node);
        command
    }

    /// Starts the master, or starts it again, and waits for its port.
    pub fn start_master(&mut self) {
        self.start_master_as(self.command("pinch-master", "master", &[]));
    }

    pub fn start_master_as(&mut self, command: Command) {
        let ended = self.master.take().map(|mut master| master.end_with(Signal::TERM));
        if let (Some(database), Some(_)) = (&self.database, ended) {
            database.end_lease();
        }
        let mut master = Process::start(command, &self.path("master/log"));
        wait_until("the master's port", || {
            assert!(master.is_running(), "the master ended: {}", master.stderr());
            TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).is_ok()
        });
        self.master = Some(master);
    }

    /// Starts a new agent, and does not wait for it.
    pub fn add_agent(&mut self, node: &str, config: Json) {
        self.configure_agent(node, config);
        self.start_agent(node);
    }

    /// Starts an agent, or starts it again, and does not wait for it.
    pub fn start_agent(&mut self, node: &str) {
        self.start_agent_as(node, self.command("pinch-agent", node, &[]));
    }

    pub fn start_agent_as(&mut self, node: &str, command: Command) {
        self.agents.remove(node).map(|mut agent| agent.end_with(Signal::TERM));
        self.agents.insert(node.into(), Process::start(command, &self.path(node).join("log")));
    }

    /// Kills an agent with its jobs, and waits until the master knows.
    pub fn kill_agent(&mut self, id: &str) {
        self.agent(id).kill_tree();
        self.wait_down(id);
    }

    pub fn master(&mut self) -> &mut Process {
        self.master.as_mut().expect("the master has been started")
    }

    pub fn agent(&mut self, node: &str) -> &mut Process {
        self.agents.get_mut(node).expect("the agent has been added")
    }

    pub fn relay(&self) -> &Relay {
        self.relay.as_ref().expect("the fleet is relayed")
    }

    /// All that a node's daemons have logged.
    pub fn log(&self, node: &str) -> String {
        self.lines(&format!("{node}/log.err")).join("\n")
    }

    #[track_caller]
    pub fn wait_log(&self, node: &str, text: &str) {
        wait_until(&format!("{text:?} in the log of {node}"), || self.log(node).contains(text));
    }

    pub fn is_up(&self, id: &str) -> bool {
        self.runner(&["manage.up"]).as_array().is_some_and(|up| up.contains(&id.into()))
    }

    #[track_caller]
    pub fn wait_up(&self, id: &str) {
        wait_until(&format!("{id} to come up"), || self.is_up(id));
    }

    #[track_caller]
    pub fn wait_down(&self, id: &str) {
        wait_until(&format!("{id} to go down"), || !self.is_up(id));
    }

    /// Waits until an agent keeps no result.
    #[track_caller]
    pub fn wait_drained(&self, id: &str) {
        let outbox = self.path(id).join("state/outbox");
        wait_until(&format!("the outbox of {id} to drain"), || {
            let mut files = fs::read_dir(&outbox).into_iter().flatten().flatten();
            files.all(|file| file.file_name().to_string_lossy().starts_with("journal"))
        });
    }

    pub fn spawn(&self, program: &str, node: &str, args: &[&str]) -> Process {
        Process::start(self.command(program, node, args), &self.scratch_path(program))
    }

    /// Runs an operator's command: `pinch`, `pinch-key`, `pinch-run` or `pinch-cp`.
    #[track_caller]
    pub fn run(&self, program: &str, args: &[&str]) -> Ran {
        self.spawn(program, "master", args).wait()
    }

    #[track_caller]
    pub fn pinch(&self, args: &[&str]) -> Ran {
        self.run("pinch", args)
    }

    /// Runs a job, with its returns printed as one JSON document.
    #[track_caller]
    pub fn job(&self, args: &[&str]) -> Ran {
        self.pinch(&[&["--out=json", "--static"], args].concat())
    }

    /// Runs `pinch-call` on a node, printing JSON.
    #[track_caller]
    pub fn call(&self, node: &str, args: &[&str]) -> Ran {
        self.spawn("pinch-call", node, &[&["--out=json"], args].concat()).wait()
    }

    /// The value of a runner that must succeed.
    #[track_caller]
    pub fn runner(&self, args: &[&str]) -> Json {
        self.run("pinch-run", &[&["--out=json"], args].concat()).expect(0, &[]).json()
    }

    /// Starts a job with `--async`, and gives its jid.
    #[track_caller]
    pub fn submit(&self, args: &[&str]) -> String {
        let ran = self.pinch(&[&["--async"], args].concat()).expect(0, &["job ID: "]);
        ran.out.rsplit(' ').next().unwrap_or_default().trim().into()
    }

    #[track_caller]
    pub fn wait_return(&self, jid: &str, id: &str) -> Json {
        wait_for("a return", || self.runner(&["jobs.lookup_jid", jid]).get(id).cloned())
    }

    /// Waits until every target of a job has ended, and gives their ids by outcome.
    #[track_caller]
    pub fn wait_outcomes(&self, jid: &str) -> Json {
        wait_for("a job to finish", || {
            let shown = self.runner(&["rollout.show", jid]);
            (shown["running"] == 0 && shown["not_started"] == 0).then(|| shown["targets"].clone())
        })
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for node in std::iter::once("master").chain(self.agents.keys().map(String::as_str)) {
                let log = self.lines(&format!("{node}/log.err"));
                eprintln!("--- {node}\n{}", log[log.len().saturating_sub(30)..].join("\n"));
            }
        }
    }
}
