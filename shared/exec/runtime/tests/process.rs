//! The spawner, against children that behave as real ones do.

use std::fs;
use std::io::{self, BufRead, Write};
use std::sync::Arc;
use std::time::Duration;

use pinch_config::Config;
use pinch_os::session;
use pinch_runtime::limits::CAPTURE_BYTES;
use pinch_runtime::process::{Command, set_variable, which};
use pinch_runtime::{Cx, Detached, Registry};
use rustix::process::{Pid, Signal, geteuid, getpid, kill_process};

fn cx() -> Cx {
    Cx::new(Config::default(), Arc::default(), Registry(&[]), Arc::new(Detached), None)
}

fn shell(line: &str) -> Command {
    Command::shell(&cx(), line)
}

fn pid(text: &str) -> Pid {
    Pid::from_raw(text.trim().parse().unwrap()).unwrap()
}

fn fifo() -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("fifo").display().to_string();
    Command::new(&cx(), "mkfifo").arg(&path).checked().unwrap();
    (folder, path)
}

#[test]
fn both_outputs_and_the_code_come_back() {
    let captured = shell("echo out; echo err >&2; exit 3").output().unwrap();
    assert_eq!((captured.code, &*captured.stdout, &*captured.stderr), (3, "out\n", "err\n"));
    assert_eq!(shell("kill -9 $$").output().unwrap().code, -9);
    assert_eq!(shell("exit 3").success_codes(&[3]).output().unwrap().code, 0);
    assert_eq!(shell("echo a; echo b >&2; echo c").merge_stderr().checked().unwrap(), "a\nb\nc\n");
}

#[test]
fn an_error_names_the_program_and_not_its_arguments() {
    let failed = shell("echo broken >&2; exit 2 # secret").checked().unwrap_err();
    assert_eq!(failed.message, "/bin/sh exited with code 2: broken");
    let missing = Command::new(&cx(), "no-such-program").arg("secret").output().unwrap_err();
    assert!(missing.message.starts_with("cannot run no-such-program: No such file"));
}

#[test]
fn megabytes_of_any_bytes_pass_both_ways_at_once() {
    let mut bytes = vec![0; 3 << 20];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    let mut echoed = Vec::new();
    shell("cat").stdin(bytes.clone()).stream(&mut echoed, &mut io::sink()).unwrap();
    assert!(echoed == bytes);
    assert_eq!(shell("exec <&-; echo deaf").stdin(bytes).checked().unwrap(), "deaf\n");
}

#[test]
fn a_background_process_holds_nothing_up_and_may_go_on_printing() {
    let (_folder, path) = fifo();
    let line = format!("(read -r _ < {path}; echo late; echo alive > {path}) & echo done");
    assert_eq!(shell(&line).checked().unwrap(), "done\n");
    fs::write(&path, "go\n").unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "alive\n");
}

#[test]
fn a_background_process_that_floods_holds_nothing_up() {
    let mut printed = Vec::new();
    shell("yes & echo $! >&2").stream(&mut io::sink(), &mut printed).unwrap();
    kill_process(pid(str::from_utf8(&printed).unwrap()), Signal::KILL).unwrap();
}

#[test]
fn a_timeout_ends_a_whole_group_that_ignores_term() {
    let (_folder, path) = fifo();
    // The read ends when the last process that has the FIFO open is gone.
    let held = std::thread::spawn({
        let path = path.clone();
        move || fs::read(path)
    });
    let mut command = shell(&format!("trap '' TERM; exec 3> {path}; sleep 600 & echo up; wait"));
    command.timeout(Duration::from_millis(10));
    let mut running = command.start().unwrap();
    let mut printed = Vec::new();
    while printed.is_empty() {
        running.exchange(&mut &[][..], &mut printed, &mut io::sink(), Duration::MAX).unwrap();
    }
    let exit = command.finish(running, &mut printed, &mut io::sink()).unwrap();
    assert!(exit.timed_out && exit.code == 1);
    assert_eq!(held.join().unwrap().unwrap(), b"");
}

#[test]
fn captured_output_is_bounded() {
    let print = |bytes| shell(&format!("head -c {bytes} /dev/zero")).checked();
    assert_eq!(print(CAPTURE_BYTES).unwrap().len(), CAPTURE_BYTES);
    assert!(print(CAPTURE_BYTES + 1).unwrap_err().message.contains("printed more than"));
}

#[test]
fn a_writer_that_fails_ends_the_run() {
    let mut full: &mut [u8] = &mut [0; 16];
    assert!(shell("yes").stream(&mut full as &mut dyn Write, &mut io::sink()).is_err());
}

#[test]
fn a_job_has_its_own_environment_folder_and_umask() {
    let job = cx();
    set_variable(&job, "SITE", Some("north"));
    let mut command = Command::shell(&job, "echo $SITE $LANG $(umask) $PWD ${PATH%%:*}");
    command.umask(0o027).cwd("/").prepend_path("/first");
    assert_eq!(command.checked().unwrap(), "north C.UTF-8 0027 / /first\n");
    assert_eq!(command.clean_env().env("LANG", "C").checked().unwrap(), "C 0027 / /first\n");
    assert_eq!(shell("echo $SITE").checked().unwrap(), "\n");
    assert!(which(&job, "sh").is_some() && which(&job, "/etc/passwd").is_none());
}

#[test]
fn only_root_runs_as_another_user() {
    let result = shell("id -un > /dev/stdout; echo $USER").runas("nobody").cwd("/").checked();
    match result {
        Ok(printed) => assert_eq!(printed, "nobody\nnobody\n"),
        Err(error) => assert!(!geteuid().is_root() && error.message.contains("as root"), "{error}"),
    }
    let unknown = shell("true").runas("no one").checked().unwrap_err();
    assert_eq!(unknown.message, "User 'no one' is not available");
}

#[test]
fn only_a_detached_child_leaves_the_session() {
    let attached = shell("cat").converse().unwrap();
    assert_eq!(session::of(pid(&attached.pid().to_string())), session::of(getpid()));
    let detached = Command::new(&cx(), "sleep").arg("600").detach().unwrap();
    let detached = pid(&detached.to_string());
    assert_eq!(session::of(detached), Some(detached));
    kill_process(detached, Signal::KILL).unwrap();
}

/// Runs a copy of this test as the parent that is interrupted.
#[test]
fn ctrl_c_reaches_a_child_in_a_group_of_its_own() {
    const NAME: &str = "ctrl_c_reaches_a_child_in_a_group_of_its_own";
    if std::env::var_os("INTERRUPTED_FIFO").is_some() {
        let line = r#"exec > "$INTERRUPTED_FIFO"; trap 'echo caught; exit' INT
            read -r _; echo $PPID; while :; do sleep 1; done"#;
        // The input comes only once the parent is ready to pass the signal on.
        shell(line).stdin("\n").timeout(Duration::from_secs(60)).output().unwrap();
        return;
    }
    let (_folder, path) = fifo();
    let mut parent = Command::new(&cx(), std::env::current_exe().unwrap());
    let running = parent.args(["--exact", NAME]).env("INTERRUPTED_FIFO", &path).start().unwrap();
    let mut lines = io::BufReader::new(fs::File::open(&path).unwrap()).lines().map(Result::unwrap);
    kill_process(pid(&lines.next().unwrap()), Signal::INT).unwrap();
    assert_eq!(lines.next().as_deref(), Some("caught"));
    let exit = parent.finish(running, &mut io::sink(), &mut io::sink()).unwrap();
    assert_eq!(exit.code, -Signal::INT.as_raw());
}
