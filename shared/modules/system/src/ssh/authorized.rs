//! The `ssh_auth` states, and the `ssh` functions for authorized keys.

use pinch_os::accounts;
use pinch_runtime::process::user_named;
use pinch_runtime::{Cx, OneOrMany, Report, Result, fail, functions, states};
use pinch_value::{Map, map};

use super::key::{Key, kind_named, split_options};
use super::user_file::UserFile;
use crate::{check, source};

functions! {
    /// Returns a user's authorized keys, each with its type, comment, options and fingerprint.
    Volatile "ssh.auth_keys" fn auth_keys(
        _cx, user: String, config: String = ".ssh/authorized_keys".into(),
        fingerprint_hash_type: String = "sha256".into(),
    ) -> Map {
        let describe = |key: Key| {
            let fingerprint = key.fingerprint(&fingerprint_hash_type).ok();
            let about = map! {
                "enc" => key.kind, "comment" => key.comment, "options" => key.options,
                "fingerprint" => fingerprint,
            };
            (key.blob, about)
        };
        let lines = open(&user, &config)?.read()?;
        Ok(lines.iter().filter_map(|line| Key::parse(line)).map(describe).collect())
    }

    /// Authorizes a key, and returns "new", "replace" or "no change".
    #[lacks = "cache_keys fingerprint_hash_type"]
    Durable "ssh.set_auth_key" fn set_auth_key(
        _cx, user: String, key: String, enc: Option<String> = None, comment: String = String::new(),
        options: OneOrMany<String> = OneOrMany::default(),
        config: String = ".ssh/authorized_keys".into(),
    ) -> &'static str {
        let done = add(&user, &config, &[Given { enc, comment, options }.key(&key)?], false)?;
        Ok(done.map_or("no change", |done| if done == NEW { "new" } else { "replace" }))
    }

    /// Removes an authorized key.
    #[lacks = "fingerprint_hash_type"]
    Durable "ssh.rm_auth_key" fn rm_auth_key(
        _cx, user: String, key: String, config: String = ".ssh/authorized_keys".into(),
    ) -> &'static str {
        let removed = remove(&user, &config, &[Given::default().key(&key)?], false)?;
        Ok(if removed { "Key removed" } else { "Key not present" })
    }
}

states! {
    /// Authorizes a key for a user. `name` is the key, or a whole line with its options, type and
    /// comment; with `source`, every key in that file is authorized. The type is read from the key
    /// unless `enc` is given. As in Salt, `fingerprint_hash_type` does not change the outcome.
    #[ignores = "*"]
    "ssh_auth.present" fn present(
        step, name: String, user: String, enc: Option<String> = None,
        comment: String = String::new(), source: String = String::new(),
        options: OneOrMany<String> = OneOrMany::default(),
        config: String = ".ssh/authorized_keys".into(),
        fingerprint_hash_type: Option<String> = None,
    ) {
        let _ = fingerprint_hash_type;
        let wanted = Given { enc, comment, options }.keys(step, &name, &source, step.saltenv)?;
        let name = if source.is_empty() { &wanted[0].blob } else { &name };
        let done = add(&user, &config, &wanted, step.test)?;
        let key = format!("The authorized host key {name}");
        let Some(done) = done else {
            return Ok(Report::unchanged(format!("{key} is already present for user {user}")));
        };
        let verb = if done == NEW { "added" } else { "updated" };
        if step.test {
            return Ok(Report::pending(
                format!("Key {name} for user {user} is set to be {verb}"),
                Map::new(),
            ));
        }
        Ok(Report::changed(format!("{key} for user {user} was {verb}"), map! { name => done }))
    }

    /// Removes a key, or every key in `source`, whatever its options and comment. It takes the
    /// arguments of `ssh_auth.present`, so that one state can be turned into the other.
    "ssh_auth.absent" fn absent(
        step, name: String, user: String, enc: Option<String> = None,
        comment: String = String::new(), source: String = String::new(),
        options: OneOrMany<String> = OneOrMany::default(),
        config: String = ".ssh/authorized_keys".into(),
        fingerprint_hash_type: Option<String> = None,
    ) {
        let _ = fingerprint_hash_type;
        let unwanted = Given { enc, comment, options }.keys(step, &name, &source, step.saltenv)?;
        let name = if source.is_empty() { &unwanted[0].blob } else { &name };
        let removed = remove(&user, &config, &unwanted, step.test)?;
        Ok(match (removed, step.test) {
            (false, _) => Report::unchanged("Key not present"),
            (true, true) => Report::pending(
                format!("Key {name} for user {user} is set for removal"),
                Map::new(),
            ),
            (true, false) => Report::changed("Key removed", map! { name => "Removed" }),
        })
    }

    /// Makes `ssh_keys`, and the keys in `source`, a user's only authorized keys, in one write.
    #[ignores = "fingerprint_hash_type *"]
    "ssh_auth.manage" fn manage(
        step, name: String, ssh_keys: Vec<String>, user: String, enc: Option<String> = None,
        comment: String = String::new(), source: String = String::new(),
        options: OneOrMany<String> = OneOrMany::default(),
        config: String = ".ssh/authorized_keys".into(),
    ) {
        let given = Given { enc, comment, options };
        let mut wanted = ssh_keys.iter().map(|key| given.key(key)).collect::<Result<Vec<_>>>()?;
        if !source.is_empty() {
            wanted.extend(given.keys(step, &name, &source, step.saltenv)?);
        }
        let changes = Edit { wanted: &wanted, drops: &|_| true }.apply(&user, &config, step.test)?;
        let (result, verb) = match (changes.is_empty(), step.test) {
            (true, _) => (Some(true), "are already present"),
            (false, true) => (None, "are set to be updated"),
            (false, false) => (Some(true), "were updated"),
        };
        Ok(Report::new(result, format!("The authorized keys for user {user} {verb}"), changes))
    }
}

