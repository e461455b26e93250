//! State runs: streaming, the lock, pausing, and what the runner does around a state.

use std::fs::{self, File};
use std::io;
use std::sync::Arc;

use pinch_config::{Config, Role};
use pinch_runtime::{
    Args, Collector, Cx, Detached, Module, Output, Registry, Report, Returned, args, functions,
    states,
};
use pinch_states::limits::ATTEMPTS_SHOWN;
use pinch_value::{Map, Sink, Token, Value, map};

/// What has happened in a job, in order.
#[derive(Default)]
struct Log(Vec<String>);

fn note(cx: &Cx, line: impl Into<String>) {
    cx.with(|log: &mut Log| log.0.push(line.into()));
}

fn log(cx: &Cx) -> Vec<String> {
    cx.with(|log: &mut Log| log.0.clone())
}

states! {
    /// Notes that it ran.
    "mock.change" fn change(step, name: String, mode: Value = Value::Null) {
        note(step, &name);
        Ok(Report::changed(name, map! { "mode" => mode }))
    }

    /// Stands for a state that swallows unknown arguments in Salt.
    #[lacks = "signature follow=True"]
    #[ignores = "win_owner *"]
    #[refuses = refuses_s3]
    "mock.loose" fn loose(
        step, name: String, mode: Value = Value::Null, template: Value = Value::Null,
        defaults: Value = Value::Null,
    ) {
        note(step, &name);
        Ok(Report::changed(template.to_string(), map! { "mode" => mode, "defaults" => defaults }))
    }

    /// Stands for a state that reads files.
    "mock.read" fn read(
        _step, source: Value = Value::Null, sources: Value = Value::Null,
        template: String = "jinja".into(),
    ) {
        Ok(Report::changed(template, map! { "source" => source, "sources" => sources }))
    }

    /// Asks for a pause.
    "system.reboot" fn reboot(_step) {
        let mut report = Report::changed("Rebooting", map! { "reboot" => true });
        report.extra.insert(pinch_states::PAUSE, true);
        Ok(report)
    }
}

fn refuses_s3(_: &Cx, arguments: &Map) -> Option<String> {
    arguments.str("name")?.starts_with("s3://").then(|| "s3:// is not supported".into())
}

functions! {
    /// Cannot start without its folder.
    Durable "cmd.retcode" fn retcode(_cx, cmd: String, options: pinch_runtime::Extra) -> i64 {
        fs::metadata(options.0.str("cwd").unwrap_or("/"))?;
        Ok(if cmd == "killed" { -9 } else { (cmd != "true").into() })
    }

    /// Returns a pillar value.
    Volatile "mock.pillar" fn pillar(cx, key: String) -> Value {
        Ok(cx.pillar()?.get(&key).into())
    }

    /// Stands for a function that swallows unknown arguments in Salt.
    #[lacks = "root unmask=True"]
    #[ignores = "*"]
    Volatile "mock.swallow" fn swallow(_cx, text: String = "none".into()) -> String {
        Ok(text)
    }

    /// Gives the job a grain.
    Volatile "saltutil.refresh_grains" fn refresh_grains(cx) -> bool {
        cx.set_grains(map! { "fresh" => true });
        Ok(true)
    }
}

struct Device(tempfile::TempDir);

impl Device {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().display();
        let config = format!(
            "id: pi\nfile_client: local\nroot_dir: {root}\nfile_roots: {{base: [{root}/states]}}\n\
             pillar_roots: {{base: [{root}/pillar]}}"
        );
        for (path, text) in files.iter().chain([&("minion", &*config)]) {
            let path = folder.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Self(folder)
    }

    fn job(&self) -> Cx {
        const MOCKS: &[Module] = &[Module::States(STATES), Module::Functions(FUNCTIONS)];
        let config = Config::load(Role::Agent, Some(self.0.path())).unwrap().config;
        Cx::new(
            config,
            Arc::default(),
            Registry(&[MOCKS, pinch_states::MODULES]),
            Arc::new(Detached),
            None,
        )
    }

    fn apply(&self) -> Returned {
        self.job().call_with_code("state.apply", args!["main"]).unwrap()
    }
}

fn device(main: &str) -> Device {
    Device::with(&[("states/main.sls", main)])
}

fn column(results: &Value, key: &str) -> Vec<String> {
    let results = results.as_map().unwrap_or_else(|| panic!("{results}"));
    results.values().map(|result| result.get(key).unwrap().to_string()).collect()
}

