//! The `ssh_auth` states, and the `ssh` functions for authorized keys.

use pinch_os::accounts;
use pinch_runtime::process::user_named;
use pinch_runtime::{Cx, OneOrMany, Report, Result, Step, fail, functions, states};
use pinch_value::{Map, map};

use super::key::{Key, kind_named, split_options};
use super::user_file::UserFile;
use crate::{machine, source};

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
        Ok(Keys::open(&user, &config)?.all().into_iter().map(describe).collect())
    }

    /// Authorizes a key, and returns "new", "replace" or "no change".
    Durable "ssh.set_auth_key" fn set_auth_key(
        _cx, user: String, key: String, enc: Option<String> = None, comment: String = String::new(),
        options: OneOrMany<String> = OneOrMany::default(),
        config: String = ".ssh/authorized_keys".into(),
    ) -> &'static str {
        let mut keys = Keys::open(&user, &config)?;
        let done = keys.set(&Given { enc, comment, options }.key(&key)?)?;
        keys.save()?;
        Ok(done.map_or("no change", |done| if done == NEW { "new" } else { "replace" }))
    }

    /// Removes an authorized key.
    Durable "ssh.rm_auth_key" fn rm_auth_key(
        _cx, user: String, key: String, config: String = ".ssh/authorized_keys".into(),
    ) -> &'static str {
        let mut keys = Keys::open(&user, &config)?;
        let removed = keys.remove(&Given::default().key(&key)?.blob);
        keys.save()?;
        Ok(if removed { "Key removed" } else { "Key not present" })
    }
}

states! {
    /// Authorizes a key for a user. `name` is the key, or a whole line with its options, type and
    /// comment; with `source`, every key in that file is authorized. The type is read from the key
    /// unless `enc` is given. No fingerprint is needed, so `fingerprint_hash_type` has no effect.
    "ssh_auth.present" fn present(
        step, name: String, user: String, enc: Option<String> = None,
        comment: String = String::new(), source: String = String::new(),
        options: OneOrMany<String> = OneOrMany::default(),
        config: String = ".ssh/authorized_keys".into(), fingerprint_hash_type: Option<String> = None,
    ) {
        let _ = fingerprint_hash_type;
        let wanted = Given { enc, comment, options }.keys(step, &name, &source, step.saltenv)?;
        let name = if source.is_empty() { &wanted[0].blob } else { &name };
        let mut done = (step.test && accounts::user_by_name(&user)?.is_none()).then_some(NEW);
        if done.is_none() {
            let mut keys = Keys::open(&user, &config)?;
            for key in &wanted {
                done = done.or(keys.set(key)?);
            }
            keys.save_unless(step)?;
        }
        let key = format!("The authorized host key {name}");
        let Some(done) = done else {
            return Ok(Report::unchanged(format!("{key} is already present for user {user}")));
        };
        let verb = if done == NEW { "added" } else { "updated" };
        if step.test {
            return Ok(Report::pending(format!("Key {name} for user {user} is set to be {verb}"), Map::new()));
        }
        Ok(Report::changed(format!("{key} for user {user} was {verb}"), map! { name => done }))
    }

    /// Removes a key, or every key in `source`, whatever its options and comment. It takes the
    /// arguments of `ssh_auth.present`, so that one state can be turned into the other.
    "ssh_auth.absent" fn absent(
        step, name: String, user: String, enc: Option<String> = None,
        comment: String = String::new(), source: String = String::new(),
        options: OneOrMany<String> = OneOrMany::default(),
        config: String = ".ssh/authorized_keys".into(), fingerprint_hash_type: Option<String> = None,
    ) {
        let _ = fingerprint_hash_type;
        let unwanted = Given { enc, comment, options }.keys(step, &name, &source, step.saltenv)?;
        let name = if source.is_empty() { &unwanted[0].blob } else { &name };
        let mut removed = false;
        if accounts::user_by_name(&user)?.is_some() {
            let mut keys = Keys::open(&user, &config)?;
            for key in &unwanted {
                removed |= keys.remove(&key.blob);
            }
            keys.save_unless(step)?;
        }
        Ok(match (removed, step.test) {
            (false, _) => Report::unchanged("Key not present"),
            (true, true) => Report::pending(format!("Key {name} for user {user} is set for removal"), Map::new()),
            (true, false) => Report::changed("Key removed", map! { name => "Removed" }),
        })
    }

    /// Makes `ssh_keys`, and the keys in `source`, a user's only authorized keys, in one write.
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
        if step.test && accounts::user_by_name(&user)?.is_none() {
            return Ok(Report::pending(format!("Keys for user {user} are set to be added"), Map::new()));
        }
        let (mut keys, mut changes) = (Keys::open(&user, &config)?, Map::new());
        for old in keys.all().iter().filter(|old| !wanted.iter().any(|it| it.blob == old.blob)) {
            keys.remove(&old.blob);
            changes.insert(&old.blob, "Removed");
        }
        for key in &wanted {
            changes.extend(keys.set(key)?.map(|done| (&key.blob, done)));
        }
        keys.save_unless(step)?;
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
        let text = crate::check::line("an ssh key", text.trim())?;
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

/// One `authorized_keys` file. Lines that are not touched stay as they are.
struct Keys {
    file: UserFile,
    lines: Vec<String>,
    changed: bool,
}

impl Keys {
    fn open(user: &str, config: &str) -> Result<Self> {
        let file = UserFile::new(user_named(user)?, config);
        Ok(Self { lines: file.read()?, file, changed: false })
    }

    fn all(&self) -> Vec<Key> {
        self.lines.iter().filter_map(|line| Key::parse(line)).collect()
    }

    /// Returns "New" or "Updated", unless the key was there just so.
    fn set(&mut self, key: &Key) -> Result<Option<&'static str>> {
        key.check()?;
        let found: Vec<_> = self.lines.iter().filter_map(|line| holding(line, &key.blob)).collect();
        if !found.is_empty() && found.iter().all(|it| it == key) {
            return Ok(None);
        }
        self.replace(&key.blob, Some(key.to_string()));
        Ok(Some(if found.is_empty() { NEW } else { "Updated" }))
    }

    fn remove(&mut self, blob: &str) -> bool {
        self.replace(blob, None)
    }

    fn replace(&mut self, blob: &str, line: Option<String>) -> bool {
        let changed = machine::set_line(&mut self.lines, &|it| holding(it, blob).is_some(), line);
        self.changed |= changed;
        changed
    }

    fn save(&self) -> Result<()> {
        if self.changed { self.file.write(&self.lines, 0o600) } else { Ok(()) }
    }

    fn save_unless(&self, step: &Step) -> Result<()> {
        if step.test { Ok(()) } else { self.save() }
    }
}

/// The key on a line, if it is this one.
fn holding(line: &str, blob: &str) -> Option<Key> {
    line.contains(blob).then(|| Key::parse(line)).flatten().filter(|key| key.blob == blob)
}
