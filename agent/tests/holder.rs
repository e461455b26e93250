//! A shell session's holder as a process.

#![cfg(feature = "shell")]

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;

use pinch_agent::holder::{FLAG, kind_argument};
use pinch_proto::fleet::SessionKind;
use pinch_session::Endpoint;
use pinch_session::record::{Exit, Purpose, Record};

/// Asks a holder with these arguments for a command. Gives how that ended, and whether it ran.
fn run_command(arguments: &[&str]) -> (Exit, bool) {
    let folder = tempfile::tempdir().unwrap();
    let listener = OwnedFd::from(UnixListener::bind(folder.path().join("socket")).unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_pinch-agent"));
    let mut holder = command.arg(FLAG).args(arguments).stdin(listener).spawn().unwrap();
    drop(command);
    let mut socket = UnixStream::connect(folder.path().join("socket")).unwrap();

    let mark = folder.path().join("ran");
    let words = vec![b"touch".into(), mark.to_str().unwrap().into()];
    let purpose = Purpose::Program { words, user: None, terminal: None };
    let (mut client, mut wire) = (Endpoint::client(purpose.kind()), Vec::new());
    Record::Open { purpose, linger_millis: 0 }.write(&mut wire);
    while client.exit().is_none() {
        client.transmit(&mut wire, 0);
        socket.write_all(&std::mem::take(&mut wire)).unwrap();
        let mut piece = [0; 1024];
        let length = socket.read(&mut piece).unwrap();
        assert!(length > 0, "the holder has gone");
        client.receive(&piece[..length], &mut drop).unwrap();
    }
    drop(socket);
    holder.wait().unwrap();
    (client.exit().unwrap().clone(), mark.exists())
}

#[test]
fn a_holder_serves_only_the_kind_of_session_that_it_was_started_for() {
    for kind in [SessionKind::Forward, SessionKind::Pull, SessionKind::Terminal] {
        let (exit, has_run) = run_command(&[kind_argument(kind), "localhost:*"]);
        assert!(!has_run && exit.problem.contains("another kind"), "{kind:?}: {exit:?}");
    }
    assert_eq!(run_command(&[kind_argument(SessionKind::Command)]), (Exit::with(0), true));
    // As an older daemon starts it.
    assert_eq!(run_command(&["localhost:*"]), (Exit::with(0), true));
}
