//! How git reaches a remote. Credentials go to it in the environment, which other users cannot read,
//! and never on a command line or to the disk.

use std::path::Path;

use pinch_os::durable;
use pinch_runtime::process::Command;
use pinch_runtime::{Doing, Result};

use crate::limits::SILENCE_SECONDS;
use crate::remote::Options;

/// git runs this in a shell, whose `printf` is built in and so has no command line.
const CREDENTIAL_HELPER: &str =
    r#"!f() { printf 'username=%s\npassword=%s\n' "$PINCH_GIT_USER" "$PINCH_GIT_PASSWORD"; }; f"#;

/// ssh puts its questions to this. Only that for the key's passphrase is answered, so an unknown host
/// is refused and the passphrase is never sent as a password.
const ASKPASS: &str = r#"#!/bin/sh
case $1 in "Enter passphrase for "*) printf '%s\n' "$PINCH_GIT_PASSPHRASE" ;; *) exit 1 ;; esac
"#;

const REFSPECS: [&str; 2] = ["+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*"];

#[derive(Clone)]
pub(crate) struct Access {
    /// Without a password, or a token in a user's place.
    pub url: String,
    pub refspecs: Vec<String>,
    /// A user and a password, for HTTP.
    login: Option<(String, String)>,
    private_key: Option<String>,
    passphrase: Option<String>,
    proxy: Option<String>,
    verifies_tls: bool,
}

impl Access {
    pub fn read(url: &str, options: &Options<'_>) -> Result<Self, String> {
        let (url, in_url) = split_login(url);
        let given = options.text("user").zip(options.text("password"));
        if given.is_some() && url.starts_with("http://") && !options.get("insecure_auth").truthy() {
            return Err(
                "the password would travel in the clear; set insecure_auth to allow it".into()
            );
        }
        let is_web = is_web(&url);
        if is_web && options.text("user").is_some() != options.text("password").is_some() {
            return Err("user and password must be given together".into());
        }
        let has_password = in_url.as_ref().is_some_and(|(_, password)| !password.is_empty());
        let login = if has_password { in_url } else { given.or(in_url) }.filter(|_| is_web);
        if login.iter().any(|(user, password)| [user, password].iter().any(|it| it.contains('\n')))
        {
            return Err("a user or password has a line break".into());
        }
        let mut refspecs = options.texts("refspecs");
        if refspecs.is_empty() {
            refspecs = REFSPECS.map(Into::into).into();
        }
        Ok(Self {
            url,
            refspecs,
            login,
            private_key: options.text("privkey"),
            passphrase: options.text("passphrase"),
            proxy: options.text("proxy"),
            verifies_tls: options.get("ssl_verify").as_bool() != Some(false),
        })
    }

    /// Prepares a fetch. `folder` is the remote's own.
    pub fn grant(&self, git: &mut Command, folder: &Path) -> Result<()> {
        let mut settings: Vec<(String, String)> = vec![
            ("http.lowSpeedLimit".into(), "1".into()),
            ("http.lowSpeedTime".into(), SILENCE_SECONDS.to_string()),
        ];
        settings.extend(self.proxy.clone().map(|proxy| ("http.proxy".into(), proxy)));
        if !self.verifies_tls {
            settings.push(("http.sslVerify".into(), "false".into()));
        }
        if let Some((user, password)) = &self.login {
            // The empty one turns off the account's own helpers, which might save the password. Ours
            // is for this server alone, wherever it may redirect.
            settings.push(("credential.helper".into(), String::new()));
            let server: Vec<_> = self.url.splitn(4, '/').take(3).collect();
            let name = format!("credential.{}.helper", server.join("/"));
            settings.push((name, CREDENTIAL_HELPER.into()));
            git.env("PINCH_GIT_USER", user).env("PINCH_GIT_PASSWORD", password);
        }
        git.env("GIT_CONFIG_COUNT", settings.len().to_string());
        for (index, (name, value)) in settings.iter().enumerate() {
            git.env(format!("GIT_CONFIG_KEY_{index}"), name);
            git.env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        if let Some(key) = &self.private_key {
            let ssh = format!(
                "ssh -i \"$PINCH_GIT_KEY\" -o IdentitiesOnly=yes -o ConnectTimeout={SILENCE_SECONDS}"
            );
            git.env("GIT_SSH_COMMAND", ssh).env("PINCH_GIT_KEY", key);
        }
        if let Some(passphrase) = &self.passphrase {
            let askpass = folder.join("askpass");
            if std::fs::read(&askpass).ok().is_none_or(|text| text != ASKPASS.as_bytes()) {
                durable::write(&askpass, ASKPASS.as_bytes(), 0o700)
                    .doing("write", askpass.display())?;
            }
            git.env("SSH_ASKPASS", askpass).env("SSH_ASKPASS_REQUIRE", "force");
            // git would put its own questions to that program too.
            git.env("GIT_ASKPASS", "").env("PINCH_GIT_PASSPHRASE", passphrase);
        }
        Ok(())
    }

    /// A server or a proxy may repeat what it was sent.
    pub fn without_secrets(&self, text: &str) -> String {
        let of_login = self.login.iter().map(|(user, password)| match password.as_str() {
            "" => user,
            _ => password,
        });
        let secrets = of_login.chain(&self.passphrase).filter(|secret| !secret.is_empty());
        let text = secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "***"));
        match &self.proxy {
            Some(proxy) => text.replace(proxy, &split_login(proxy).0),
            None => text,
        }
    }
}

fn is_web(url: &str) -> bool {
    url.starts_with("https://") || url.starts_with("http://")
}

/// A URL without its login, and that. Other schemes keep the user, which is no secret there.
fn split_login(url: &str) -> (String, Option<(String, String)>) {
    let Some((scheme, rest)) = url.split_once("://") else { return (url.into(), None) };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let Some((login, host)) = authority.rsplit_once('@') else { return (url.into(), None) };
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    if !is_web(url) {
        return (format!("{scheme}://{user}@{host}{path}"), None);
    }
    (format!("{scheme}://{host}{path}"), Some((unescape(user), unescape(password))))
}

fn unescape(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_taken_out_of_a_url() {
        let login = |user: &str, password: &str| Some((user.to_owned(), password.to_owned()));
        for (given, url, found) in [
            ("https://me:p%40s:s%@host:1/a@b", "https://host:1/a@b", login("me", "p@s:s%")),
            ("https://token@host", "https://host", login("token", "")),
            ("ssh://git:word@host/a", "ssh://git@host/a", None),
            ("git@host:a/b.git", "git@host:a/b.git", None),
        ] {
            assert_eq!(split_login(given), (url.into(), found));
        }
    }
}
