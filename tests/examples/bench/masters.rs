//! Several masters on one PostgreSQL, as the benchmark drives them. No wait here is without end.

use std::net::TcpListener;
use std::thread::sleep;
use std::time::{Duration, Instant};

use pinch_tests::{Fleet, Json, PATIENCE, Postgres, Process, Ran, json, reserve_port, wait_until};

use crate::report::cpu_seconds;

/// Between counts of the agents, and between lines that say how a long wait is going.
const POLL: Duration = Duration::from_millis(500);
const PROGRESS: Duration = Duration::from_secs(15);

pub struct Masters {
    /// `None` while one is dead.
    processes: Vec<Option<Process>>,
    pub ports: Vec<u16>,
    pub fleet: Fleet,
    _reserved: Vec<TcpListener>,
}

fn node(at: usize) -> String {
    format!("master-{at}")
}

impl Masters {
    pub fn start(postgres: &Postgres, count: usize) -> Self {
        let fleet = Fleet::plan().lay_out();
        let (ports, _reserved): (Vec<_>, _) = (0..count).map(|_| reserve_port()).unzip();
        for (at, port) in ports.iter().enumerate() {
            let config = json!({
                "log_level": "warning", "gather_job_timeout": 10,
                "store": postgres.url(), "ret_port": port,
            });
            fleet.configure_master_node(&node(at), config);
        }
        let processes = (0..count).map(|_| None).collect();
        let mut masters = Self { processes, ports, fleet, _reserved };
        masters.start_one(0);
        for at in 1..count {
            let [from, to] = [0, at].map(|at| masters.fleet.path(&node(at)).join("state/pki"));
            std::fs::create_dir_all(&to).unwrap();
            for key in from.read_dir().unwrap().map(Result::unwrap) {
                std::fs::copy(key.path(), to.join(key.file_name())).unwrap();
            }
            masters.start_one(at);
        }
        masters
    }

    pub fn start_one(&mut self, at: usize) {
        let command = self.fleet.command("pinch-master", &node(at), &[]);
        let mut master = Process::start(command, &self.fleet.path(&node(at)).join("log"));
        wait_until("a master to answer", || {
            assert!(master.is_running(), "a master has ended: {}", master.stderr());
            self.run_on(at, "pinch-run", &["cluster.status"]).0.code == 0
        });
        self.processes[at] = Some(master);
    }

    pub fn kill(&mut self, at: usize) {
        self.processes[at].take().expect("it is alive").kill_tree();
    }

    fn living(&self) -> impl Iterator<Item = &Process> {
        self.processes.iter().flatten()
    }

    /// Of all the masters together, in KiB.
    pub fn memory(&self) -> f64 {
        self.living().map(|master| master.memory("RssAnon") as f64 / 1024.0).sum()
    }

    pub fn cpu_seconds(&self) -> Vec<f64> {
        self.living().map(|master| cpu_seconds(master.pid())).collect()
    }

    /// Runs a command on one master's machine, and gives its time too.
    pub fn run_on(&self, at: usize, program: &str, args: &[&str]) -> (Ran, f64) {
        let began = Instant::now();
        let mut command = self.fleet.spawn(program, &node(at), &[&["--out=json"], args].concat());
        while command.is_running() && began.elapsed() < 2 * PATIENCE {
            sleep(Duration::from_millis(2));
        }
        let took = began.elapsed().as_secs_f64();
        command.kill_tree();
        (command.wait(), took)
    }

    /// The same on the last master that is alive, which is seldom the coordinator.
    pub fn run(&self, program: &str, args: &[&str]) -> (Ran, f64) {
        self.run_on(self.processes.iter().rposition(Option::is_some).unwrap(), program, args)
    }

    fn status(&self) -> Json {
        self.run("pinch-run", &["cluster.status"]).0.out.parse().unwrap_or_default()
    }

    pub fn coordinator(&self) -> usize {
        let status = self.status();
        let name = status["coordinator"].as_str().expect("there is a coordinator");
        self.ports.iter().position(|port| name.ends_with(&format!(":{port}"))).unwrap()
    }

    pub fn term(&self) -> Json {
        self.status()["term"].take()
    }

    /// Waits until so many agents are present, or no more have come for a while. Gives how many are.
    pub fn wait_present(&self, wanted: u32) -> u32 {
        let (mut most, mut grew, mut said) = (0, Instant::now(), Instant::now());
        loop {
            let status = self.status();
            let members = status["members"].as_object().into_iter().flat_map(|it| it.values());
            let present = members.filter_map(|it| it["agents"].as_u64()).sum::<u64>() as u32;
            if present > most {
                (most, grew) = (present, Instant::now());
            }
            if present >= wanted || grew.elapsed() > PATIENCE * 3 / 4 {
                return present;
            } else if said.elapsed() > PROGRESS {
                said = Instant::now();
                println!("      ({present} of {wanted} so far)");
            }
            sleep(POLL);
        }
    }

    /// The last of each master's warnings and errors, which say what has run out.
    pub fn print_logs(&self) {
        for at in 0..self.ports.len() {
            let log = self.fleet.lines(&format!("{}/log.err", node(at)));
            for line in &log[log.len().saturating_sub(4)..] {
                println!("      {}: {line:.200}", node(at));
            }
        }
    }
}