/// Notes each time that progress is shown.
struct Followed(Cx, Collector);

impl Sink for Followed {
    fn token(&mut self, token: Token<'_>) -> io::Result<()> {
        self.1.token(token)
    }
}

impl Output for Followed {
    fn value(&mut self, value: Value) -> io::Result<()> {
        note(&self.0, "result");
        self.1.value(value)
    }

    fn set_retcode(&mut self, _: i32) {}

    fn show_progress(&mut self) -> io::Result<()> {
        note(&self.0, "shown");
        Ok(())
    }

    fn has_room(&mut self, _: usize) -> bool {
        true
    }
}

#[test]
fn each_result_is_shown_before_the_next_state_runs() {
    let device = device("a: mock.change\nb: mock.change");
    let cx = device.job();
    cx.run("state.apply", args!["main"], &mut Followed(cx.clone(), Collector::default())).unwrap();
    assert_eq!(log(&cx), ["a", "result", "shown", "b", "result", "shown"]);
}

#[test]
fn a_compile_error_names_its_line_and_nothing_runs() {
    let device = device("a: mock.change\nb:\n  mock.change:\n    - mode: 1\n    - require: [aa]");
    let cx = device.job();
    let returned = cx.call_with_code("state.apply", args!["main"]).unwrap();
    let message =
        "main.sls:5: state \"b\" has require \"aa\", which does not exist (did you mean \"a\"?)";
    assert_eq!(returned, Returned { value: vec![message].into(), retcode: 1 });
    assert!(log(&cx).is_empty());
}

#[test]
fn a_misspelt_state_or_argument_fails_alone_even_behind_a_guard() {
    let main =
        "a: mock.chnage\nb:\n  mock.change:\n    - onlyif: false\n    - mdoe: 1\nc: mock.change";
    let returned = device(main).apply();
    let wanted = [
        "main.sls:1: State 'mock.chnage' was not found in SLS 'main' (did you mean \"mock.change\"?)",
        "main.sls:5: state \"b\": mock.change has no argument 'mdoe' (did you mean \"mode\"?)",
        "c",
    ];
    assert_eq!(
        (column(&returned.value, "comment"), returned.retcode),
        (wanted.map(Into::into).into(), 2)
    );
}

#[test]
fn a_second_run_is_refused_or_queued_and_looking_is_allowed() {
    let device = device("a: mock.change");
    assert_eq!(device.apply().retcode, 0);
    let cx = device.job();
    assert_eq!(cx.call("state.running", args![]), Ok(Value::List(vec![])));
    let other = File::open(cx.config().state_dir().join("state-lock")).unwrap();
    other.lock().unwrap();

    let refused = device.apply();
    assert!(refused.retcode == 1 && refused.value.to_string().contains("is running as PID"));
    assert_eq!(cx.call("state.running", args![]).unwrap().as_list().unwrap().len(), 1);
    assert!(cx.call("state.show_sls", args!["main"]).unwrap().get("a").is_some());
    assert_eq!(
        cx.call_with_code("state.apply", args!["main"; concurrent = true]).unwrap().retcode,
        0
    );
    std::thread::scope(|scope| {
        let queued = scope.spawn(|| cx.call_with_code("state.apply", args!["main"; queue = true]));
        note(&cx, "released");
        other.unlock().unwrap();
        assert_eq!(queued.join().unwrap().unwrap().retcode, 0);
    });
    assert_eq!(log(&cx), ["a", "released", "a"]);
}

#[test]
fn a_run_needs_no_folder_that_it_can_write_to() {
    // No user can make a folder beneath a file.
    let device = Device::with(&[("states/main.sls", "a: mock.change"), ("var", "")]);
    assert_eq!(device.apply().retcode, 0);
}

#[test]
fn a_run_inside_a_run_shares_the_lock_and_leaves_the_pillar() {
    let main = "inner: {module.run: [state.sls: [other, pillar: {k: inner}]]}\n\
                outer: {mock.change: [name: '__slot__:salt:mock.pillar(k)']}";
    let other = "x: {mock.change: [name: '__slot__:salt:mock.pillar(k)']}";
    let device = Device::with(&[("states/main.sls", main), ("states/other.sls", other)]);
    let cx = device.job();
    cx.call("state.apply", args!["main"; pillar = map! { "k" => "outer" }]).unwrap();
    assert_eq!(log(&cx), ["inner", "outer"]);
}

