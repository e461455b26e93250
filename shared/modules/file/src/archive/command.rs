//! `archive.tar`, which is the device's own `tar`.

use std::path::PathBuf;

use pinch_runtime::process::{Command, user_named};
use pinch_runtime::{Error, OneOrMany, functions};

use crate::disk::path::expand;

functions! {
    /// Runs `tar OPTIONS TARFILE -C DEST SOURCES`, and returns the lines that it prints. `options`
    /// ends in `f`, as in `czf`. `sources` is a list, or has commas between its shell patterns.
    /// None of the guards of `archive.extracted` apply.
    Durable "archive.tar" fn tar(
        cx, options: String, tarfile: PathBuf, sources: OneOrMany<String> = OneOrMany::default(),
        dest: Option<PathBuf> = None, cwd: Option<PathBuf> = None, template: Option<String> = None,
        runas: Option<String> = None,
    ) -> Vec<String> {
        if options.trim().is_empty() || template.is_some() {
            return Err(Error::invalid("options cannot be empty, and template is not supported"));
        }
        let mut command = Command::new(cx, "tar");
        command.args(options.split_whitespace()).arg(tarfile).merge_stderr();
        if let Some(dest) = &dest {
            command.arg("-C").arg(dest);
        }
        // Commands start in their user's home.
        let home = match &runas {
            Some(user) => Some(user_named(user)?.home),
            None => std::env::home_dir(),
        };
        let cwd = cwd.or(home.filter(|it| it.is_dir())).unwrap_or_else(|| "/".into());
        let base = cwd.join(dest.unwrap_or_default());
        let patterns: Vec<&str> = match sources.0.as_slice() {
            [one] => one.split(',').map(str::trim).collect(),
            many => many.iter().map(String::as_str).collect(),
        };
        for pattern in patterns.into_iter().filter(|it| !it.is_empty()) {
            let is_wild = pinch_pattern::has_wildcards(pattern);
            let found = if is_wild { expand(&base.join(pattern)) } else { Vec::new() };
            if found.is_empty() {
                command.arg(pattern);
            }
            for path in &found {
                let path = path.strip_prefix(&base).ok().filter(|_| !pattern.starts_with('/')).unwrap_or(path);
                // A file's name must not pass for an option.
                let is_dashed = path.as_os_str().as_encoded_bytes().starts_with(b"-");
                command.arg(PathBuf::from(if is_dashed { "." } else { "" }).join(path));
            }
        }
        if let Some(user) = &runas {
            command.runas(user);
        }
        Ok(command.cwd(cwd).checked()?.lines().map(Into::into).collect())
    }
}
