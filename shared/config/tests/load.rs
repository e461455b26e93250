//! Loading a configuration from a folder, on a made-up machine.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use pinch_config::limits::{FILE_BYTES, INCLUDE_DEPTH};
use pinch_config::{Config, ErrorKind, Loaded, Machine, Role, key};
use pinch_value::{Value, map};
use tempfile::TempDir;

struct Board {
    root: TempDir,
    machine: Machine,
}

impl Board {
    fn with(files: &[(&str, &str)]) -> Self {
        let root = TempDir::new().unwrap();
        let (superuser, host_name) = (true, "Kiosk.example.org".into());
        let machine =
            Machine { root: root.path().into(), superuser, host_name, ..Machine::default() };
        let board = Self { root, machine };
        for (name, text) in files {
            board.write(name, text.as_bytes());
        }
        board
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn shorten(&self, message: &str) -> String {
        message.replace(&format!("{}/", self.path("etc/pinch").display()), "")
    }

    fn load(&self, role: Role) -> Result<Loaded, String> {
        Config::load_on(&self.machine, role, None).map_err(|error| self.shorten(&error.to_string()))
    }

    fn config(&self, role: Role) -> Config {
        self.load(role).unwrap().config
    }

    fn warnings(&self, role: Role) -> Vec<String> {
        self.load(role).unwrap().warnings.iter().map(|warning| self.shorten(warning)).collect()
    }
}

fn minion(text: &str) -> Board {
    Board::with(&[("etc/pinch/minion", text)])
}

fn master(text: &str) -> Board {
    Board::with(&[("etc/pinch/master", text)])
}

#[test]
fn works_with_no_file_and_writes_none() {
    let board = Board::with(&[]);
    let agent = board.config(Role::Agent);
    assert_eq!(agent.master().collect::<Vec<_>>(), ["salt"]);
    assert_eq!(agent.id(), "Kiosk.example.org");
    assert_eq!(agent.pki_dir().as_os_str(), "/var/lib/pinch/agent/pki");
    assert_eq!(agent.outbox_size(), 256 << 20);
    assert_eq!(agent.map().str("__role"), Some("minion"));
    let master = board.config(Role::Master);
    assert_eq!(master.ret_port(), 4506);
    assert_eq!(master.get(key::file_roots), &map! { "base" => vec!["/srv/salt"] }.into());
    assert_eq!(master.get(key::conf_file), &board.path("etc/pinch/master").as_path().into());
    assert_eq!(fs::read_dir(board.root.path()).unwrap().count(), 0);
}

#[test]
fn salts_folder_is_used_only_if_it_has_a_config() {
    let board = Board::with(&[("etc/salt/pki/minion/minion.pem", "")]);
    for folder in ["etc/pinch", "etc/salt/minion.d"] {
        fs::create_dir(board.path(folder)).unwrap();
    }
    assert_eq!(board.config(Role::Agent).conf_dir(), board.path("etc/pinch"));
    board.write("etc/salt/minion.d/master.conf", b"");
    assert_eq!(board.config(Role::Agent).conf_dir(), board.path("etc/salt"));
}

#[test]
fn the_folder_is_chosen_in_order() {
    let mut board = Board::with(&[("etc/salt/minion", ""), ("env/minion", ""), ("asked/x", "")]);
    let dir = |board: &Board| board.config(Role::Agent).conf_dir();
    assert_eq!(dir(&board), board.path("etc/salt"));
    fs::create_dir(board.path("etc/pinch")).unwrap();
    assert_eq!(dir(&board), board.path("etc/salt"));
    board.write("etc/pinch/minion", b"");
    assert_eq!(dir(&board), board.path("etc/pinch"));
    board.machine.config_dir = Some(board.path("env"));
    assert_eq!(dir(&board), board.path("env"));
    let asked = |name| Config::load_on(&board.machine, Role::Agent, Some(&board.path(name)));
    assert_eq!(asked("asked").unwrap().config.conf_dir(), board.path("asked"));
    assert!(asked("absent").err().unwrap().errors[0].message.contains("cannot open"));
    assert!(asked("asked/x").err().unwrap().errors[0].message.contains("is a file"));
}

#[test]
fn a_plain_user_keeps_state_at_home_unless_reading_the_systems_files() {
    let mut board = Board::with(&[]);
    board.machine.superuser = false;
    board.machine.config_home = Some(board.path("config"));
    board.machine.state_home = Some("/home/pi/.local/state".into());
    let state = |board: &Board| board.config(Role::Master).state_dir().into_os_string();
    assert_eq!(state(&board), "/home/pi/.local/state/pinch/master");
    board.write("etc/pinch/master", b"");
    assert_eq!(state(&board), "/var/lib/pinch/master");
    board.write("config/pinch/master", b"root_dir: /lab");
    assert_eq!(state(&board), "/lab/var/lib/pinch/master");
}

#[test]
fn paths_go_under_root_dir_once() {
    let config = master("root_dir: /lab\nstate_dir: /data\npki_dir: /lab/keys\nlog_file: log")
        .config(Role::Master);
    let paths = [config.cachedir(), config.pki_dir(), config.log_file().unwrap()]
        .map(PathBuf::into_os_string);
    assert_eq!(paths, ["/lab/data/cache", "/lab/keys", "/lab/log"]);
}

#[test]
fn drop_ins_merge_with_each_other_and_replace_the_main_file() {
    let board = Board::with(&[
        ("etc/pinch/minion", "grains: {main: 1}\nmaster: a\ninclude: [more/*, absent]"),
        ("etc/pinch/minion.d/10.conf", "grains: {roles: [a], site: x}\nmaster: b"),
        ("etc/pinch/minion.d/20.conf", "grains: {roles: [b], site: y}"),
        ("etc/pinch/minion.d/.20.conf", "not: [yaml"),
        ("etc/pinch/minion.d/20.conf.bak", "not: [yaml"),
        ("etc/pinch/more/last", "master: c\ninclude: ../more/last"),
    ]);
    let config = board.config(Role::Agent);
    let grains = map! { "roles" => vec!["a", "b"], "site" => "y" };
    assert_eq!(config.get(key::grains), &grains.into());
    assert_eq!(config.master().collect::<Vec<_>>(), ["c"]);
    let warning = "minion:3: include names \"absent\", which does not exist";
    assert_eq!(board.warnings(Role::Agent), [warning]);
}

#[test]
fn values_are_stored_in_one_form() {
    let text = "timeout: 2m\njob_cache_size: 1 GiB\nret_port: '4000'\nauto_accept: 1\n\
                keep_jobs: 2\nlog_level: DEBUG\ninterface:\nfile_roots: {base: /srv/a}";
    let config = master(text).config(Role::Master);
    assert_eq!(config.timeout(), Duration::from_secs(120));
    assert_eq!(config.job_cache_size(), 1 << 30);
    assert_eq!(config.ret_port(), 4000);
    assert_eq!(config.get(key::auto_accept), &Value::Bool(true));
    assert_eq!(config.keep_jobs_seconds(), Duration::from_secs(7200));
    assert_eq!([config.log_level(), config.interface()], ["debug", "0.0.0.0"]);
    assert_eq!(config.get(key::file_roots), &map! { "base" => vec!["/srv/a"] }.into());
}

#[test]
fn an_empty_string_sets_nothing() {
    let config = minion("master_finger: ''\nstartup_states: ''").config(Role::Agent);
    assert_eq!(
        [config.get(key::master_finger), config.get(key::startup_states)],
        [&Value::Null; 2]
    );
}

#[test]
fn globs_among_the_roots_are_expanded() {
    let board = Board::with(&[("formulas/b/x", ""), ("formulas/a/x", "")]);
    let text = format!("file_roots:\n  base:\n    - {}", board.path("formulas/*").display());
    board.write("etc/pinch/master", text.as_bytes());
    let found = ["formulas/a", "formulas/b"].map(|name| Value::from(board.path(name).as_path()));
    let config = board.config(Role::Master);
    assert_eq!(config.get(key::file_roots).get("base"), Some(&found.to_vec().into()));
}

#[test]
fn an_error_names_file_line_and_key() {
    for (text, wanted) in [
        ("\nret_port: 70000", "master:2: ret_port must be an integer from 1 to 65535, not 70000"),
        ("auto_accept: maybe", "master:1: auto_accept must be true or false, not a string"),
        ("timeout: soon", "master:1: timeout \"soon\" is not a time"),
        ("timeout: -1", "master:1: timeout must be a time, not -1"),
        ("log_level: debgu", "(did you mean \"debug\"?)"),
        ("file_roots: [/srv]", "master:1: file_roots must be a mapping of environments"),
        ("log_file: udp://loghost:514", "master:1: log_file must be a path, not a URL"),
        ("a: 1\na: 2", "master:2: found conflicting ID 'a'"),
        ("a:\n\tb: 1", "master:2: found character that cannot start any token (indent with"),
        ("interface:0.0.0.0", "master:1: expected lines of `key: value`"),
        ("#\nclient_acl: {bob: [.*]}", "master:2: client_acl is not supported"),
        ("svnfs_remotes: [x]", "master:1: svnfs_remotes is not supported"),
    ] {
        let message = master(text).load(Role::Master).err().unwrap();
        assert!(message.contains(wanted), "{message}");
    }
}

#[test]
fn salts_keys_pass_and_unknown_ones_warn_but_stay() {
    let quiet = "worker_threads: 9\nzmq_filtering: true\nmaster: x\nexternal_auth: {}\n\
                 fileserver_backend: [roots]\nmysql.host: db\ndisable_modules: [cmd]\n\
                 cluster_pool_port: 4520\nbatch_safe_limit: 0";
    assert_eq!(master(quiet).warnings(Role::Master), [""; 0]);
    let board = master("auto_acept: true\nopen_mode: true");
    let wanted = [
        "master:1: auto_acept is not a known key (did you mean \"auto_accept\"?)",
        "master:2: open_mode has no effect: agents' keys wait for pinch-key",
    ];
    assert_eq!(board.warnings(Role::Master), wanted);
    assert!(board.config(Role::Master).map().contains("auto_acept"));
    for (board, role, wanted) in [
        (master("cluster_adress: hub"), Role::Master, "did you mean \"cluster_address\""),
        (master("batch_safe_limit: 50"), Role::Master, "batch_safe_limit has no effect"),
        (master("batch_safe_size: 8"), Role::Master, "batch_safe_size has no effect"),
        (minion("id: pi\nstate_queue: true"), Role::Agent, "state_queue has no effect"),
    ] {
        let warnings = board.warnings(role);
        assert!(warnings.len() == 1 && warnings[0].contains(wanted), "{warnings:?}");
    }
}

#[test]
fn a_misspelt_option_for_every_git_remote_warns() {
    let text =
        "gitfs_provider: pygit2\ngit_pillar_root: a\ngitfs_ssl_verfy: true\ngitfs_remote: [a]";
    let wanted = [
        "master:3: gitfs_ssl_verfy is not a known key (did you mean \"gitfs_ssl_verify\"?)",
        "master:4: gitfs_remote is not a known key (did you mean \"gitfs_remotes\"?)",
    ];
    assert_eq!(master(text).warnings(Role::Master), wanted);
}

#[test]
fn a_file_from_windows_reads_like_a_clean_one() {
    let board = Board::with(&[
        ("etc/pinch/minion", "\u{feff}master: a\r\ngrains:\r\n  site: Zürich"),
        ("etc/pinch/minion_id", "\u{feff}pi-7\r\n"),
    ]);
    let config = board.config(Role::Agent);
    assert_eq!([config.master().next().unwrap(), config.id()], ["a", "pi-7"]);
    assert_eq!(config.get(key::grains), &map! { "site" => "Zürich" }.into());
    board.write("etc/pinch/minion", b"master: a\nid: Z\xfcrich");
    assert!(board.load(Role::Agent).err().unwrap().starts_with("minion:2: is not UTF-8"));
}

#[test]
fn an_id_keeps_the_host_name_on_its_own_board_and_not_on_another() {
    for (text, mark) in [
        ("", "sys/firmware/devicetree/base/serial-number"),
        ("id: '{hostname}'", "sys/class/net/eth0/address"),
    ] {
        let mut board = Board::with(&[
            ("etc/pinch/minion", &format!("{text}\nstate_dir: state")),
            ("sys/class/net/eth0/device", ""),
            (mark, "b827eb001122"),
        ]);
        board.write(
            "etc/pinch/minion.d/root.conf",
            format!("root_dir: {:?}", board.path("")).as_bytes(),
        );
        let started = Config::load_on(&board.machine, Role::Agent, None).unwrap();
        started.choices.iter().for_each(|choice| choice.save().unwrap());
        board.machine.host_name = "renamed".into();
        assert_eq!(board.config(Role::Agent).id(), "Kiosk.example.org");
        board.write("etc/pinch/minion.d/follow.conf", b"minion_id_caching: false");
        assert_eq!(board.config(Role::Agent).id(), "renamed");
        board.write("etc/pinch/minion.d/follow.conf", b"");
        board.write(mark, b"b827eb009999");
        assert_eq!(board.config(Role::Agent).id(), "renamed");
    }
}

#[test]
fn the_id_is_taken_as_written_or_filled_in_from_the_board() {
    for (text, wanted) in [
        ("id: 007", "007"),
        ("id: {serial}", "10000000a1b2c3d4"),
        ("id: pi-{mac}.{machine_id}", "pi-b827eb001122.5f1c"),
        ("id: a\nappend_domain: lan", "a.lan"),
        ("minion_id_lowercase: true\nminion_id_remove_domain: true", "kiosk"),
    ] {
        let board = Board::with(&[
            ("etc/pinch/minion", text),
            ("etc/machine-id", "5f1c\n"),
            ("sys/firmware/devicetree/base/serial-number", "10000000a1b2c3d4\0"),
            ("sys/class/net/docker0/address", "02:42:00:00:00:01\n"),
            ("sys/class/net/eth0/address", "b8:27:eb:00:11:22\n"),
            ("sys/class/net/eth0/device", ""),
        ]);
        assert_eq!(board.config(Role::Agent).id(), wanted);
    }
}

#[test]
fn a_placeholder_that_many_devices_would_share_is_an_error() {
    let board = minion("\nid: pi-{serial}");
    board.write("proc/cpuinfo", b"Serial\t\t: 0000000000000000\n");
    board.write("sys/class/dmi/id/product_serial", b"Default string\n");
    let wanted = "minion:2: id needs {serial}, which is unknown on this device";
    assert_eq!(board.load(Role::Agent).err().unwrap(), wanted);
    assert!(minion("id: a{seral}").load(Role::Agent).err().unwrap().contains("\"serial\""));
}

#[test]
fn includes_nest_up_to_the_limit() {
    let board = minion("include: '1'");
    for depth in 1..INCLUDE_DEPTH {
        board.write(&format!("etc/pinch/{depth}"), format!("include: {}", depth + 1).as_bytes());
    }
    let last = format!("etc/pinch/{INCLUDE_DEPTH}");
    board.write(&last, b"id: deep");
    assert_eq!(board.config(Role::Agent).id(), "deep");
    board.write(&last, b"include: deeper");
    board.write("etc/pinch/deeper", b"");
    assert!(board.load(Role::Agent).err().unwrap().contains("nested more than"));
}

#[test]
fn an_oversized_file_is_refused() {
    let board = minion("");
    let file = fs::File::options().write(true).open(board.path("etc/pinch/minion")).unwrap();
    file.set_len(FILE_BYTES + 1).unwrap();
    assert_eq!(board.load(Role::Agent).err().unwrap(), "minion: is larger than 16 MiB");
}

#[test]
fn every_error_is_reported_and_the_valid_keys_are_kept() {
    let board = Board::with(&[
        ("etc/pinch/minion", "master_port: 1\nrecon_max: soon\nstate_dir: /data\nid: '{serial}'"),
        ("etc/pinch/minion.d/a.conf", "not: [yaml"),
        ("etc/pinch/minion.d/b.conf", "master_port: 0\nmaster_finger: abc\nsudo_user: pi"),
        ("etc/pinch/minion.d/c.conf/x", ""),
    ]);
    let invalid = Config::load_on(&board.machine, Role::Agent, None).unwrap_err();
    let kinds: Vec<_> = invalid.errors.iter().map(|error| error.kind.clone()).collect();
    let wanted = [
        ErrorKind::Value(key::recon_max),
        ErrorKind::Syntax,
        ErrorKind::Value(key::master_port),
        ErrorKind::Unsupported("sudo_user".into()),
        ErrorKind::Unreadable,
        ErrorKind::Value(key::id),
    ];
    assert_eq!(kinds, wanted);
    assert_eq!(invalid.to_string().lines().count(), wanted.len());
    let valid = map! { "master_port" => 1, "state_dir" => "/data", "master_finger" => "abc" };
    assert_eq!(invalid.rest.valid, valid);
    let rest = invalid.rest.config;
    assert_eq!((rest.recon_max(), rest.pki_dir(), rest.id()), (60000, "/data/pki".into(), ""));
}
