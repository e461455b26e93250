//! `pinch-key`'s actions for self-update. They need no master, so the key can stay elsewhere.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use clap::Args;
use pinch_client::{Result, Stop};
use pinch_os::durable;
use pinch_release::{Release, SUFFIX, SecretKey, Version};
use pinch_roots::Digest;

const ELF_MAGIC: &[u8] = b"\x7fELF";
const ELF_MACHINE_AT: usize = 18;
/// How a triple starts, and ELF's number for that machine.
const MACHINES: [(&str, u16); 5] =
    [("arm", 40), ("aarch64", 183), ("x86_64", 62), ("i686", 3), ("riscv", 243)];

#[derive(Args)]
#[command(next_help_heading = "For --sign-update")]
pub(super) struct Signing {
    /// The file that --gen-update-key made
    #[arg(long, value_name = "FILE")]
    update_key: Option<PathBuf>,
    /// The binaries' version; this command's own by default
    #[arg(long, value_name = "VERSION")]
    update_version: Option<Version>,
}

fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Stop {
    move |error| Stop::Failed(format!("cannot {verb} {}: {error}", path.display()))
}

/// An existing file is never replaced: a fleet may trust the key in it.
pub(super) fn generate(path: &Path) -> Result<()> {
    let key = SecretKey::from_random(pinch_link::random());
    let file = File::options().write(true).create_new(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(key.file_text().as_bytes()).and(file.sync_all()))
        .map_err(cannot("create", path))?;
    let advice = "# Add this to the agents' config, and keep the key's file off the master.";
    Ok(writeln!(io::stdout(), "{advice}\nupdate_keys: ['{}']", key.public())?)
}

impl Signing {
    pub fn is_given(&self) -> bool {
        self.update_key.is_some() || self.update_version.is_some()
    }

    pub fn sign(&self, binaries: &[PathBuf]) -> Result<()> {
        let path =
            self.update_key.as_ref().ok_or(Stop::usage("--sign-update needs --update-key"))?;
        let text = pinch_value::file_text(fs::read(path).map_err(cannot("read", path))?);
        let key = (text.ok().as_deref().and_then(SecretKey::from_file_text))
            .ok_or(Stop::Failed(format!("{} is not from --gen-update-key", path.display())))?;
        let own = || env!("CARGO_PKG_VERSION").parse().map_err(Stop::Failed);
        let version = self.update_version.clone().map_or_else(own, Ok)?;
        for binary in binaries {
            let release = describe(binary, version.clone())?;
            let mut target = binary.clone().into_os_string();
            target.push(SUFFIX);
            durable::write(target.as_ref(), key.sign(&release).as_bytes(), 0o644)
                .map_err(cannot("write", target.as_ref()))?;
            writeln!(
                io::stdout(),
                "Signed {} as {version} for {}.",
                binary.display(),
                release.triple
            )?;
        }
        Ok(())
    }
}

/// The triple is the name of the binary's folder, as agents look for it.
fn describe(binary: &Path, version: Version) -> Result<Release> {
    let bytes = fs::read(binary).map_err(cannot("read", binary))?;
    let whole = std::path::absolute(binary).map_err(cannot("read", binary))?;
    let triple = whole.parent().and_then(|folder| folder.file_name()?.to_str()).unwrap_or_default();
    let shown = binary.display();
    if !triple.contains("-linux-") || !triple.bytes().all(|byte| byte.is_ascii_graphic()) {
        let example = "aarch64-unknown-linux-musl/pinch-agent";
        return Err(Stop::Failed(format!("{shown} must be in its triple's folder, as {example}")));
    }
    let machine = bytes.get(ELF_MACHINE_AT..).unwrap_or_default();
    let expected = MACHINES.iter().find(|(start, _)| triple.starts_with(start));
    if !bytes.starts_with(ELF_MAGIC)
        || expected.is_some_and(|(_, number)| !machine.starts_with(&number.to_le_bytes()))
    {
        return Err(Stop::Failed(format!("{shown} is not a program for {triple}")));
    }
    let (length, sha256) = (bytes.len() as u64, Digest::of(&bytes));
    Ok(Release { triple: triple.into(), version, length, sha256 })
}
