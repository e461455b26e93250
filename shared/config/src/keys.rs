//! Every key that pinch acts on.
//!
//! A row is `name: Type = "default", "help";`, with the default as a user would write it. It gives
//! the accessor `config.name()`, the name `key::name` for [`Config::set`], and a line in the manual.
//! `declare.rs` lists the types. After adding a row, take its name out of `foreign.rs` if it is
//! there, and run `PINCH_BLESS=1 cargo test -p pinch-config`.

use std::path::PathBuf;
use std::time::Duration;

use pinch_value::{Map, Value};

use crate::declare::{accessor, keys, kind, spelling};
use crate::{Config, Key, Kind, Role, Roles};

const LOG_LEVELS: &[&str] = &[
    "quiet", "critical", "error", "warning", "warn", "info", "profile", "debug", "trace",
    "garbage", "all",
];
const HASHES: &[&str] = &["md5", "sha1", "sha224", "sha256", "sha384", "sha512"];
const STATE_OUTPUTS: &[&str] = &[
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
];

keys! {
    Both {
        include: Texts, "More files to read, as paths or globs.";
        default_include: Text, "Read before `include`: `master.d/*.conf` or `minion.d/*.conf` unless set.";
        root_dir: UnrootedPath = "/", "Every key whose type is a path is placed under this folder.";
        state_dir: Path, "The one folder that pinch writes to; see [Folders](#folders).";
        pki_dir: Path, "Keys: `pki` in `state_dir` unless set.";
        cachedir: Path, "Cached files: `cache` in `state_dir` unless set.";
        sock_dir: Path, "Local sockets: `run` in `state_dir` unless set.";
        custom_module_timeout: Time = "3600", "The longest call of a user's own module, without the functions it calls; 0 for no limit.";
        salt_python: OptionalText, "A Python that has Salt, whose own code then serves what pinch lacks; see [The bridge](bridge.md).";
        user: Text, "The user that the daemon runs as.";
        log_level: OneOf(LOG_LEVELS) = "warning", "The least serious messages that are logged.";
        log_file: OptionalPath, "A file to log to.";
        log_format: OneOf(&["text", "json"]) = "text", "With `json`, each line of the log is an object; see [Monitoring](monitoring.md#logs).";
        pidfile: OptionalPath, "A file to hold the daemon's process id.";
        file_roots: Roots = "/srv/salt", "The state tree. An agent reads its own when it has no master.";
        pillar_roots: Roots = "/srv/pillar", "The pillar tree. An agent reads its own when it has no master.";
        file_ignore_glob: Texts, "Files in the state tree that are not served.";
        fileserver_ignoresymlinks: Flag = "false", "Leave symbolic links out of the state tree.";
        fileserver_followsymlinks: Flag = "true", "Serve what a link points to, and not the link.";
        fileserver_symlinks_leave_roots: Flag = "false", "Also follow links that lead out of `file_roots`.";
        nodegroups: Mapping, "Named targets, for `-N` and `N@`.";
        schedule: Mapping, "Jobs that run by themselves; see [Schedules](schedules.md).";
        output: OptionalText, "The output format when `--out` is not given.";
        output_indent: Int(-1), "The indent of JSON and YAML output; -1 puts a return on one line.";
        color: Flag = "true", "Use colour on a terminal.";
        state_output: OneOf(STATE_OUTPUTS) = "full", "How much is printed for each state.";
        state_verbose: Flag = "true", "Also print states that succeeded with no changes.";
        state_output_diff: Flag = "false", "Print only states that changed or failed.";
        state_output_profile: Flag = "true", "Print when each state started and how long it took.";
        state_output_terse: Any, "Under `state_output: filter`, the results that get one line.";
        state_output_exclude: Any, "Under `state_output: filter`, the results that are not printed.";
        hash_type: OneOf(HASHES) = "sha256", "The hash that file functions use when none is named.";
        state_top: Text = "top.sls", "The name of the top file.";
        state_top_saltenv: OptionalText, "Take the top file from this environment alone.";
        top_file_merging_strategy: OneOf(&["merge", "same", "merge_all"]) = "merge", "How the top files of several environments combine.";
        default_top: Text = "base", "Under `same`, whose top file serves an environment that has none.";
        env_order: List, "The order in which environments' top files are read.";
        state_auto_order: Flag = "true", "Run states in the order they are written.";
        state_strict_arguments: Flag = "false", "Fail a state for an argument that Salt would ignore, where it otherwise runs with a warning.";
        renderer: Text = "jinja|yaml", "The renderers for a file with no `#!` line.";
        jinja_env: Mapping, "Jinja options for templates other than SLS files.";
        jinja_sls_env: Mapping, "Jinja options for SLS files.";
        jinja_trim_blocks: Flag = "false", "Drop the newline after a Jinja block tag.";
        jinja_lstrip_blocks: Flag = "false", "Drop the blanks before a Jinja block tag.";
        allow_undefined: Flag = "false", "Render an undefined Jinja name as nothing, instead of failing.";
        pillar_source_merging_strategy: OneOf(&["smart", "recurse", "overwrite", "none"]) = "smart", "How pillar files combine.";
        pillar_merge_lists: Flag = "false", "Join lists when pillar files combine, instead of replacing them.";
        pillar_includes_override_sls: Flag = "false", "An included pillar file wins over the file that includes it.";
        gpg_keydir: OptionalText, "The keyring for the `gpg` renderer: `gpgkeys` beside this file unless set.";
        gpg_decrypt_must_succeed: Flag = "true", "A message that cannot be decrypted is an error. Otherwise it stays as it is.";
        decrypt_pillar: Any, "Paths in the pillar whose values are decrypted; see [Secrets](secrets.md).";
        decrypt_pillar_delimiter: Text = ":", "What parts the keys of those paths.";
        decrypt_pillar_default: OneOf(&["gpg"]) = "gpg", "The renderer for those paths.";
        test: Flag = "false", "Make every state run a dry run unless it is given `test=False`.";
        failhard: Flag = "false", "Stop a state run at its first failure.";
        saltenv: OptionalText, "Take states from this environment alone.";
        environment: OptionalText, "The older name of `saltenv`.";
        pillarenv: OptionalText, "Take pillar from this environment alone.";
        pillarenv_from_saltenv: Flag = "false", "Take pillar from the environment that states come from.";
    }

    Master {
        interface: Text = "0.0.0.0", "The address to listen on.";
        ipv6: Flag = "false", "Listen on IPv6 too.";
        ret_port: Port = "4506", "The one port that agents connect to.";
        cluster_address: OptionalText, "Where the [other masters](cluster.md) reach this one, as `HOST` or `HOST:PORT`. Unset, it is `interface`, or else the host's name, and `ret_port`.";
        cluster_lease_time: Period = "10", "How long the other masters wait for a coordinator that has gone silent.";
        trusted_proxies: Texts, "Addresses and subnets of reverse proxies whose `X-Forwarded-For` is believed.";
        auto_accept: Flag = "false", "Accept the key of every new id without asking.";
        timeout: Time = "5", "How long a command waits for an agent to answer.";
        gather_job_timeout: Time = "10", "How long to wait for an agent that falls silent during a job.";
        store: OptionalText, "A `postgresql://` URL, for a store that several masters share. Unset, the store is SQLite in `state_dir`.";
        store_password_file: OptionalPath, "A file that holds the password for `store`.";
        keep_jobs_seconds: Time = "86400", "How long finished jobs are kept.";
        keep_jobs: Count, "The older form of `keep_jobs_seconds`, in hours.";
        job_cache_size: Size = "4GiB", "Room for finished jobs; the oldest go first.";
        max_minions: Count = "0", "The most agents connected at once; 0 sets no limit.";
        gateway_threads: Int(0), "Threads that serve agents beside the master's own. Unless set, they start as connections grow, up to one for each processor.";
        shell_linger: Period = "15m", "How long a [shell session](shell.md) lasts without its client or its link.";
        shell_record: Flag = "false", "Record what each terminal shows, in asciinema's format.";
        shell_record_required: Flag = "false", "Record piped commands too, and refuse or end a shell that cannot be recorded.";
        shell_record_size: Size = "1GiB", "Room for recordings; the oldest go first.";
        delta_cache_size: Size = "4GiB", "Room for large files that have been served, and for deltas between them. With 0, files go whole and uncompressed.";
        file_recv: Flag = "false", "Let agents send files with `cp.push`.";
        file_recv_max_size: Count = "100", "The largest file that an agent may send, in MB.";
        data_cap_wait: Time = "300", "How long a transfer waits at a device's [monthly cap](metered-links.md), up to nine minutes.";
        reactor: List, "Event tags, each with the SLS files that react to it.";
        event_return: Texts, "The returners that get every event; see [Returners](returners.md).";
        event_return_whitelist: Texts, "Globs of the only tags that they get.";
        event_return_blacklist: Texts, "Globs of tags that they do not get.";
        event_log_size: Size = "256MiB", "Room for the event log; the oldest events go first.";
        rest_cherrypy: Mapping, "Turns on the HTTP API, and says where and how it listens; see [The HTTP API](api.md).";
        netapi_enable_clients: Texts, "What the API may start: any of `local`, `runner`, `wheel` and their variants.";
        fileserver_backend: Texts = "roots", "Where files come from, in order: `roots` and `gitfs`.";
        gitfs_remotes: List, "Repositories of states; see [Git](git.md), also for `gitfs_*` and `git_pillar_*`.";
        gitfs_saltenv: Any, "The `ref`, `root` and `mountpoint` of single environments, for every remote.";
        git_pillar_includes: Flag = "true", "A pillar repository may use the files of the others in its environment.";
        ext_pillar: List, "Other sources of pillar; see [Outside pillar](outside-pillar.md).";
        ext_pillar_first: Flag = "false", "Ask them before `pillar_roots`, whose templates then see their data.";
        external_auth: Mapping, "Who may log in, by backend, and their grants; see [Access](access.md).";
        sharedsecret: Text, "The password of the backend `sharedsecret`.";
        pam_service as "auth.pam.service": Text = "login", "The PAM service that checks logins.";
        pam_python as "auth.pam.python": Text = "python3", "The Python that runs the helper which asks PAM.";
        permissive_acl: Flag = "false", "The grants of `*` also serve names that have their own.";
        token_expire: Period = "43200", "How long a login lasts.";
        token_expire_user_override: Any = "false", "Who may ask for another time: `true` for all, or lists of names by backend.";
        publisher_acl: Mapping, "The grants of this machine's other users, for the commands.";
        publisher_acl_blacklist: Mapping, "The `users` and `modules` that no grant allows.";
        peer: Mapping, "The jobs that agents may start, by patterns of their ids.";
        peer_run: Mapping, "The runners that agents may call, by patterns of their ids.";
        keep_audit_seconds: Time = "400d", "How long the audit log's rows are kept; 0 for no limit.";
        audit_log_size: Size = "1GiB", "Room for the audit log; the oldest rows go first.";
        pillar_safe_render_error: Flag = "true", "Keep the detail of pillar errors from agents, since it may hold secrets.";
    }

    Agent {
        hosts_file as "hosts.file": Text = "/etc/hosts", "The file that the `host` states edit.";
        master: Texts = "salt", "The master's name, address or `wss://` URL, or several to try in turn; see [Networks](networks.md).";
        state_events: Flag = "false", "Send each state's result as it ends, as `salt/job/JID/prog/ID/N`.";
        master_port: Port = "4506", "The master's `ret_port`.";
        master_proxy: Text, "A web proxy to dial through, as `http://user:password@host:port`.";
        master_command: Texts, "A shell line, or a program and its arguments, whose stdin and stdout carry the link.";
        master_finger: Texts, "Fingerprints of the master keys to trust. Unset, the first key seen is trusted.";
        random_master: Flag = "false", "Try the masters in a random order.";
        master_shuffle: Flag, "The older name of `random_master`.";
        master_type: OneOf(&["str", "failover", "distributed", "disable"]) = "str", "`disable` means `file_client: local`; the others all fail over.";
        id: Text, "This device's name; see [The agent's id](#the-agents-id).";
        minion_id_caching: Flag = "true", "Keep an id that is made from the host name when the host is renamed.";
        minion_id_lowercase: Flag = "false", "Lower the case of an id taken from the host name.";
        minion_id_remove_domain: Any = "false", "Take this domain, or with `true` any, off an id taken from the host name.";
        append_domain: Text, "Add this domain to the id.";
        grains: Mapping, "Fixed grains. They win over those in the `grains` file.";
        file_client: OneOf(&["remote", "local"]) = "remote", "With `local`, states and pillar come from this device.";
        recon_default: Count(1) = "1000", "The first wait before connecting again, in milliseconds.";
        recon_max: Count(1) = "60000", "The longest wait before connecting again, in milliseconds.";
        acceptance_wait_time: Period = "10", "The wait before asking again while the key is not accepted.";
        heartbeat_interval: Period = "60", "How often an idle link is checked.";
        tunnel_heartbeat_interval: Period = "25", "The most that `heartbeat_interval` is through a proxy, a WebSocket or a command.";
        outbox_size: Size = "256MiB", "Room for results and events that the master does not have yet.";
        outbox_grace: Time = "60", "How long a job with a full outbox waits for a link that is down.";
        state_outage_wait: Time = "5m", "How long a state run waits for the master, for what it has not cached.";
        max_return_size: Size = "1536MiB", "The most that one job returns; past it, head and tail are kept.";
        process_count_max: Int(-1) = "16", "Jobs that run at once; -1 means the built-in ceiling.";
        shell_enabled: Flag = "true", "With `false`, [`pinch-shell`](shell.md) gets no shell or command here, and `pinch-cp` pulls nothing.";
        shell_forwards: Texts = "localhost:*", "The destinations that `pinch-shell` may forward to, each as `HOST:PORT`; `[]` allows none.";
        enrol_token: Text, "A token that has this device's key accepted without asking.";
        update_keys: Texts, "Public keys that may sign a new agent binary.";
        update_restart_wait: Time = "15", "After a failed update, how long the service manager has to start the old agent before the job does.";
        shutdown_command: Texts, "A program and its first arguments, to run in place of `shutdown`.";
        reboot_timeout: Period = "600", "How long a job waits for its reboot, and the master for the device.";
        boot_id_file: Text = "/proc/sys/kernel/random/boot_id", "A file whose text is new at each boot.";
        startup_states: OneOf(&["highstate", "sls", "top"]), "A state run for when the agent starts.";
        sls_list: List, "The files for `startup_states: sls`.";
        top_file: Text, "The file for `startup_states: top`.";
        minion_pillar_cache: Flag = "false", "Keep the last pillar on disk, for use while the master is away.";
        mine_functions: Mapping, "Functions whose results other agents may read.";
        mine_enabled: Flag = "true", "With `false`, `mine_functions` is ignored.";
        mine_interval: Count(1) = "60", "Minutes between runs of `mine_functions`.";
        proxy: Mapping, "For a pillar that has no `proxy`; see [Proxied devices](proxies.md).";
        beacons: Mapping, "What to watch on the device; see [Beacons](beacons.md).";
        disable_modules: Texts, "Modules that this device does not run; see [Access](access.md#limits-on-the-device).";
        whitelist_modules: Texts, "The only modules that jobs and templates may call.";
        minion_blackout: Flag = "false", "Refuse the master's jobs. Grains and pillar can set it too.";
        minion_blackout_whitelist: Texts, "Functions that still run during that blackout.";
        backup_mode: Text, "The `backup` of file states that give none.";
        file_cache_size: Size = "256MiB", "Room for files fetched from the master.";
    }
}

pub(crate) fn find(name: &str, role: Role) -> Option<&'static Key> {
    KEYS.iter().find(|key| key.name == name && key.roles.include(role))
}