#[test]
fn a_broken_pillar_stops_the_run() {
    let files = [("states/main.sls", "a: mock.change"), ("pillar/top.sls", "base: {'*': [gone]}")];
    let returned = Device::with(&files).apply();
    assert!(returned.retcode == 5 && returned.value.to_string().contains("gone"), "{returned:?}");
}

#[test]
fn a_paused_run_goes_on_in_another_job_and_reports_everything_once() {
    let device = device("a: mock.change\nboot: system.reboot\nb: {mock.change: [onchanges: [a]]}");
    let before = device.job();
    assert_eq!(
        column(&before.call("state.apply", args!["main"]).unwrap(), "__id__"),
        ["a", "boot"]
    );
    let saved = pinch_value::pack::pack(&pinch_states::take_paused(&before).unwrap()).unwrap();

    fs::remove_file(device.0.path().join("states/main.sls")).unwrap();
    let (after, mut out) = (device.job(), Collector::default());
    pinch_states::resume(&after, &pinch_value::pack::unpack(&saved, 1 << 20).unwrap(), &mut out)
        .unwrap();
    let results = out.finish().unwrap().value;
    assert_eq!(column(&results, "__id__"), ["a", "boot", "b"]);
    assert_eq!(column(&results, "__run_num__"), ["0", "1", "2"]);
    assert_eq!([log(&before), log(&after)], [["a"], ["b"]]);
    assert_eq!(pinch_states::take_paused(&after), None);
    assert!(pinch_states::resume(&after, &Map::new().into(), &mut Collector::default()).is_err());
}

#[test]
fn attempts_past_the_limit_are_counted() {
    let attempts = ATTEMPTS_SHOWN + 4;
    let main =
        format!("a: {{mock.change: [retry: {{attempts: {attempts}, interval: 0, until: False}}]}}");
    let device = device(&main);
    let cx = device.job();
    let comment = &column(&cx.call("state.apply", args!["main"]).unwrap(), "comment")[0];
    assert_eq!((log(&cx).len(), comment.matches("Attempt ").count()), (attempts, ATTEMPTS_SHOWN));
    assert!(comment.contains("3 further attempts"), "{comment}");
}

#[test]
fn a_retry_that_is_a_bare_number_runs_with_a_warning() {
    let results = device("a: {mock.change: [retry: 5]}").apply().value;
    assert_eq!(column(&results, "result"), ["True"]);
    assert!(column(&results, "warnings")[0].contains("its defaults apply"));
    let results = device("a: {mock.change: [retry: True]}").apply().value;
    assert!(!results.to_string().contains("its defaults apply"));
}

#[test]
fn no_log_hides_the_comment_and_the_changes() {
    let results = device("a: {mock.change: [mode: hunter2, no_log: True]}").apply().value;
    assert!(!results.to_string().contains("hunter2") && column(&results, "comment") != ["a"]);
}

#[test]
fn reloaded_grains_reach_later_states() {
    let main = "early: {grains.exists: [name: fresh]}\na: {test.nop: [reload_grains: True]}\nfresh: grains.exists";
    assert_eq!(column(&device(main).apply().value, "result"), ["False", "True", "True"]);
}

#[test]
fn a_failure_that_onfail_mends_can_count_as_success() {
    for (stop, retcode) in [(true, 2), (false, 0)] {
        let main = format!(
            "a: test.fail_without_changes\nb: {{test.nop: [onfail: [a], onfail_stop: {stop}]}}"
        );
        assert_eq!(device(&main).apply().retcode, retcode);
    }
}

#[test]
fn shown_data_and_text_can_be_applied() {
    let device = device("a: mock.change\nextend: {a: {mock: [name: high]}}");
    let cx = device.job();
    let shown = cx.call("state.show_sls", args!["main"]).unwrap();
    cx.call("state.high", args![shown]).unwrap();
    cx.call("state.low", args![map! { "state" => "mock", "fun" => "change", "name" => "low" }])
        .unwrap();
    cx.call("state.template_str", args!["text: mock.change"]).unwrap();
    cx.call("state.template", args![&*device.0.path().join("states/main")]).unwrap();
    assert_eq!(log(&cx), ["high", "low", "text", "high"]);
}