const NEW: &str = "New";

/// The parts of a key that came as arguments. A part in the key's own text wins.
#[derive(Default)]
struct Given {
    enc: Option<String>,
    comment: String,
    options: OneOrMany<String>,
}

impl Given {
    fn options(&self) -> Vec<String> {
        self.options.0.iter().flat_map(|option| split_options(option)).collect()
    }

    fn key(&self, text: &str) -> Result<Key> {
        let text = check::line("an ssh key", text.trim())?;
        let mut key = Key::parse(text).unwrap_or_else(|| {
            let (blob, comment) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
            Key { blob: blob.into(), comment: comment.trim().into(), ..Key::default() }
        });
        if key.kind.is_empty() {
            // sshd skips a line whose type is not the key's own.
            let enc = kind_named(self.enc.as_deref().unwrap_or("ssh-rsa"))?;
            key.kind = key.own_kind().unwrap_or_else(|| enc.into());
        }
        if key.comment.is_empty() {
            key.comment = self.comment.trim().into();
        }
        if key.options.is_empty() {
            key.options = self.options();
        }
        Ok(key)
    }

    /// At least one key: `name`, or those in `source`.
    fn keys(&self, cx: &Cx, name: &str, source: &str, saltenv: &str) -> Result<Vec<Key>> {
        if source.is_empty() {
            return Ok(vec![self.key(name)?]);
        }
        let text = source::text(cx, source, saltenv)?;
        let mut keys: Vec<_> = text.lines().filter_map(Key::parse).collect();
        if keys.is_empty() {
            fail!(
                "there is no public key in {}",
                pinch_runtime::files::without_credentials(source)
            );
        }
        for key in keys.iter_mut().filter(|_| !self.options.0.is_empty()) {
            key.options = self.options();
        }
        Ok(keys)
    }
}

fn open(user: &str, config: &str) -> Result<UserFile> {
    Ok(UserFile::new(user_named(user)?, config))
}

/// One change to an `authorized_keys` file. Lines that it does not touch stay as they are.
struct Edit<'a> {
    wanted: &'a [Key],
    /// Of the keys that are not wanted, those to remove.
    drops: &'a dyn Fn(&Key) -> bool,
}

impl Edit<'_> {
    /// Returns "New", "Updated" or "Removed" for each key that changes.
    fn apply(&self, user: &str, config: &str, dry_run: bool) -> Result<Map> {
        let mut wanted = Map::new();
        for key in self.wanted {
            key.check()?;
            wanted.insert(&key.blob, key.to_string());
        }
        // In a test run the user may be yet to come, and one who is gone has no keys.
        if (dry_run || wanted.is_empty()) && accounts::user_by_name(user)?.is_none() {
            return Ok(wanted.keys().map(|blob| (blob, NEW)).collect());
        }
        let file = open(user, config)?;
        let (mut lines, mut seen, mut changes) = (Vec::new(), Map::new(), Map::new());
        for line in file.read()? {
            let Some(old) = Key::parse(&line) else {
                lines.push(line);
                continue;
            };
            let is_first = seen.insert(&old.blob, ()).is_none();
            match wanted.str(&old.blob) {
                Some(new) if new != old.to_string() => {
                    lines.extend(is_first.then(|| new.into()));
                    changes.insert(old.blob, "Updated");
                }
                None if (self.drops)(&old) => drop(changes.insert(old.blob, "Removed")),
                _ => lines.push(line),
            }
        }
        for (blob, line) in wanted.iter().filter(|(blob, _)| seen.get_key(blob).is_none()) {
            lines.push(line.to_string());
            changes.insert(blob, NEW);
        }
        if !changes.is_empty() && !dry_run {
            file.write(&lines, 0o600)?;
        }
        Ok(changes)
    }
}

/// Returns "New" or "Updated", unless every key was there just so.
fn add(user: &str, config: &str, wanted: &[Key], dry_run: bool) -> Result<Option<String>> {
    let changes = Edit { wanted, drops: &|_| false }.apply(user, config, dry_run)?;
    Ok(changes.values().next().map(ToString::to_string))
}

fn remove(user: &str, config: &str, unwanted: &[Key], dry_run: bool) -> Result<bool> {
    let blobs: Map = unwanted.iter().map(|key| (&key.blob, ())).collect();
    let edit = Edit { wanted: &[], drops: &|key| blobs.contains(&key.blob) };
    Ok(!edit.apply(user, config, dry_run)?.is_empty())
}
