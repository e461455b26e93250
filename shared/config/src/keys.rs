//! Every key that pinch acts on.
//!
//! To add one, add a row, take its name out of `foreign.rs` if it is there, and run
//! `PINCH_BLESS=1 cargo test -p pinch-config` to write it into the manual.

use Kind::{Any, Flag, Int, List, Mapping, OneOf, Path, Period, Roots, Size, Text, Texts, Time};
use Roles::{Agent, Both, Master};

use crate::Kind;

/// Whose configuration is wanted. The operator's commands read the master's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Master,
    Agent,
}

impl Role {
    /// Salt's name for the role: that of its file, and the value of `__role`.
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Master => "master",
            Self::Agent => "minion",
        }
    }
}

/// Who reads a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Roles {
    Both,
    Master,
    Agent,
}

impl Roles {
    pub fn include(self, role: Role) -> bool {
        matches!((self, role), (Both, _) | (Master, Role::Master) | (Agent, Role::Agent))
    }
}

pub struct Key {
    pub name: &'static str,
    pub roles: Roles,
    pub kind: Kind,
    /// As a user would write it. Empty for none, or for one that is worked out when loading.
    pub default: &'static str,
    pub help: &'static str,
}

const fn key(
    name: &'static str,
    roles: Roles,
    kind: Kind,
    default: &'static str,
    help: &'static str,
) -> Key {
    Key { name, roles, kind, default, help }
}

const COUNT: Kind = Kind::COUNT;
const PORT: Kind = Kind::PORT;
const LOG_LEVEL: Kind = OneOf(&[
    "quiet", "critical", "error", "warning", "warn", "info", "profile", "debug", "trace",
    "garbage", "all",
]);
const HASH: Kind = OneOf(&["md5", "sha1", "sha224", "sha256", "sha384", "sha512"]);
const STATE_OUTPUT: Kind = OneOf(&[
    "full",
    "terse",
    "mixed",
    "changes",
    "filter",
    "full_id",
    "terse_id",
    "mixed_id",
    "changes_id",
    "filter_id",
]);

