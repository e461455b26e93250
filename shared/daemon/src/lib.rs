//! How both daemons start: flags, config, logging, user, and the lock on the state folder.

mod flags;
mod join;
mod last_good;
mod problems;
mod token;

use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io::ErrorKind::{ReadOnlyFilesystem, StorageFull};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use pinch_config::{Choice, Config, Role};
use pinch_os::flags::Words;
use pinch_os::{accounts, durable, logging, notice};

use self::flags::{Action, Flags};
pub use self::join::with_boot_file;
use self::problems::Problems;
pub use self::token::erase_token;

const USAGE: u8 = 64;

const FLAGS_HELP: &str = "
Options:
  -c, --config-dir DIR    The config folder; else $PINCH_CONFIG_DIR, $SALT_CONFIG_DIR, ~/.config/pinch, /etc/pinch or /etc/salt
  -l, --log-level LEVEL   quiet, error, warning (the default), info, debug or trace
      --log-file FILE     Log to this file as well as to stderr
      --pid-file FILE     Write the process id to this file
  -u, --user USER         Run as this user
      --check-config      Read the config, report what is wrong with it, and exit
  -V, --version           Print the version
  -h, --help              Print this
";

const AGENT_HELP: &str = "
Proxied devices:
      --proxyid ID        Stand for this device, with the settings in the file `proxy`

Joining a fleet:
      --join MASTER       Save the settings for this master, as HOST[:PORT] or a wss:// URL, and exit
      --finger KEY        The master's fingerprint, which --join needs
      --token TOKEN       A token from pinch-key --create-token
      --id ID             This device's id, which may hold {serial}, {mac}, {hostname} or {machine_id}
";

const MASTER_HELP: &str = "
Moving to PostgreSQL:
      --move-store        Copy this stopped master's store to the database in `store`, and exit
";

const LAST_HELP: &str = "\nIt stays in the foreground, and stops on SIGTERM or SIGINT.\n";

/// Refuses a config for reasons that only the daemon knows: a line for each, which starts with its key.
pub type Check = fn(&Config) -> Result<(), String>;

/// A daemon that has its config and is the only one on its folder, for as long as this lives.
struct Started {
    config: Config,
    moves_store: bool,
    _lock: Option<File>,
}

impl Drop for Started {
    fn drop(&mut self) {
        let _ = self.config.pidfile().map(fs::remove_file);
    }
}

/// What `--help` prints, and the man page is made from.
pub fn help(program: &str, role: Role) -> String {
    let about = match role {
        Role::Agent => "agent: connects this device to its master and runs the jobs it is sent",
        Role::Master => "master: accepts agents, and runs the operator's commands across them",
    };
    let own_help = if role == Role::Agent { AGENT_HELP } else { MASTER_HELP };
    format!("The pinch {about}.\n\nUsage: {program} [OPTIONS]\n{FLAGS_HELP}{own_help}{LAST_HELP}")
}

/// Says why a daemon cannot go on, in one line for each reason.
pub fn fail(program: &str, reasons: impl Display) -> ExitCode {
    for reason in reasons.to_string().lines() {
        let _ = writeln!(io::stderr(), "{program}: {reason}");
    }
    ExitCode::FAILURE
}

fn usage(program: &str, problem: impl Display) -> ExitCode {
    fail(program, format_args!("{problem}; see {program} --help"));
    ExitCode::from(USAGE)
}

fn say(text: impl Display) -> ExitCode {
    let _ = write!(io::stdout(), "{text}");
    ExitCode::SUCCESS
}

/// The whole life of a daemon, which serves until `run` returns.
pub fn main(
    program: &str,
    role: Role,
    check: Check,
    run: fn(Config) -> Result<(), String>,
) -> ExitCode {
    match start(program, role, check) {
        Ok(started) => run(started.config.clone())
            .map_or_else(|reason| fail(program, reason), |()| ExitCode::SUCCESS),
        Err(code) => code,
    }
}

/// As [`main`], for the master. `move_store` is what `--move-store` does, and gives what to print.
pub fn master_main(
    program: &str,
    check: Check,
    run: fn(Config) -> Result<(), String>,
    move_store: fn(&Config) -> Result<String, String>,
) -> ExitCode {
    let done = match start(program, Role::Master, check) {
        Ok(started) if started.moves_store => move_store(&started.config),
        Ok(started) => run(started.config.clone()).map(|()| String::new()),
        Err(code) => return code,
    };
    done.map_or_else(|reason| fail(program, reason), say)
}

