//! Decrypts the PGP messages in a value with the `gpg` command. No error here quotes a plaintext.

use std::sync::OnceLock;

use pinch_runtime::process::Command;
use pinch_runtime::{Cx, Result, fail};
use pinch_sls::pillar::failure;
use pinch_value::{Map, Value};

use crate::limits::{GPG_TIME, PLAINTEXT_BYTES};

const BEGIN: &str = "-----BEGIN PGP MESSAGE-----";
const END: &str = "-----END PGP MESSAGE-----";

/// Gives the plaintext of a message, and calls the function only if it does not know it.
pub type Memory = fn(&str, &dyn Fn() -> Result<Vec<u8>>) -> Result<Vec<u8>>;

/// Set in a master's workers, so that a message is not decrypted again for each device.
pub static MEMORY: OnceLock<Memory> = OnceLock::new();

/// Replaces each message in the texts of a value. Keys stay as they are.
pub fn decrypt(cx: &Cx, value: &mut Value) -> Result<()> {
    match value {
        Value::List(items) => items.iter_mut().try_for_each(|item| decrypt(cx, item)),
        Value::Map(map) => map.iter_mut().try_for_each(|(_, item)| decrypt(cx, item)),
        Value::Str(text) if text.contains(BEGIN) => {
            *value = Value::text(decrypt_text(cx, text)?);
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Does what `decrypt_pillar` asks, and adds what fails to the pillar's `_errors`.
pub fn decrypt_configured(cx: &Cx, pillar: &mut Map) {
    let config = cx.config();
    let given = config.decrypt_pillar();
    let mut paths = Map::new();
    for item in given.as_list().unwrap_or(std::slice::from_ref(given)) {
        match item {
            Value::Null => {}
            Value::Map(renderers) => paths.extend(renderers),
            path => paths.set(path, ()),
        }
    }
    for (path, renderer) in paths {
        let path = path.to_string();
        let mut steps = path.split(config.decrypt_pillar_delimiter());
        let first = steps.next().and_then(|step| pillar.get_mut(step));
        let found = steps.fold(first, |value, step| value?.as_map_mut()?.get_mut(step));
        let reason = match found {
            None => continue,
            Some(value) if !renderer.truthy() || renderer.as_str() == Some("gpg") => {
                let Err(error) = decrypt(cx, value) else { continue };
                error.into_message()
            }
            Some(_) => format!("'{renderer}' is not a valid decryption renderer; gpg is"),
        };
        let summary = format!("Failed to decrypt pillar key '{path}'");
        add_error(pillar, failure(config.map(), cx.id(), &summary, &reason, &reason));
    }
}

pub fn add_error(pillar: &mut Map, error: String) {
    match pillar.slot("_errors") {
        Value::List(errors) => errors.push(error.into()),
        other => *other = vec![error].into(),
    }
}

fn decrypt_text(cx: &Cx, mut rest: &str) -> Result<Vec<u8>> {
    if MEMORY.get().is_some() && cx.grains().values().any(holds_message) {
        // A template that prints the grain would have the master decrypt it for the device.
        fail!("a grain of this device holds a PGP message, so nothing is decrypted for it");
    }
    let mut plain = Vec::new();
    while let Some(start) = rest.find(BEGIN) {
        plain.extend(rest[..start].bytes());
        rest = &rest[start..];
        let (message, after) =
            rest.split_at(rest.find(END).map_or(rest.len(), |at| at + END.len()));
        // As in a JSON string or on a command line.
        let armoured = message.replace("\\n", "\n");
        let run = || run_gpg(cx, &armoured);
        match MEMORY.get().map_or_else(run, |memory| memory(&armoured, &run)) {
            Ok(bytes) => plain.extend(bytes),
            Err(error) if cx.config().gpg_decrypt_must_succeed() => return Err(error),
            Err(error) => {
                log::warn!("a message in the data of {} stays encrypted: {error}", cx.id());
                plain.extend(message.bytes());
            }
        }
        rest = after;
    }
    plain.extend(rest.bytes());
    while plain.pop_if(|last| *last == b'\n').is_some() {}
    Ok(plain)
}

fn holds_message(value: &Value) -> bool {
    match value {
        Value::List(items) => items.iter().any(holds_message),
        Value::Map(map) => map.iter().any(|(key, item)| holds_message(key) || holds_message(item)),
        other => other.as_str().is_some_and(|text| text.contains(BEGIN)),
    }
}

fn run_gpg(cx: &Cx, message: &str) -> Result<Vec<u8>> {
    let config = cx.config();
    let keyring = config.conf_dir().join(config.gpg_keydir().unwrap_or("gpgkeys"));
    if !keyring.is_dir() {
        fail!("cannot decrypt: there is no keyring at {}; set gpg_keydir", keyring.display());
    }
    let mut gpg = Command::new(cx, "gpg");
    gpg.as_agent().arg("--homedir").arg(keyring).stdin(message).timeout(GPG_TIME);
    gpg.args(["--batch", "--no-tty", "--quiet", "--status-fd=2", "--skip-verify", "--max-output"]);
    gpg.args([&PLAINTEXT_BYTES.to_string(), "--decrypt"]);
    let (mut plain, mut status) = (Vec::new(), Vec::new());
    let exit = gpg.stream(&mut plain, &mut status)?;
    let status = String::from_utf8_lossy(&status);
    let has = |word| status.lines().any(|line| line.split(' ').nth(1) == Some(word));
    if exit.code == 0 && has("DECRYPTION_OKAY") {
        return Ok(plain);
    }
    // gpg's own words may quote a line of what it was given, which need not be ciphertext.
    let why = match () {
        () if exit.timed_out => "gpg did not end",
        () if has("NO_SECKEY") => {
            "the keyring has no secret key for it that works without a passphrase"
        }
        () if has("ENC_TO") && plain.len() >= PLAINTEXT_BYTES => "it is too long",
        () => "it is damaged, or its key needs a passphrase; in YAML, write it as a `|` block",
    };
    fail!("cannot decrypt a PGP message: {why}")
}