#[rustfmt::skip]
pub static KEYS: &[Key] = &[
    key("include", Both, Texts, "", "More files to read, as paths or globs."),
    key("default_include", Both, Text, "", "Read before `include`: `master.d/*.conf` or `minion.d/*.conf` unless set."),
    key("root_dir", Both, Text, "/", "Every key whose type is a path is placed under this folder."),
    key("state_dir", Both, Path, "", "The one folder that pinch writes to; see [Folders](#folders)."),
    key("pki_dir", Both, Path, "", "Keys: `pki` in `state_dir` unless set."),
    key("cachedir", Both, Path, "", "Cached files: `cache` in `state_dir` unless set."),
    key("sock_dir", Both, Path, "", "Local sockets: `run` in `state_dir` unless set."),
    key("custom_module_timeout", Both, Time, "3600", "The longest call of a user's own module, without the functions it calls; 0 for no limit."),
    key("user", Both, Text, "", "The user that the daemon runs as."),
    key("log_level", Both, LOG_LEVEL, "warning", "The least serious messages that are logged."),
    key("log_file", Both, Path, "", "A file to log to."),
    key("pidfile", Both, Path, "", "A file to hold the daemon's process id."),
    key("file_roots", Both, Roots, "/srv/salt", "The state tree. An agent reads its own when it has no master."),
    key("pillar_roots", Both, Roots, "/srv/pillar", "The pillar tree. An agent reads its own when it has no master."),
    key("file_ignore_glob", Both, Texts, "", "Files in the state tree that are not served."),
    key("fileserver_ignoresymlinks", Both, Flag, "false", "Leave symbolic links out of the state tree."),
    key("fileserver_followsymlinks", Both, Flag, "true", "Serve what a link points to, and not the link."),
    key("fileserver_symlinks_leave_roots", Both, Flag, "false", "Also follow links that lead out of `file_roots`."),
    key("nodegroups", Both, Mapping, "", "Named targets, for `-N` and `N@`."),
    key("schedule", Both, Mapping, "", "Jobs that run by themselves; see [Schedules](schedules.md)."),
    key("output", Both, Text, "", "The output format when `--out` is not given."),
    key("output_indent", Both, Int(-1, i64::MAX), "", "The indent of JSON and YAML output; -1 puts a return on one line."),
    key("color", Both, Flag, "true", "Use colour on a terminal."),
    key("state_output", Both, STATE_OUTPUT, "full", "How much is printed for each state."),
    key("state_verbose", Both, Flag, "true", "Also print states that succeeded with no changes."),
    key("state_output_diff", Both, Flag, "false", "Print only states that changed or failed."),
    key("state_output_profile", Both, Flag, "true", "Print when each state started and how long it took."),
    key("state_output_terse", Both, Any, "", "Under `state_output: filter`, the results that get one line."),
    key("state_output_exclude", Both, Any, "", "Under `state_output: filter`, the results that are not printed."),
    key("hash_type", Both, HASH, "sha256", "The hash that file functions use when none is named."),
    key("hosts.file", Agent, Text, "/etc/hosts", "The file that the `host` states edit."),
    key("state_top", Both, Text, "top.sls", "The name of the top file."),
    key("state_top_saltenv", Both, Text, "", "Take the top file from this environment alone."),
    key("top_file_merging_strategy", Both, OneOf(&["merge", "same", "merge_all"]), "merge", "How the top files of several environments combine."),
    key("default_top", Both, Text, "base", "Under `same`, whose top file serves an environment that has none."),
    key("env_order", Both, List, "", "The order in which environments' top files are read."),
    key("state_auto_order", Both, Flag, "true", "Run states in the order they are written."),
    key("renderer", Both, Text, "jinja|yaml", "The renderers for a file with no `#!` line."),
    key("jinja_env", Both, Mapping, "", "Jinja options for templates other than SLS files."),
    key("jinja_sls_env", Both, Mapping, "", "Jinja options for SLS files."),
    key("jinja_trim_blocks", Both, Flag, "false", "Drop the newline after a Jinja block tag."),
    key("jinja_lstrip_blocks", Both, Flag, "false", "Drop the blanks before a Jinja block tag."),
    key("allow_undefined", Both, Flag, "false", "Render an undefined Jinja name as nothing, instead of failing."),
    key("pillar_source_merging_strategy", Both, OneOf(&["smart", "recurse", "overwrite", "none"]), "smart", "How pillar files combine."),
    key("pillar_merge_lists", Both, Flag, "false", "Join lists when pillar files combine, instead of replacing them."),
    key("pillar_includes_override_sls", Both, Flag, "false", "An included pillar file wins over the file that includes it."),
    key("test", Both, Flag, "false", "Make every state run a dry run unless it is given `test=False`."),
    key("failhard", Both, Flag, "false", "Stop a state run at its first failure."),
    key("saltenv", Both, Text, "", "Take states from this environment alone."),
    key("environment", Both, Text, "", "The older name of `saltenv`."),
    key("pillarenv", Both, Text, "", "Take pillar from this environment alone."),
    key("pillarenv_from_saltenv", Both, Flag, "false", "Take pillar from the environment that states come from."),

    key("interface", Master, Text, "0.0.0.0", "The address to listen on."),
    key("ipv6", Master, Flag, "false", "Listen on IPv6 too."),
    key("ret_port", Master, PORT, "4506", "The one port that agents connect to."),
    key("auto_accept", Master, Flag, "false", "Accept the key of every new id without asking."),
    key("timeout", Master, Time, "5", "How long a command waits for an agent to answer."),
    key("gather_job_timeout", Master, Time, "10", "How long to wait for an agent that falls silent during a job."),
    key("keep_jobs_seconds", Master, Time, "86400", "How long finished jobs are kept."),
    key("keep_jobs", Master, COUNT, "", "The older form of `keep_jobs_seconds`, in hours."),
    key("job_cache_size", Master, Size, "4GiB", "Room for finished jobs; the oldest go first."),
    key("max_minions", Master, COUNT, "0", "The most agents connected at once; 0 sets no limit."),
    key("file_recv", Master, Flag, "false", "Let agents send files with `cp.push`."),
    key("file_recv_max_size", Master, COUNT, "100", "The largest file that an agent may send, in MB."),
    key("reactor", Master, List, "", "Event tags, each with the SLS files that react to it."),
    key("event_log_size", Master, Size, "256MiB", "Room for the event log; the oldest events go first."),
    key("pillar_safe_render_error", Master, Flag, "true", "Keep the detail of pillar errors from agents, since it may hold secrets."),

    key("master", Agent, Texts, "salt", "The master's name or address, or several to try in turn."),
    key("master_port", Agent, PORT, "4506", "The master's `ret_port`."),
    key("master_finger", Agent, Texts, "", "Fingerprints of the master keys to trust. Unset, the first key seen is trusted."),
    key("random_master", Agent, Flag, "false", "Try the masters in a random order."),
    key("master_shuffle", Agent, Flag, "", "The older name of `random_master`."),
    key("master_type", Agent, OneOf(&["str", "failover", "distributed", "disable"]), "str", "`disable` means `file_client: local`; the others all fail over."),
    key("id", Agent, Text, "", "This device's name; see [The agent's id](#the-agents-id)."),
    key("minion_id_lowercase", Agent, Flag, "false", "Lower the case of an id taken from the host name."),
    key("minion_id_remove_domain", Agent, Any, "false", "Take this domain, or with `true` any, off an id taken from the host name."),
    key("append_domain", Agent, Text, "", "Add this domain to the id."),
    key("grains", Agent, Mapping, "", "Fixed grains. They win over those in the `grains` file."),
    key("file_client", Agent, OneOf(&["remote", "local"]), "remote", "With `local`, states and pillar come from this device."),
    key("recon_default", Agent, Int(1, i64::MAX), "1000", "The first wait before connecting again, in milliseconds."),
    key("recon_max", Agent, Int(1, i64::MAX), "60000", "The longest wait before connecting again, in milliseconds."),
    key("acceptance_wait_time", Agent, Period, "10", "The wait before asking again while the key is not accepted."),
    key("heartbeat_interval", Agent, Period, "60", "How often an idle link is checked."),
    key("outbox_size", Agent, Size, "256MiB", "Room for results and events that the master does not have yet."),
    key("outbox_grace", Agent, Time, "60", "How long a job with a full outbox waits for a link that is down."),
    key("max_return_size", Agent, Size, "1536MiB", "The most that one job returns; past it, head and tail are kept."),
    key("process_count_max", Agent, Int(-1, i64::MAX), "16", "Jobs that run at once; -1 means the built-in ceiling."),
    key("enrol_token", Agent, Text, "", "A token that has this device's key accepted without asking."),
    key("update_keys", Agent, Texts, "", "Public keys that may sign a new agent binary."),
    key("update_restart_wait", Agent, Time, "15", "After a failed update, how long the service manager has to start the old agent before the job does."),
    key("shutdown_command", Agent, Texts, "", "A program and its first arguments, to run in place of `shutdown`."),
    key("reboot_timeout", Agent, Period, "600", "How long a job waits for its reboot, and the master for the device."),
    key("boot_id_file", Agent, Text, "/proc/sys/kernel/random/boot_id", "A file whose text is new at each boot."),
    key("startup_states", Agent, OneOf(&["highstate", "sls", "top"]), "", "A state run for when the agent starts."),
    key("sls_list", Agent, List, "", "The files for `startup_states: sls`."),
    key("top_file", Agent, Text, "", "The file for `startup_states: top`."),
    key("minion_pillar_cache", Agent, Flag, "false", "Keep the last pillar on disk, for use while the master is away."),
    key("mine_functions", Agent, Mapping, "", "Functions whose results other agents may read."),
    key("mine_enabled", Agent, Flag, "true", "With `false`, `mine_functions` is ignored."),
    key("mine_interval", Agent, Int(1, i64::MAX), "60", "Minutes between runs of `mine_functions`."),
    key("proxy", Agent, Mapping, "", "For a pillar that has no `proxy`; see [Proxied devices](proxies.md)."),
    key("beacons", Agent, Mapping, "", "What to watch on the device; see [Beacons](#beacons)."),
    key("backup_mode", Agent, Text, "", "The `backup` of file states that give none."),
    key("file_cache_size", Agent, Size, "256MiB", "Room for files fetched from the master."),
];

pub(crate) fn find(name: &str, role: Role) -> Option<&'static Key> {
    KEYS.iter().find(|key| key.name == name && key.roles.include(role))
}