/// `Err` is the code to exit with, all having been said.
fn start(program: &str, role: Role, check: Check) -> Result<Started, ExitCode> {
    let flags = Flags::parse(role, Words::of_this_process());
    let Flags { action, folder, overrides, joining, proxied } =
        flags.map_err(|problem| usage(program, problem))?;
    let moves_store = action == Action::MoveStore;
    let only_check = match action {
        Action::Version => {
            return Err(say(format_args!("{program} {}\n", env!("CARGO_PKG_VERSION"))));
        }
        Action::Help => return Err(say(help(program, role))),
        Action::Check => true,
        Action::Serve | Action::MoveStore => false,
    };
    let is_agent = role == Role::Agent;
    let folder = folder.as_deref();
    if !joining.is_empty() {
        if only_check || !joining.contains("master") || !joining.contains("master_finger") {
            return Err(usage(program, "to join, give --join MASTER --finger KEY [--token TOKEN]"));
        }
        let joined = join::by_command(folder, &joining, check);
        return Err(joined.map_or_else(|reason| fail(program, reason), say));
    }
    let started_as = std::env::args_os().next().map(PathBuf::from).unwrap_or_default();
    let loaded = match proxied {
        Some(id) => Config::load_proxied(&id, folder),
        None if started_as.ends_with("salt-proxy") => {
            return Err(usage(program, "salt-proxy needs --proxyid"));
        }
        None => Config::load(role, folder),
    };
    let (mut loaded, mut problems) = Problems::of(loaded);
    if is_agent && !loaded.config.is_proxied() && problems.lines.is_empty() {
        problems.lines.extend(join::by_boot_file(&mut loaded, folder, !only_check, check).err());
    }
    if is_agent && problems.lines.is_empty() {
        problems.lines.extend(last_good::lost_master(&loaded));
    }
    let with_flags = |mut config: Config| {
        overrides.iter().for_each(|(key, value)| config.set(*key, value));
        config
    };
    let mut config = with_flags(loaded.config.clone());
    problems.check(&config, check);
    let faults = problems.lines.join("\n");
    if !faults.is_empty() {
        let may_recall = is_agent && !only_check;
        let recalled =
            may_recall.then(|| last_good::recall(&loaded.config, &problems.valid, check));
        config = with_flags(recalled.flatten().ok_or_else(|| fail(program, &faults))?);
    }
    logging::start(config.log_level()).map_err(|problem| usage(program, problem))?;
    if !only_check {
        start_logging(&config);
    }
    loaded.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    if only_check {
        return Err(say(format_args!("{program}: the configuration is valid\n")));
    }
    let lock = take_over(&config, moves_store).map_err(|reason| fail(program, reason))?;
    if let Err(error) = loaded.choices.iter().try_for_each(Choice::save) {
        log::warn!("degraded: cannot save what the id is made from: {error}");
    }
    if !faults.is_empty() {
        let faults = faults.replace('\n', "; ");
        notice::raise(format!(
            "the config has errors, so the last good one is used: {faults:.4000}"
        ));
    } else if is_agent {
        last_good::save(loaded.config);
    }
    Ok(Started { config, moves_store, _lock: lock })
}

/// Logs as the config says. A log file that cannot be opened stops nothing.
pub fn start_logging(config: &Config) {
    let _ = logging::start(config.log_level());
    logging::set_format(config.log_format());
    if let Some(file) = config.log_file()
        && let Err(error) = logging::copy_to(&file)
    {
        log::warn!("cannot log to {}: {error}", file.display());
    }
}

fn take_over(config: &Config, moves_store: bool) -> Result<Option<File>, String> {
    let folder = config.state_dir();
    let (is_new, lock_path) = (!folder.exists(), folder.join("daemon-lock"));
    // A folder as the lock needs no write once it is there. If the disk cannot even take that,
    // the daemon is more use running than not.
    let made = [&folder, &lock_path].into_iter().try_for_each(|it| durable::private_folder(it));
    let lock = match made.and_then(|()| File::open(&lock_path)) {
        Err(error) if matches!(error.kind(), ReadOnlyFilesystem | StorageFull) => None,
        opened => {
            Some(opened.map_err(|error| format!("cannot use {}: {error}", folder.display()))?)
        }
    };
    if let Some(Err(TryLockError::WouldBlock)) = lock.as_ref().map(File::try_lock) {
        let way_out = if moves_store { "; stop it before its store is moved" } else { "" };
        return Err(format!("another copy is already running on {}{way_out}", folder.display()));
    }
    if let Some(pidfile) = config.pidfile()
        && let Err(error) = fs::write(&pidfile, format!("{}\n", std::process::id()))
    {
        log::warn!("cannot write {}: {error}", pidfile.display());
    }
    let user = config.user();
    if !user.is_empty() {
        become_user(user, is_new.then_some(folder))
            .map_err(|error| format!("cannot run as the user {user}: {error}"))?;
    }
    Ok(lock)
}

/// No other thread exists yet, so changing this one's ids changes the process's.
fn become_user(name: &str, new_folder: Option<PathBuf>) -> io::Result<()> {
    use rustix::process::{Gid, Uid, geteuid};

    // An empty root has no passwd file to find root in.
    if name == "root" && geteuid().is_root() {
        return Ok(());
    }
    let user = accounts::user_by_name(name)?.ok_or_else(|| io::Error::other("no such user"))?;
    if user.uid == geteuid().as_raw() {
        return Ok(());
    }
    if let Some(folder) = new_folder {
        std::os::unix::fs::chown(folder, Some(user.uid), Some(user.gid))?;
    }
    let groups: Vec<_> = user.groups()?.into_iter().map(Gid::from_raw).collect();
    rustix::thread::set_thread_groups(&groups)?;
    rustix::thread::set_thread_gid(Gid::from_raw(user.gid))?;
    Ok(rustix::thread::set_thread_uid(Uid::from_raw(user.uid))?)
}