#[test]
fn lint_lists_all_that_is_unsupported_and_runs_nothing() {
    let main = "a:\n  mock.change:\n    - mdoe: 1\n    - require: [gone]\n    - use: [lost]\n\
                b:\n  module.run:\n    - no.such: []";
    let device = Device::with(&[
        ("states/top.sls", "base: {'*': [main]}"),
        ("states/main.sls", main),
        ("states/alternative.sls", "a: mock.change\nc: lvm.lv_present"),
        ("states/old/init.sls", "#!mako|yaml\n"),
        ("states/old/map.jinja", "{% if false %}\n{{ 1 | no_such_filter }}{% endif %}"),
    ]);
    let cx = device.job();
    let returned = cx.call_with_code("state.lint", Args::default()).unwrap();
    let wanted = [
        ("alternative.sls:2:", "lvm.lv_present"),
        ("main.sls:3:", "mdoe"),
        ("main.sls:4:", "gone"),
        ("main.sls:8:", "no.such"),
        ("old/init.sls:1:", "mako"),
        ("note: main.sls:5:", "lost"),
        ("note: old/map.jinja:2:", "no_such_filter"),
    ];
    let found = returned.value.as_list().unwrap();
    assert_eq!((found.len(), returned.retcode), (wanted.len(), 1), "{found:?}");
    for (finding, (place, word)) in found.iter().map(Value::to_string).zip(wanted) {
        assert!(finding.starts_with(place) && finding.contains(word), "{finding}");
    }
    assert!(log(&cx).is_empty());
}

#[test]
fn lint_finds_values_that_a_state_would_refuse() {
    let main = "a: {cmd.wait: [root: /mnt]}\nb: {cmd.run: [root: null]}\n\
                c: {test.check_pillar: [verbose: loudly]}\n\
                d: {test.check_pillar: [verbose: '__slot__:salt:mock.pillar(loud)']}\n\
                e: {cmd.script: [template: jinja, port: 80]}";
    let device = Device::with(&[("states/main.sls", main)]);
    let wanted = vec![
        "main.sls:1: state \"a\": argument 'root' of cmd.wait is not supported",
        "main.sls:3: state \"c\": argument 'verbose' must be True or False, not a string",
    ];
    assert_eq!(device.job().call("state.lint", args!["main"]).unwrap(), wanted.into());
}

#[test]
fn an_empty_guard_fails_its_state() {
    let device = Device::with(&[("states/main.sls", "a: {mock.change: [unless: '']}")]);
    let cx = device.job();
    let returned = cx.call_with_code("state.apply", args!["main"]).unwrap();
    assert!(returned.value.to_string().contains("unless: the command is empty"), "{returned:?}");
    assert_eq!((returned.retcode, log(&cx).len()), (2, 0));
}

#[test]
fn pillar_keys_are_checked_by_type() {
    let main =
        "a: {test.check_pillar: [integer: n, boolean: b]}\nb: {test.check_pillar: [string: n]}";
    let pillar = map! { "n" => 1, "b" => false };
    let results = device(main).job().call("state.apply", args!["main"; pillar = pillar]).unwrap();
    assert_eq!(column(&results, "result"), ["True", "False"]);
}

#[test]
fn an_argument_that_salt_ignores_runs_with_a_warning_unless_the_setting_is_strict() {
    let main = "a:\n  mock.loose:\n    - mdoe: 1\n    - requires: [b]\n    - signature: null";
    let returned = device(main).apply();
    let wanted = vec![
        "main.sls:3: state \"a\": mock.loose ignores the argument 'mdoe' (did you mean \"mode\"?)",
        "main.sls:4: state \"a\": mock.loose ignores the argument 'requires' (did you mean \"require\"?)",
    ];
    assert_eq!(column(&returned.value, "warnings"), [Value::from(wanted).to_string()]);
    assert_eq!(returned.retcode, 0);

    let strict = ("minion.d/strict.conf", "state_strict_arguments: true");
    let returned = Device::with(&[("states/main.sls", main), strict]).apply();
    assert!(column(&returned.value, "comment")[0].contains("has no argument 'mdoe'"));
    assert_eq!(returned.retcode, 2);
}

#[test]
fn what_salt_acts_on_is_refused_and_never_dropped() {
    let main = "a: {mock.loose: [signature: x, template: jinja]}\nb: {mock.loose: [follow: false]}\n\
                s3://c: mock.loose\nd: {mock.loose: [follow: true, signature: false]}";
    let device = device(main);
    let cx = device.job();
    let comments = column(&cx.call("state.apply", args!["main"]).unwrap(), "comment");
    for (comment, word) in comments.iter().zip(["'signature'", "'follow'", "s3://"]) {
        assert!(comment.contains(word) && comment.contains("not supported"), "{comment}");
    }
    assert_eq!(log(&cx), ["d"]);
}

