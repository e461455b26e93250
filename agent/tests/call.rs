//! `pinch-call --local` as a process.

use std::fs;
use std::io::Read;
use std::process::{Command, Stdio};

use pinch_value::json;
use tempfile::TempDir;

struct Device(TempDir);

impl Device {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let config = format!("id: pi\nroot_dir: {}\n", root.path().display());
        fs::write(root.path().join("minion"), config).unwrap();
        Self(root)
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pinch-call"));
        command.current_dir(&self.0).args(["--local", "-c", "."]).args(words);
        command
    }

    /// The exit code, stdout and stderr.
    fn call(&self, words: &[&str]) -> (i32, String, String) {
        let output = self.command(words).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
    }
}

#[test]
fn a_return_is_printed_under_local() {
    let called = Device::new().call(&["--id", "other", "grains.get", "id"]);
    assert_eq!(called, (0, "local:\n    other\n".into(), String::new()));
}

#[test]
fn exit_codes_are_salts() {
    let device = Device::new();
    for (words, code, complaint) in [
        (&["cmd.run", "exit 3"][..], 1, ""),
        (&["cmd.run", "exit 3", "--retcode-passthrough"], 3, ""),
        (&["no.such"], 255, "'no.such' is not available."),
        (&["cmd.run"], 1, "Passed invalid arguments"),
        (&["test.ping", "--return=mysql"], 64, "--return"),
        (&["test.ping", "--out-file=missing/out"], 1, "cannot write missing/out"),
        (&[], 64, "--help"),
    ] {
        let (got, _, stderr) = device.call(words);
        assert!(got == code && stderr.contains(complaint), "{words:?}: {got} {stderr}");
    }
}

#[test]
fn metadata_wraps_the_return() {
    let (_, stdout, _) =
        Device::new().call(&["--metadata", "--out=json", "cmd.run", "echo a; false"]);
    assert_eq!(
        json::parse(&stdout).unwrap().get("local").unwrap().to_string(),
        "{'id': 'pi', 'fun': 'cmd.run', 'fun_args': ['echo a; false'], 'return': 'a', 'retcode': 1}"
    );
}

#[test]
fn an_out_file_is_replaced_unless_appended_to() {
    let device = Device::new();
    for words in [&["old"][..], &["one"], &["two", "--out-file-append"]] {
        let (_, stdout, _) =
            device.call(&[&["--out=txt", "--out-file=out", "test.echo"], words].concat());
        assert_eq!(stdout, "");
    }
    assert_eq!(
        fs::read_to_string(device.0.path().join("out")).unwrap(),
        "local: one\nlocal: two\n"
    );
}

#[test]
fn a_closed_pipe_ends_an_endless_return_quietly() {
    let device = Device::new();
    let mut command = device.command(&["cmd.run", "yes more"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 100]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(141), vec![]));
}

#[cfg(feature = "states")]
#[test]
fn a_state_run_gets_the_state_report() {
    let device = Device::new();
    fs::write(device.0.path().join("a.sls"), "broken: test.fail_without_changes\n").unwrap();
    let (code, stdout, _) =
        device.call(&["--file-root=.", "--state-output=terse", "state.apply", "a"]);
    assert!(stdout.contains("Name: broken - Function: test.fail_without_changes - Result: Failed"));
    assert_eq!(code, 1);
}
