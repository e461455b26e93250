//! The `ssh_known_hosts` states, and the `ssh` functions for known hosts.

use base64ct::{Base64, Encoding};
use hmac::{Hmac, KeyInit, Mac};
use pinch_os::accounts;
use pinch_runtime::process::user_named;
use pinch_runtime::{Cx, Doing, Error, Report, Result, fail, functions, states};
use pinch_value::{Map, Value, map};

use super::key::{Key, kind_named};
use super::user_file::UserFile;
use crate::tool::Tool;
use crate::{check, source};

functions! {
    /// Returns the keys that a user, or with none the system, knows for a host.
    Volatile "ssh.get_known_host_entries" fn get_known_host_entries(
        _cx, user: Option<String>, hostname: String, config: Option<String> = None,
        port: u32 = 22, fingerprint_hash_type: String = "sha256".into(),
    ) -> Value {
        let host = Host::new(&hostname, port)?;
        let known = host.keys_in(&file(user.as_deref(), config)?.read()?);
        Ok(host.describe(&known, &fingerprint_hash_type))
    }

    /// Asks a host for its keys.
    #[lacks = "hash_known_hosts=True"]
    Volatile "ssh.recv_known_host_entries" fn recv_known_host_entries(
        cx, hostname: String, enc: Option<String> = None, port: u32 = 22, timeout: u32 = 5,
        fingerprint_hash_type: String = "sha256".into(),
    ) -> Value {
        let host = Host::new(&hostname, port)?;
        let kind = enc.as_deref().map(kind_named).transpose()?;
        Ok(host.describe(&host.scan(cx, kind, timeout)?, &fingerprint_hash_type))
    }
}

states! {
    /// Makes a host known to a user, or with none to the system. Its `key` is given, or else it is
    /// asked for its keys: then only one with `fingerprint` is taken, if that is given. Beside a
    /// `key`, the fingerprint is not used.
    "ssh_known_hosts.present" fn present(
        step, name: String, user: Option<String> = None, fingerprint: Option<String> = None,
        key: Option<String> = None, port: u32 = 22, enc: Option<String> = None,
        config: Option<String> = None, hash_known_hosts: bool = true, timeout: u32 = 5,
        fingerprint_hash_type: String = "sha256".into(),
    ) {
        let host = Host::new(&name, port)?;
        let kind = enc.as_deref().map(kind_named).transpose()?;
        let given = given_key(key, kind)?;
        if given.is_some() && fingerprint.is_some() {
            step.warn("ssh_known_hosts.present ignores 'fingerprint' beside 'key'".into());
        }
        if step.test && is_missing(user.as_deref())? {
            return Ok(Report::pending(format!("Key for {name} is set to be added"), Map::new()));
        }
        let will_do = |key: &Key| match (&given, &fingerprint) {
            (Some(given), _) => given.blob == key.blob,
            (_, Some(wanted)) => key.has_fingerprint(wanted, &fingerprint_hash_type) == Ok(true),
            _ => kind.is_none_or(|kind| kind == key.kind),
        };
        let file = file(user.as_deref(), config)?;
        let (mut lines, path) = (file.read()?, file.path.display());
        let old = host.keys_in(&lines);
        if old.iter().any(will_do) {
            return Ok(Report::unchanged(format!("{name} already exists in {path}")));
        }
        if step.test {
            let verb = if old.is_empty() { "added to" } else { "updated in" };
            return Ok(Report::pending(
                format!("Key for {name} is set to be {verb} {path}"),
                Map::new(),
            ));
        }
        let mut new =
            given.clone().map_or_else(|| host.scan(step, kind, timeout), |it| Ok(vec![it]))?;
        new.retain(will_do);
        if new.is_empty() {
            fail!(
                "Remote host public keys found but none of their fingerprints match the one you \
                 have provided"
            );
        }
        host.remove(&mut lines, &|old| new.iter().any(|key| key.kind == old.kind));
        for key in &new {
            let label = if hash_known_hosts {
                host.hashed(&source::random::<20>()?)?
            } else {
                host.label.clone()
            };
            lines.push(format!("{label} {} {}", key.kind, key.blob));
        }
        file.write(&lines, if user.is_some() { 0o600 } else { 0o644 })?;
        let [old, new] = [old, new].map(|keys| host.describe(&keys, &fingerprint_hash_type));
        Ok(Report::changed(
            format!("{name}'s key saved to {path}"),
            map! { "old" => old, "new" => new },
        ))
    }

    /// Makes a user, or with none the system, forget a host.
    "ssh_known_hosts.absent" fn absent(
        step, name: String, user: Option<String> = None, config: Option<String> = None,
        port: u32 = 22,
    ) {
        let host = Host::new(&name, port)?;
        if is_missing(user.as_deref())? {
            return Ok(Report::unchanged("Host is already absent"));
        }
        let file = file(user.as_deref(), config)?;
        let (mut lines, path) = (file.read()?, file.path.display());
        let old = host.keys_in(&lines);
        if old.is_empty() {
            return Ok(Report::unchanged("Host is already absent"));
        }
        if step.test {
            return Ok(Report::pending(
                format!("Key for {name} is set to be removed from {path}"),
                Map::new(),
            ));
        }
        host.remove(&mut lines, &|_| true);
        file.write(&lines, 0o644)?;
        let changes = map! { "old" => host.describe(&old, "sha256"), "new" => () };
        Ok(Report::changed(format!("Removed {name} from {path}"), changes))
    }
}

