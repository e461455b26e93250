//! Fetches from the web with the device's own curl or wget, since the agent carries no TLS.

use std::path::Path;

use super::without_credentials;
use crate::limits::WEB_SILENCE_SECONDS;
use crate::process::{Command, which};
use crate::{Cx, Doing, Result, fail};

pub(super) fn download(cx: &Cx, url: &str, into: &Path) -> Result<()> {
    let shown = without_credentials(url);
    if url.contains(char::is_control) {
        fail!("the URL {shown:?} has a control character in it");
    }
    let command = match (which(cx, "curl"), which(cx, "wget")) {
        (Some(program), _) => curl(Command::new(cx, program), url, into),
        (None, Some(program)) => wget(Command::new(cx, program), url, into),
        (None, None) => fail!("cannot fetch {shown}: install curl or wget on this device"),
    };
    command.checked().map(drop).doing("fetch", shown)
}

fn curl(mut command: Command, url: &str, into: &Path) -> Command {
    // A redirect may not lead from TLS to plain text, nor to a local file.
    let protocols = if url.starts_with("https:") { "=https" } else { "=http,https,ftp" };
    let seconds = WEB_SILENCE_SECONDS.to_string();
    command.args(["--silent", "--show-error", "--fail", "--globoff", "--location"]);
    command.args(["--proto-redir", protocols, "--connect-timeout", &seconds]);
    command.args(["--speed-limit", "1", "--speed-time", &seconds, "--output"]).arg(into);
    // On stdin, a password in the URL is hidden from other users' `ps`.
    let quoted = url.replace('\\', "\\\\").replace('"', "\\\"");
    command.args(["--config", "-"]).stdin(format!("url = \"{quoted}\"\n"));
    command
}

/// Only options that BusyBox's wget has too.
fn wget(mut command: Command, url: &str, into: &Path) -> Command {
    command.args(["-q", "-T", &WEB_SILENCE_SECONDS.to_string(), "-O"]).arg(into).args(["--", url]);
    command
}