#[test]
fn beside_a_template_further_arguments_are_its_variables() {
    let main = "a: {mock.loose: [template: jinja, port: 1, host: h, defaults: {port: 2}]}";
    let changes = column(&device(main).apply().value, "changes");
    assert_eq!(changes, ["{'mode': None, 'defaults': {'port': 2, 'host': 'h'}}"]);
}

#[test]
fn a_guard_that_cannot_be_checked_fails_its_state_unless_another_skips_it() {
    let main = "a: {mock.change: [unless: 'true', cwd: /no/such]}\n\
                b: {mock.change: [onlyif: 'true', cwd: /no/such]}\n\
                c: {mock.change: [creates: \"/nul\\0\"]}\n\
                d: {mock.change: [unless: 'true', cwd: /no/such, creates: /]}";
    let device = device(main);
    let cx = device.job();
    let results = cx.call("state.apply", args!["main"]).unwrap();
    assert_eq!(column(&results, "result"), ["False", "False", "False", "True"]);
    assert!(log(&cx).is_empty());

    // An earlier state may be about to make the folder.
    let results = cx.call("state.sls_id", args!["a", "main"; test = true]).unwrap();
    assert!(column(&results, "warnings")[0].contains("unless could not run"));
}

/// The findings of `state.lint` on a whole tree whose top file names `main`, and its return code.
fn lint(files: &[(&str, &str)]) -> (Vec<String>, i32) {
    let device = Device::with(&[files, &[("states/top.sls", "base: {'*': [main]}")]].concat());
    let cx = device.job();
    cx.set_grains(map! { "os" => "Debian" });
    let returned = cx.call_with_code("state.lint", Args::default()).unwrap();
    (returned.value.as_list().unwrap().iter().map(Value::to_string).collect(), returned.retcode)
}

#[track_caller]
fn assert_finds(found: &[String], wanted: &[(&str, &str)]) {
    assert_eq!(found.len(), wanted.len(), "{found:#?}");
    for (finding, (opening, word)) in found.iter().zip(wanted) {
        assert!(finding.starts_with(opening) && finding.contains(word), "{finding}");
    }
}

#[test]
fn lint_follows_every_way_to_a_template_and_checks_calls_grains_and_sources() {
    let main = "a: {mock.read: [source: salt://folder]}\n\
                b: {mock.read: [sources: [salt://part]]}\n\
                salt://run.sh now: {cmd.script: [template: jinja]}\n\
                c: {mock.read: [source: [salt://gone, salt://app/conf]]}\n\
                d: {module.run: [mock.pillar: [kye: 1]]}\n\
                e: {mock.read: [source: salt://gone]}\n\
                f: {mock.read: [source: s3://bucket/key]}\n\
                g: {mock.read: [source: salt://plain, template: null]}";
    let (found, retcode) = lint(&[
        ("states/main.sls", main),
        ("states/folder/deep/one", "{{ 1 | in_folder }}"),
        ("states/part", "{{ 1 | in_part }}"),
        ("states/run.sh", "{{ 1 | in_script }}"),
        ("states/app/conf", "{% include tpldir ~ '/more' %}\n{{ salt['mock.pillar'](1, 2) }}"),
        ("states/app/more", "{{ grains.rack }}\n{{ grains.get('zmqversion') }}{{ grains.x | d }}"),
        ("states/plain", "{{ 1 | never_rendered }}"),
    ]);
    let wanted = [
        ("app/conf:2:", "2 arguments"),
        ("app/more:1:", "rack"),
        ("folder/deep/one:1:", "in_folder"),
        ("main.sls:5:", "kye"),
        ("main.sls:6:", "salt://gone"),
        ("main.sls:7:", "s3://"),
        ("part:1:", "in_part"),
        ("run.sh:1:", "in_script"),
        ("note: app/more:2:", "zmqversion"),
    ];
    assert_finds(&found, &wanted);
    assert_eq!(retcode, 1);
}

