//! The everyday functions, called as a job calls them.

mod lookups;

use std::fs;
use std::net::TcpListener;
use std::sync::Arc;

use pinch_config::Config;
use pinch_modules::limits::{HELD_MEMORY_BYTES, RANDOM_CHARS};
use pinch_modules::{EXTRAS, MODULES, grains};
use pinch_runtime::{Args, Cx, Detached, Module, Registry, Returned, args, functions};
use pinch_value::{Map, Value, map};
use tempfile::TempDir;

functions! {
    /// Calls a function as a template would.
    Volatile "t.nested" fn nested(cx, name: String, cmd: String) -> Value {
        cx.call(&name, args![cmd])
    }
}

struct Device {
    root: TempDir,
    config: Config,
}

impl Device {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let config = Config::from(map! {
            "id" => "pi",
            "file_client" => "local",
            "file_roots" => map! { "base" => vec![root.path()] },
            "cachedir" => root.path(),
            "conf_dir" => root.path(),
        });
        Self { root, config }
    }

    fn job(&self) -> Cx {
        let registry = Registry(&[MODULES, EXTRAS, &[Module::Functions(FUNCTIONS)]]);
        let grains = Arc::new(grains::collect(&self.config));
        Cx::new(self.config.clone(), grains, registry, Arc::new(Detached), None)
    }

    fn call(&self, name: &str, args: Args) -> Value {
        self.job().call(name, args).unwrap()
    }
}

fn call(name: &str, args: Args) -> Value {
    Device::new().call(name, args)
}

fn outcome(args: Args) -> (String, i32) {
    let Returned { value, retcode } = Device::new().job().call_with_code("cmd.run", args).unwrap();
    (value.to_string(), retcode)
}

fn refusal(name: &str, args: Args) -> String {
    Device::new().job().call(name, args).unwrap_err().into_message()
}

