//! The commands against a scripted master, for orders of events that a real one seldom gives.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixListener;
use std::process::{Child, Command, Stdio};

use pinch_link::local::{Client, listen};
use pinch_proto::control::{SOCKET_NAME, ToCommand, ToMaster};
use pinch_proto::{Jid, Message, Outcome};
use pinch_value::pack::{Packer, pack, unpack};
use pinch_value::{Sink, Token, Value, json, map};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

const JID: &str = "20261225130755000123";

struct Stage {
    _root: TempDir,
    listener: UnixListener,
    command: Child,
    link: Client,
    request: Value,
}

fn accept(listener: &UnixListener) -> (Client, Value) {
    let mut link = Client::new(listener.accept().unwrap().0);
    let request = unpack(link.receive::<ToMaster>().unwrap().1, 1 << 20).unwrap();
    (link, request)
}

/// The first part of a packed string, and the part that ends it.
fn halves(first: &str, last: &str) -> [Vec<u8>; 2] {
    let mut packer = Packer::new(Vec::new());
    [Token::Piece(first.as_bytes()), Token::Text(last.as_bytes())].map(|token| {
        packer.token(token).and_then(|()| packer.flush()).unwrap();
        std::mem::take(packer.writer())
    })
}

impl Stage {
    /// Runs `pinch WORDS '*' cmd.run x` and announces its job.
    fn new(words: &str, targets: u32, rollout: bool) -> Self {
        let root = tempfile::tempdir().unwrap();
        let config = format!("root_dir: {0}\nsock_dir: {0}/run\n", root.path().display());
        fs::write(root.path().join("master"), config).unwrap();
        let listener = listen(&root.path().join("run"), SOCKET_NAME).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_pinch"));
        command.arg("-c").arg(root.path()).args(words.split_whitespace());
        command.args(["*", "cmd.run", "x"]).stdout(Stdio::piped()).stderr(Stdio::piped());
        let command = command.spawn().unwrap();
        let (link, request) = accept(&listener);
        let mut stage = Self { _root: root, listener, command, link, request };
        let jid: Jid = JID.parse().unwrap();
        stage.send(&ToCommand::Job { jid, function: "cmd.run".into(), targets, rollout }, &[]);
        stage
    }

    fn send(&mut self, message: &ToCommand, payload: &[u8]) {
        self.link.send(Message::new(message).with(payload)).unwrap();
    }

    fn output(&mut self, agent: &str, bytes: &[u8]) {
        self.send(&ToCommand::Output { agent: agent.parse().unwrap(), offset: 0 }, bytes);
    }

    fn end(&mut self, agent: &str, outcome: Outcome, returned: Option<&[u8]>) {
        let (agent, has_return) = (agent.parse().unwrap(), returned.is_some());
        let (outputter, note) = Default::default();
        self.send(
            &ToCommand::Ended { agent, outcome, retcode: 0, outputter, note, has_return },
            &[],
        );
        if let Some(bytes) = returned {
            self.send(&ToCommand::Bytes, bytes);
            self.send(&ToCommand::End, &[]);
        }
    }

    /// Hangs up, and gives the exit code, stdout and stderr.
    fn hang_up(self) -> (i32, String, String) {
        drop(self.link);
        let output = self.command.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
    }

    fn finish(mut self) -> (i32, String, String) {
        self.send(&ToCommand::Finished, &[]);
        self.hang_up()
    }
}

fn parsed(text: &str) -> String {
    json::parse(text).unwrap().to_string()
}

#[test]
fn flags_become_the_request() {
    let stage = Stage::new("-G -b 10% --batch-wait 1m --canary 2 --queue=1h -t 3", 0, true);
    let mut request = stage.request.as_map().unwrap().clone();
    request.remove("user");
    let wanted = map! {
        "tgt" => "*", "tgt_type" => "grain", "fun" => "cmd.run", "arg" => vec!["x"],
        "batch" => "10%", "batch_wait" => 60.0, "canary" => 2, "queue" => 3600.0, "timeout" => 3.0,
    };
    assert_eq!(request, wanted);
    stage.finish();
}

