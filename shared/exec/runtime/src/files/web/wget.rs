//! A request as wget's options. Three programs go by that name, and only GNU's can do everything.

use super::{Client, Request, Trust, refusal};
use crate::Result;
use crate::files::without_credentials;
use crate::limits::WEB_SILENCE_SECONDS;

/// The starts of the names of headers that hold no secret.
const PUBLIC_HEADERS: [&str; 6] = ["accept", "cache-", "content-", "host:", "if-", "user-agent:"];

pub(super) fn prepare(mut client: Client, request: &Request<'_>) -> Result<Client> {
    // The others refuse the option, and BusyBox then gives its name.
    let version = client.command.clone().arg("--version").merge_stderr().output()?.stdout;
    client.command.args(["-q", "-O", "-"]);
    if request.trust == Trust::Nothing {
        client.command.arg("--no-check-certificate");
    }
    if version.contains("GNU Wget") {
        return gnu(client, request);
    }
    let is_busybox = version.contains("BusyBox");
    if let Some(what) = beyond_small(request, is_busybox) {
        let why = format!("this device's wget cannot {what}; install curl");
        return Err(refusal(&without_credentials(request.url), &why));
    }
    // Some builds of BusyBox crash on -T.
    client.needs_watching = true;
    if is_busybox {
        client.command.arg("-S");
        client.status_codes = &[1];
    }
    for header in &request.headers {
        client.command.args(["--header", header]);
    }
    if request.method == "POST" {
        let path = client.share(request.body.as_deref().unwrap_or_default())?;
        client.command.args(["--post-file", &path]);
    }
    client.command.args(["--", request.url]);
    Ok(client)
}

fn has_secret_header(request: &Request<'_>) -> bool {
    let mut headers = request.headers.iter().map(|header| header.to_ascii_lowercase());
    headers.any(|header| !PUBLIC_HEADERS.iter().any(|start| header.starts_with(start)))
}

/// What the request needs and BusyBox's wget, or OpenWrt's, lacks.
fn beyond_small(request: &Request<'_>, is_busybox: bool) -> Option<&'static str> {
    let authority = request.url.split('/').nth(2).unwrap_or_default();
    let has_password = authority.rsplit_once('@').is_some_and(|(user, _)| user.contains(':'));
    let is_get = request.method.is_empty() && request.body.is_none();
    Some(match () {
        _ if has_password || has_secret_header(request) => {
            "hide a password or a token from other users"
        }
        // Whether a build of BusyBox checks them cannot be told from outside, and many do not.
        _ if is_busybox && request.needs_certificate() => {
            "be relied on to check a certificate, and there is no source_hash"
        }
        _ if request.ca_bundle.is_some() || !request.certificate.is_empty() => "take certificates",
        _ if !is_get && request.method != "POST" => "send anything but GET and POST",
        _ if !is_busybox && request.wants_status => "report a status",
        _ => return None,
    })
}

fn gnu(mut client: Client, request: &Request<'_>) -> Result<Client> {
    let mut options = vec![format!("--timeout={WEB_SILENCE_SECONDS}")];
    if !has_secret_header(request) {
        options.extend(request.headers.iter().map(|header| format!("--header={header}")));
    } else {
        let settings: String =
            request.headers.iter().flat_map(|it| ["header=", it, "\n"]).collect();
        options.push(format!("--config={}", client.share(settings.as_bytes())?));
        // It would send the headers on to any other host.
        options.push("--max-redirect=0".into());
    }
    if let Some(body) = &request.body {
        options.push(format!("--body-file={}", client.share(body)?));
    }
    if !request.method.is_empty() {
        options.push(format!("--method={}", request.method));
    }
    options.extend(request.wants_status.then(|| "--content-on-error".into()));
    options.extend(request.timeout.map(|_| "--tries=1".into()));
    let files = request.ca_bundle.iter().zip(["ca-certificate"]);
    let files = files.chain(request.certificate.iter().zip(["certificate", "private-key"]));
    options.extend(files.map(|(path, option)| format!("--{option}={}", path.display())));
    client.command.args(options).args(["-S", "-i", "-"]);
    client.input = format!("{}\n", request.url);
    client.status_codes = &[6, 8];
    client.reasons = &[(4, "the network failed"), (5, "the certificate is not accepted")];
    Ok(client)
}
