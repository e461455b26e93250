//! A request as curl's options, which it reads from its input.

use std::fmt::Write;

use super::{Client, Request, Trust};
use crate::Result;
use crate::limits::WEB_SILENCE_SECONDS;

pub(super) fn prepare(mut client: Client, request: &Request<'_>) -> Result<Client> {
    let body = request.body.as_ref().map(|body| client.share(body)).transpose()?;
    let (command, input) = (&mut client.command, &mut client.input);
    let mut set = |option: &str, value: &str| {
        let quoted = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let _ = writeln!(input, "{option} = \"{quoted}\"");
    };
    command.args(["--silent", "--show-error", "--globoff", "--location", "--config", "-"]);
    set("url", request.url);
    // A redirect may not lead from TLS to plain text, nor to a local file.
    let is_tls = request.url.starts_with("https:");
    set("proto-redir", if is_tls { "=https" } else { "=http,https,ftp" });
    let seconds = WEB_SILENCE_SECONDS.to_string();
    set("connect-timeout", &seconds);
    set("speed-time", &seconds);
    set("speed-limit", "1");
    if request.wants_status {
        set("dump-header", "/dev/stderr");
    } else {
        command.arg("--fail");
    }
    if request.trust == Trust::Nothing {
        command.arg("--insecure");
    }
    match request.method {
        "" => {}
        // Told so, curl would go on posting after a redirect.
        "POST" if body.is_some() => {}
        "HEAD" => drop(command.args(["--head", "--output", "/dev/null"])),
        method => set("request", method),
    }
    request.headers.iter().for_each(|header| set("header", header));
    body.inspect(|path| set("data-binary", &format!("@{path}")));
    let files = request.ca_bundle.iter().zip(["cacert"]);
    for (path, option) in files.chain(request.certificate.iter().zip(["cert", "key"])) {
        set(option, &path.to_string_lossy());
    }
    Ok(client)
}