fn is_missing(user: Option<&str>) -> Result<bool> {
    user.map_or(Ok(false), |user| Ok(accounts::user_by_name(user)?.is_none()))
}

fn file(user: Option<&str>, config: Option<String>) -> Result<UserFile> {
    let Some(user) = user else {
        let config = config.as_deref().unwrap_or("/etc/ssh/ssh_known_hosts");
        let owner = accounts::current_user()?.map_or_else(|| user_named("root"), Ok)?;
        return Ok(UserFile::new(owner, check::absolute("without a user, config", config)?));
    };
    Ok(UserFile::new(user_named(user)?, config.as_deref().unwrap_or(".ssh/known_hosts")))
}

fn given_key(blob: Option<String>, kind: Option<&str>) -> Result<Option<Key>> {
    let Some(blob) = blob else { return Ok(None) };
    let mut key = Key { blob: blob.trim().into(), ..Key::default() };
    let kind = key.own_kind().or(kind.map(Into::into));
    key.kind =
        kind.ok_or_else(|| Error::invalid(r#"Required argument "enc" if using "key" argument."#))?;
    key.check().map(|()| Some(key))
}

struct Host<'a> {
    name: &'a str,
    port: u32,
    /// As `known_hosts` names it.
    label: String,
}

impl<'a> Host<'a> {
    fn new(name: &'a str, port: u32) -> Result<Self> {
        let lower = check::word_without("host", name, ",|@#")?.to_lowercase();
        Ok(Self { name, port, label: if port == 22 { lower } else { format!("[{lower}]:{port}") } })
    }

    /// OpenSSH's hashed form of the label.
    fn hashed(&self, salt: &[u8]) -> Result<String> {
        let mac = Hmac::<sha1::Sha1>::new_from_slice(salt).doing("hash", self.name)?;
        let digest = mac.chain_update(&self.label).finalize().into_bytes();
        Ok(format!("|1|{}|{}", Base64::encode_string(salt), Base64::encode_string(&digest)))
    }

    fn is(&self, pattern: &str) -> bool {
        match pattern
            .strip_prefix("|1|")
            .and_then(|it| Base64::decode_vec(it.split('|').next()?).ok())
        {
            Some(salt) => self.hashed(&salt).is_ok_and(|it| it == pattern),
            None => pattern.eq_ignore_ascii_case(&self.label),
        }
    }

    /// A line's names and key, if it is a plain entry for this host.
    fn entry<'l>(&self, line: &'l str) -> Option<(&'l str, Key)> {
        let (names, key) = line.trim().split_once(char::is_whitespace)?;
        let listed = !names.starts_with(['#', '@']) && names.split(',').any(|it| self.is(it));
        Some((names, Key::parse(Some(key).filter(|_| listed)?)?))
    }

    fn keys_in(&self, lines: &[String]) -> Vec<Key> {
        lines.iter().filter_map(|line| Some(self.entry(line)?.1)).collect()
    }

    /// Other hosts on the same line stay known.
    fn remove(&self, lines: &mut Vec<String>, unwanted: &dyn Fn(&Key) -> bool) {
        lines.retain_mut(|line| {
            let Some((names, key)) = self.entry(line).filter(|(_, key)| unwanted(key)) else {
                return true;
            };
            let others: Vec<_> = names.split(',').filter(|it| !self.is(it)).collect();
            let others = others.join(",");
            *line = format!("{others} {key}");
            !others.is_empty()
        });
    }

    fn scan(&self, cx: &Cx, kind: Option<&str>, timeout: u32) -> Result<Vec<Key>> {
        let mut tool = Tool::new(cx, "ssh-keyscan");
        tool.args(&["-p", &self.port.to_string(), "-T", &timeout.to_string()]).option("-t", kind);
        let scanned = tool.args(&["--", self.name]).output()?.stdout;
        let entries = scanned.lines().filter(|line| !line.starts_with('#'));
        let keys: Vec<_> = entries.filter_map(|line| Key::parse(line.split_once(' ')?.1)).collect();
        if keys.is_empty() {
            fail!("Unable to receive remote host keys from {}", self.label);
        }
        Ok(keys)
    }

    fn describe(&self, keys: &[Key], hash_type: &str) -> Value {
        let describe = |key: &Key| {
            map! {
                "hostname" => &self.label, "enc" => &key.kind, "key" => &key.blob,
                "fingerprint" => key.fingerprint(hash_type).ok(),
            }
        };
        if keys.is_empty() { Value::Null } else { keys.iter().map(describe).collect() }
    }
}
