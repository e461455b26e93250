//! Lists and ends sessions, and fetches recordings.

use std::io::{self, Write};

use pinch_client::{Master, Result, unexpected};
use pinch_output::harmless;
use pinch_proto::control::ToCommand;
use pinch_value::{Value, map};

use super::session::ask;
use crate::exit::notice;
use crate::flags::{Call, user};

pub(super) fn list(master: &mut Master, id: Option<&str>, recordings: bool) -> Result<u8> {
    let (runner, state) =
        if recordings { ("shell.recordings", "outcome") } else { ("shell.list", "state") };
    let call = Call::new(runner, id.map(Value::from).into_iter().collect());
    let listed = master.ask("run", call.request())?;
    let columns = ["session", "id", "user", "started", state, "what"];
    let mut rows = vec![columns.map(str::to_uppercase)];
    for row in listed.as_list().unwrap_or_default() {
        rows.push(columns.map(|key| harmless(row.get(key).and_then(Value::as_str).unwrap_or(""))));
    }
    let width = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
    let (widths, mut out) = ([0, 1, 2, 3, 4, 5].map(width), io::stdout().lock());
    for row in &rows {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        writeln!(out, "{}", cells.collect::<String>().trim_end())?;
    }
    Ok(0)
}

pub(super) fn end(master: &mut Master, session: &str) -> Result<u8> {
    if !ask(master, "shell.end", map! { "session" => session, "from_outside" => true })?.truthy() {
        notice("The session has ended. Its device is away, and will hang up when it is back.");
    }
    Ok(0)
}

pub(super) fn print_recording(master: &mut Master, session: &str) -> Result<u8> {
    master.request("shell.replay", map! { "session" => session, "user" => user() })?;
    loop {
        match master.next_soon()? {
            ToCommand::Text => io::stdout().write_all(master.payload())?,
            ToCommand::Done { .. } => return Ok(io::stdout().flush().map(|()| 0)?),
            other => return Err(unexpected(&other)),
        }
    }
}