#[test]
fn a_damaged_return_fails_the_command_and_spares_the_others() {
    let mut stage = Stage::new("--static --out=json", 2, false);
    stage.end("a", Outcome::Succeeded, Some(&halves("half", "")[0]));
    stage.end("b", Outcome::Succeeded, Some(&pack(&true.into()).unwrap()));
    let (code, stdout, stderr) = stage.finish();
    assert_eq!((code, parsed(&stdout).as_str()), (1, "{'a': 'half', 'b': True}"));
    assert!(stderr.starts_with("a: its return is damaged"), "{stderr}");
}

#[test]
fn losing_the_master_leaves_json_that_parses_and_names_the_job() {
    let mut stage = Stage::new("--static --out=json", 2, false);
    stage.end("a", Outcome::Succeeded, Some(&pack(&true.into()).unwrap()));
    let (code, stdout, stderr) = stage.hang_up();
    assert_eq!((code, parsed(&stdout).as_str()), (1, "{'a': True}"));
    assert!(stderr.contains(&format!("rollout.attach {JID}")), "{stderr}");
}

#[test]
fn followed_output_shows_before_the_job_ends_under_each_agents_id() {
    let mut stage = Stage::new("--follow", 2, false);
    let (a, b) = (halves("one\n", "three"), halves("two\n", "four"));
    stage.output("a", &a[0]);
    stage.output("b", &b[0]);
    let mut lines =
        BufReader::new(stage.command.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.by_ref().take(2).collect::<Vec<_>>(), ["a: one", "b: two"]);
    stage.end("b", Outcome::Succeeded, Some(&b[1]));
    stage.end("a", Outcome::Succeeded, Some(&a[1]));
    assert_eq!(stage.finish().0, 0);
    assert_eq!(lines.collect::<Vec<_>>(), ["b: four", "a: three"]);
}

#[test]
fn following_keeps_json_whole_even_when_a_return_starts_afresh() {
    let mut stage = Stage::new("--follow --static --out=json", 2, false);
    let (a, b) = (halves("one ", "two"), halves("three ", "four"));
    stage.output("a", &halves("forgotten", "")[0]);
    stage.output("b", &b[0]);
    stage.output("a", &a[0]);
    stage.end("a", Outcome::Succeeded, Some(&a[1]));
    stage.end("b", Outcome::Succeeded, Some(&b[1]));
    let (code, stdout, stderr) = stage.finish();
    assert_eq!((code, parsed(&stdout).as_str()), (0, "{'a': 'one two', 'b': 'three four'}"));
    assert!(stderr.contains("a: one two\n"), "{stderr}");
}

#[test]
fn ctrl_c_pauses_a_rollout_even_while_nobody_reads_the_output() {
    let mut stage = Stage::new("-b 1", 6, true);
    // More than a pipe holds.
    stage.end("a", Outcome::Succeeded, Some(&pack(&"x\n".repeat(500_000).into()).unwrap()));
    let mut stdout = BufReader::new(stage.command.stdout.take().unwrap());
    stdout.read_line(&mut String::new()).unwrap();
    kill_process(Pid::from_child(&stage.command), Signal::INT).unwrap();

    let (mut second, request) = accept(&stage.listener);
    assert_eq!(request.get("fun"), Some(&"rollout.pause".into()));
    let counts = pack(&map! { "done" => 1, "running" => 2, "not_started" => 3 }.into()).unwrap();
    second.send(Message::new(&ToCommand::Bytes).with(counts)).unwrap();
    second.send(Message::new(&ToCommand::End)).unwrap();
    second.send(Message::new(&ToCommand::Done { retcode: 0 })).unwrap();
    assert_eq!(stdout.lines().count(), 500_000);
    let (code, _, stderr) = stage.hang_up();
    assert!(stderr.contains(&format!("{JID} is paused: 1 done, 2 running, 3 not started")));
    assert_eq!(code, 130);
}

#[test]
fn a_closed_pipe_ends_quietly_but_not_as_success() {
    let mut stage = Stage::new("", 2, false);
    drop(stage.command.stdout.take());
    stage.end("a", Outcome::Unreachable, None);
    assert_eq!(stage.hang_up(), (141, String::new(), String::new()));
}