#[test]
fn lint_passes_a_tree_that_would_run() {
    let guarded = "{% if 'x.y' in salt %}{{ salt['x.y']() }}{% endif %}\n\
                   {% if grains.os == 'Windows' %}{{ salt['reg.read']() }}{% endif %}\n\
                   {% if grains['os'] != 'Windows' %}{% else %}{{ salt.reg.read() }}{% endif %}\n\
                   {% if grains.rack is defined %}{{ grains.rack }}{% endif %}\n";
    let main =
        format!("{guarded}a: {{mock.read: [source: salt://conf]}}\nb: {{mock.loose: [mdoe: 1]}}");
    let (found, retcode) = lint(&[
        ("states/main.sls", &main),
        ("states/conf", guarded),
        ("states/for_others.sls", "{{ pillar.role.name }}: mock.change"),
        ("states/old.sls", "a: {mock.change: [unless: [salt-call --local test.true]]}"),
        ("states/defaults.sls", "app: {port: 80, hosts: [a, b]}"),
        ("states/pillar/app.sls", "app: {example.com: []}"),
        ("states/test/case.sls", "a: no.such"),
        ("states/other/top.sls", "base: {'*': [x]}"),
        ("states/on_start.sls", "sync:\n  local.state.apply:\n    - tgt: {{ data.id }}"),
        ("states/rollout.sls", "wave:\n  salt.state:\n    - tgt: '*'"),
    ]);
    let wanted = [
        ("note: conf:1:", "x.y"),
        ("note: for_others.sls:1:", "role"),
        ("note: main.sls:1:", "x.y"),
        ("note: main.sls:6:", "mdoe"),
        ("note: old.sls:1:", "pinch-salt-names"),
    ];
    assert_finds(&found, &wanted);
    assert_eq!(retcode, 0);
}

#[test]
fn lint_checks_the_masters_settings() {
    let master = "master_tops: {ext_nodes: x}\next_pillar: [cmd_json: x, vault: {}]\nret_prot: 1\n\
                  event_return: [syslog, elastic]";
    let (found, retcode) = lint(&[("states/main.sls", "a: mock.change"), ("master", master)]);
    assert_finds(
        &found,
        &[("/", "elastic"), ("/", "vault"), ("/", "master_tops"), ("note: /", "ret_prot")],
    );
    assert_eq!(retcode, 1);
}

#[test]
fn a_guard_that_is_killed_has_given_no_answer() {
    let main = "a: {mock.change: [onlyif: killed]}\nb: {mock.change: [check_cmd: killed, mode: 1]}";
    let results = device(main).apply().value;
    assert_eq!(column(&results, "result"), ["False", "False"]);
    assert_eq!(column(&results, "changes"), ["{}", "{'mode': 1}"]);
}

#[test]
fn a_function_runs_without_what_salt_ignores_and_the_state_says_so() {
    let main = "a: {module.run: [mock.swallow: [txet: 1, unmask: true]]}\n\
                b: {module.run: [name: mock.pillar, key: x, refresh: true]}\n\
                c: {module.run: [mock.swallow: [root: /mnt]]}\n\
                d: {module.run: [name: mock.swallow, root: /mnt]}\n\
                e: {module.run: [mock.pillar: [key: x, refresh: true]]}\n\
                f: {mock.change: [mode: {{ salt['mock.swallow']('ran', quiet=True) }}]}";
    let results = device(main).apply().value;
    assert_eq!(column(&results, "result"), ["True", "True", "False", "False", "False", "True"]);
    let all = results.as_map().unwrap().values();
    let warnings: Vec<_> = all.filter_map(|it| it.get("warnings")?.as_list()).flatten().collect();
    let wanted = [
        "mock.swallow ignores the argument 'txet' (did you mean \"text\"?)",
        "mock.pillar ignores the argument 'refresh'",
    ];
    assert_eq!(warnings.iter().map(ToString::to_string).collect::<Vec<_>>(), wanted);

    let wanted = [
        ("main.sls:3:", "'root' of mock.swallow is not supported"),
        ("main.sls:4:", "'root' of mock.swallow is not supported"),
        ("main.sls:5:", "unknown argument 'refresh'"),
        ("note: main.sls:1:", "txet"),
        ("note: main.sls:2:", "refresh"),
        ("note: main.sls:6:", "quiet"),
    ];
    assert_finds(&lint(&[("states/main.sls", main)]).0, &wanted);
}

#[test]
fn strict_arguments_hold_for_functions_too() {
    let main = "a: {module.run: [mock.swallow: [quiet: 1]]}\n\
                b: {module.run: [name: mock.pillar, key: x, refresh: true]}";
    let strict = ("minion.d/strict.conf", "state_strict_arguments: true");
    let results = Device::with(&[("states/main.sls", main), strict]).apply().value;
    assert_eq!(column(&results, "result"), ["False", "False"]);
}
