//! A throw-away PostgreSQL on loopback, from Debian's package.

use std::fs::{self, Permissions};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::{Process, can, reserve_port, wait_until};

/// The server refuses to run as root.
const NOBODY: u32 = 65_534;

const BOUNCER: &str = "/usr/sbin/pgbouncer";

fn programs() -> Option<PathBuf> {
    let versions = fs::read_dir("/usr/lib/postgresql").ok()?.flatten();
    versions.map(|it| it.path().join("bin")).filter(|it| it.join("postgres").exists()).max()
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

#[track_caller]
fn succeed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().expect("the program starts");
    assert!(status.success(), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8_lossy(&stdout).trim().into()
}

/// Its superuser is `pinch`, who needs no password. It is stopped and removed when dropped.
pub struct Postgres {
    pub port: u16,
    server: Option<Process>,
    programs: PathBuf,
    databases: AtomicUsize,
    folder: TempDir,
    _reserved: TcpListener,
}

/// PgBouncer in transaction mode.
pub struct Bouncer {
    pub port: u16,
    _process: (Process, TcpListener),
}

impl Postgres {
    /// `None`, and the test is skipped, if PostgreSQL is not installed. The server syncs nothing,
    /// which only a power cut would show.
    pub fn start() -> Option<Self> {
        Self::start_with("fsync = off")
    }

    /// With these lines of `postgresql.conf`.
    pub fn start_with(settings: &str) -> Option<Self> {
        let programs = programs();
        can(programs.is_some(), "PostgreSQL");
        let mut new = Self::unmade(programs?);
        let options = ["-U", "pinch", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"];
        succeed(new.command("initdb").args(["-D", "data"]).args(options));
        // With no System V or POSIX shared memory to speak of, a killed server leaves little behind.
        new.configure(&format!("dynamic_shared_memory_type = mmap\n{settings}"));
        new.start_again();
        Some(new)
    }

    fn unmade(programs: PathBuf) -> Self {
        let folder = tempfile::Builder::new().prefix("pinch-pg").tempdir().expect("a folder");
        let (port, _reserved) = reserve_port();
        let new = Self { port, server: None, programs, databases: 0.into(), folder, _reserved };
        new.hand_over(new.folder.path());
        new
    }

    fn hand_over(&self, path: &Path) {
        if is_root() {
            std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).expect("it is given away");
        }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.current_dir(self.folder.path()).env_clear().env("LC_ALL", "C");
        command.env("PGHOST", "127.0.0.1").env("PGPORT", self.port.to_string());
        command.env("PGUSER", "pinch").env("PGDATABASE", "postgres");
        if is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// Of the database `postgres`.
    pub fn url(&self) -> String {
        self.url_of("postgres")
    }

    pub fn url_of(&self, database: &str) -> String {
        format!("postgresql://pinch@127.0.0.1:{}/{database}", self.port)
    }

    /// Makes a database, and gives its URL.
    pub fn database(&self, name: &str) -> String {
        self.sql(&format!("CREATE DATABASE \"{name}\""));
        self.url_of(name)
    }

    /// The same, under a name of its own.
    pub fn new_database(&self) -> String {
        self.database(&format!("test{}", self.databases.fetch_add(1, Ordering::SeqCst)))
    }

    /// Runs statements in the database `postgres`, and gives the rows with `|` between their columns.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.sql_in("postgres", sql)
    }

    #[track_caller]
    pub fn sql_in(&self, database: &str, sql: &str) -> String {
        succeed(self.command("psql").args(["-XqAt", "-d", database, "-c", sql]))
    }

    pub fn dump(&self, database: &str) -> String {
        succeed(self.command("pg_dump").arg(database))
    }

    /// Into a database that is empty.
    pub fn restore(&self, database: &str, dump: &Path) {
        let dump = fs::File::open(dump).expect("the dump opens");
        succeed(self.command("psql").args(["-Xq", "-vON_ERROR_STOP=1", database]).stdin(dump));
    }

    /// Puts a file in the data folder, for the server alone.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join("data").join(name);
        fs::write(&path, contents).expect("the file is written");
        fs::set_permissions(&path, Permissions::from_mode(0o600)).expect("its mode is set");
        self.hand_over(&path);
        path
    }

    /// Adds lines to `postgresql.conf`, for the next start.
    pub fn configure(&self, settings: &str) {
        let before = fs::read_to_string(self.folder.path().join("data/postgresql.conf"));
        self.write("postgresql.conf", format!("{}{settings}\n", before.expect("it has a config")));
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log.err")).unwrap_or_default()
    }

    /// Returns once the server takes connections.
    pub fn start_again(&mut self) {
        assert!(self.server.is_none(), "it is running");
        let mut command = self.command("postgres");
        command.args(["-D", "data", "-h", "127.0.0.1", "-k"]).arg(self.folder.path());
        let mut server = Process::start(command, &self.folder.path().join("log"));
        wait_until("PostgreSQL to start", || {
            assert!(server.is_running(), "{}", server.stderr());
            TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).is_ok()
                && self.command("pg_isready").arg("-q").status().is_ok_and(|it| it.success())
        });
        self.server = Some(server);
    }

    fn end_with(&mut self, signal: Signal) {
        self.thaw();
        if let Some(mut server) = self.server.take() {
            server.end_with(signal);
        }
    }

    /// Ends its sessions, and shuts down in good order.
    pub fn stop(&mut self) {
        self.end_with(Signal::INT);
    }

    /// Stops at once, so that the next start must recover.
    pub fn crash(&mut self) {
        self.end_with(Signal::QUIT);
    }

    pub fn restart(&mut self) {
        self.stop();
        self.start_again();
    }

    fn signal_all(&mut self, signal: Signal) {
        for pid in self.server.iter_mut().flat_map(Process::tree) {
            let _ = Pid::from_raw(pid as i32).map(|pid| kill_process(pid, signal));
        }
    }

    /// Its sockets stay open, and nothing answers.
    pub fn freeze(&mut self) {
        // The second time finds any that was forked during the first.
        self.signal_all(Signal::STOP);
        self.signal_all(Signal::STOP);
    }

    pub fn thaw(&mut self) {
        self.signal_all(Signal::CONT);
    }

    /// Starts a copy that follows this server.
    pub fn replica(&self) -> Self {
        let mut replica = Self::unmade(self.programs.clone());
        let options = ["-D", "data", "-R", "-c", "fast", "--no-sync", "-p", &self.port.to_string()];
        succeed(replica.command("pg_basebackup").args(options));
        replica.start_again();
        replica
    }

    /// Makes a replica a primary.
    pub fn promote(&self) {
        assert_eq!(self.sql("SELECT pg_promote()"), "t");
    }

    /// `None`, and the test is skipped, if PgBouncer is not installed.
    pub fn bouncer(&self) -> Option<Bouncer> {
        can(Path::new(BOUNCER).exists(), "PgBouncer").then_some(())?;
        let (port, reserved) = reserve_port();
        let users = self.write("bouncer-users", "\"pinch\" \"\"\n");
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = trust\nauth_file = {}\n\
             pool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 3\n",
            self.port,
            users.display()
        );
        let mut command = self.command(BOUNCER);
        command.arg(self.write("bouncer.ini", settings));
        let process = Process::start(command, &self.folder.path().join("bouncer"));
        wait_until("PgBouncer's port", || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok());
        Some(Bouncer { port, _process: (process, reserved) })
    }
}

impl Bouncer {
    pub fn url(&self) -> String {
        format!("postgresql://pinch@127.0.0.1:{}/postgres", self.port)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let last = Vec::from_iter(log.lines().rev().take(20));
            last.iter().rev().for_each(|line| eprintln!("postgres: {line:.300}"));
        }
        self.crash();
    }
}