#[test]
fn a_job_passes_over_what_salt_ignores_unless_it_was_surely_meant() {
    assert_eq!(
        outcome(args!["echo hi"; quiet = true, output_encoding = "utf-8"]),
        ("hi".into(), 0)
    );
    for (args, reason) in [
        (args!["true"; runass = "pi"], "did you mean \"runas\""),
        (args!["true"; user = "pi"], "did you mean \"runas\""),
        (args!["true"; test = true], "unknown argument 'test'"),
        (args!["true"; output_encoding = "latin-1"], "is not supported"),
    ] {
        let message = refusal("cmd.run", args);
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn each_cmd_function_returns_its_part() {
    let line = "echo ' out '; echo err >&2; exit 3";
    assert_eq!(outcome(args![line]), (" out \nerr".into(), 3));
    assert_eq!(call("cmd.run_stdout", args![line; rstrip = false]), " out \n".into());
    assert_eq!(call("cmd.run_stderr", args![line]), "err".into());
    assert_eq!(call("cmd.retcode", args![line]), 3.into());
    let mut all = call("cmd.run_all", args![line]).into_map().unwrap();
    assert!(all.remove("pid").unwrap().truthy());
    assert_eq!(all, map! { "stdout" => " out", "stderr" => "err", "retcode" => 3 });
}

#[test]
fn only_a_jobs_own_command_goes_to_the_shell() {
    assert_eq!(call("cmd.run", args!["echo 'a  b' | cat"]), "a  b".into());
    assert_eq!(call("t.nested", args!["cmd.run", "echo 'a  b' | cat"]), "a  b | cat".into());
    assert_eq!(call("t.nested", args!["cmd.shell", "echo 'a  b' | cat"]), "a  b".into());
    assert_eq!(call("cmd.run", args![vec!["echo", "$HOME"]]), "$HOME".into());
    assert_eq!(outcome(args![false]), (String::new(), 1));
}

#[test]
fn options_shape_the_command_and_its_verdict() {
    let env = vec![map! { "A" => 1 }, map! { "B" => () }];
    let shaped =
        args!["echo $PWD $A[$B] $(umask); cat", "/", r"x\ny"; env = env, umask = 27, shell = "sh"];
    assert_eq!(outcome(shaped).0, "/ 1[] 0027\nx\ny");
    assert_eq!(outcome(args!["exit 4"; success_retcodes = "3, 4"]).1, 0);
    assert_eq!(outcome(args!["exit 4"; ignore_retcode = true]).1, 0);
    let hidden =
        args!["echo already there; exit 1"; success_stdout = "already", hide_output = true];
    assert_eq!(outcome(hidden), (String::new(), 0));
    assert_eq!(refusal("cmd.run", args!["echo no; exit 1"; raise_err = true]), "no");
    assert!(refusal("cmd.run", args!["true"; timout = 1]).contains("did you mean \"timeout\""));
    assert!(refusal("cmd.run_all", args!["true"; cwd = "tmp"]).contains("not absolute"));
}

#[test]
fn a_timeout_is_reported_and_a_quiet_command_is_not_named() {
    let timed_out = ("sleep 600 : Timed out after 0.05 seconds".into(), 1);
    assert_eq!(outcome(args!["sleep 600"; timeout = 0.05]), timed_out);
    let quiet = args!["sleep 600 # secret"; timeout = 0.05, output_loglevel = "quiet"];
    assert!(!outcome(quiet).0.contains("secret"));
}

#[test]
fn any_bytes_survive_on_both_outputs() {
    let bytes: Vec<u8> = (0..=255).cycle().take(4 * HELD_MEMORY_BYTES).collect();
    let all = call("cmd.run_all", args!["tee /dev/stderr"; stdin = Value::Bytes(bytes.clone())]);
    for output in ["stdout", "stderr"] {
        assert!(all.get(output).and_then(Value::as_bytes) == Some(&bytes), "{output}");
    }
}

#[test]
fn a_script_runs_from_a_copy_that_is_removed() {
    let device = Device::new();
    fs::write(device.root.path().join("job.sh"), "#!/bin/sh -e\r\necho \"$2\"; echo $0 >&2")
        .unwrap();
    let all = device.call("cmd.script", args!["salt://job.sh", "one 'two; words'"]);
    assert_eq!(all.get("stdout"), Some(&"two; words".into()));
    let copy = all.get("stderr").unwrap().to_string();
    assert!(copy.ends_with(".sh") && !fs::exists(copy).unwrap());
    assert_eq!(
        device.call("cmd.script", args!["salt://none"]).get("cache_error"),
        Some(&true.into())
    );
    assert_eq!(device.call("cmd.exec_code", args!["sh", "echo $1"; args = "a b"]), "a b".into());
}

#[test]
fn a_variable_lasts_for_its_job() {
    let device = Device::new();
    let job = device.job();
    job.call("environ.setenv", args![map! { "SITE" => "north" }]).unwrap();
    assert_eq!(job.call("cmd.run", args!["echo $SITE"]), Ok("north".into()));
    assert_eq!(device.call("environ.has_value", args!["SITE"]), false.into());
}

#[test]
fn grains_that_are_set_reach_later_jobs() {
    let device = Device::new();
    device.call("grains.set", args!["site:rack", 4]);
    device.call("grains.append", args!["site:roles", vec!["web", "db"]]);
    device.call("grains.remove", args!["site:roles", "web"]);
    let site = map! { "rack" => 4, "roles" => vec!["db"] };
    assert_eq!(device.call("grains.get", args!["site"]), site.into());
    for refused in [args!["site", 1], args!["site:rack:unit", 1], args!["site:rack", vec![1]]] {
        assert_eq!(device.call("grains.set", refused).get("result"), Some(&false.into()));
    }
    device.call("grains.delkey", args!["site:rack"]);
    assert_eq!(device.call("grains.has_value", args!["site:rack"]), false.into());
}

#[test]
fn jobs_that_append_at_once_lose_nothing() {
    let device = Device::new();
    std::thread::scope(|scope| {
        for (number, job) in [(); 8].map(|()| device.job()).into_iter().enumerate() {
            scope.spawn(move || job.call("grains.append", args!["roles", number]).unwrap());
        }
    });
    assert_eq!(device.call("grains.get", args!["roles"]).as_list().unwrap().len(), 8);
}

#[test]
fn a_broken_grains_file_is_left_out_and_never_overwritten() {
    let device = Device::new();
    fs::write(device.root.path().join("grains"), "site: [").unwrap();
    assert_eq!(device.call("grains.get", args!["server_id"]), 956_591_329.into());
    assert!(device.job().call("grains.setval", args!["a", 1]).is_err());
}

#[test]
fn filter_by_lays_the_match_over_the_base_and_the_overrides_over_that() {
    let table = map! { "base" => map! { "a" => 1, "b" => 1, "c" => 1 }, "p?" => map! { "b" => 2 } };
    let args = args![table; grain = "id", base = "base", merge = map! { "c" => 3 }];
    assert_eq!(call("grains.filter_by", args), map! { "a" => 1, "b" => 2, "c" => 3 }.into());
}

#[test]
fn the_system_describes_itself() {
    for (name, path) in [
        ("status.uptime", "since_t"),
        ("status.loadavg", "15-min"),
        ("status.meminfo", "MemTotal:unit"),
        ("status.cpustats", "cpu:idle"),
        ("status.netdev", "lo:tx_compressed"),
        ("status.procs", "1:cmd"),
        ("status.diskusage", "/:total"),
        ("network.interfaces", "lo:hwaddr"),
    ] {
        let answer: Map = call(name, args![]).into_map().unwrap();
        assert!(pinch_value::traverse(&answer, path, ":").is_some(), "{name}");
    }
    assert!(call("disk.percent", args!["/"]).to_string().ends_with('%'));
}

#[test]
fn a_connection_to_a_listening_port_succeeds() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let answer = call("network.connect", args!["127.0.0.1", listener.local_addr().unwrap().port()]);
    assert_eq!(answer.get("result"), Some(&true.into()));
}

#[test]
fn random_values_keep_to_their_bounds() {
    let text = call("random.get_str", args![RANDOM_CHARS; chars = "ab"]).to_string();
    assert!(text.len() == RANDOM_CHARS as usize && text.contains("ab") && text.contains("ba"));
    assert!(refusal("random.get_str", args![RANDOM_CHARS + 1]).contains("at most"));
    assert_eq!(call("random.rand_int", args![-3, -3]), (-3).into());
    assert_eq!(call("random.seed", args![1_000_000]), call("random.seed", args![1_000_000, "pi"]));
    assert!(refusal("random.rand_int", args![2, 1]).contains("nothing to choose"));
}

#[test]
fn functions_are_listed_and_described_from_their_declarations() {
    assert_eq!(
        call("sys.list_functions", args!["test.e*"]),
        vec!["test.echo", "test.exception"].into()
    );
    let spec = map! {
        "args" => vec!["key", "default", "delimiter"], "defaults" => vec!["", ":"],
        "varargs" => (), "kwargs" => (),
    };
    assert_eq!(call("sys.argspec", args!["grains.get"]), map! { "grains.get" => spec }.into());
}

#[test]
fn the_versions_report_opens_with_the_agents_version() {
    let opening = format!("Pinch Version:\n    Pinch: {}\nSystem", call("test.version", args![]));
    assert!(call("test.versions_report", args![]).to_string().starts_with(&opening));
}

#[test]
fn a_change_of_a_grain_that_would_not_last_is_refused() {
    let mut device = Device::new();
    device.config.set(pinch_config::key::grains, map! { "role" => "spare", "tags" => vec!["a"] });
    for (function, args, reason) in [
        ("grains.setval", args!["role", "kiosk"], "configuration"),
        ("grains.append", args!["tags", "b"], "configuration"),
        ("grains.delkey", args!["role"], "configuration"),
        ("grains.delkey", args!["kernel"], "collected"),
    ] {
        let error = device.job().call(function, args).unwrap_err();
        assert!(error.message.contains(reason), "{function}: {error}");
    }
    assert!(!device.root.path().join("grains").exists());
    device.call("grains.setval", args!["role", "spare"]);
}
