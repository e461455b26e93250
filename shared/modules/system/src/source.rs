//! The files that states take their content from.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use pinch_runtime::{Cx, Doing, Result, Step, args, fail};
use pinch_value::Map;

pub fn is_web(url: &str) -> bool {
    ["http://", "https://", "ftp://"].iter().any(|scheme| url.starts_with(scheme))
}

/// A path that stays good whatever folder a tool runs in.
pub fn fetch(cx: &Cx, url: &str, saltenv: &str) -> Result<PathBuf> {
    Ok(std::path::absolute(cx.files().cache(url, saltenv)?)?)
}

pub fn text(cx: &Cx, url: &str, saltenv: &str) -> Result<String> {
    crate::machine::read(&fetch(cx, url, saltenv)?)
}

/// The text that `file.managed` would write, given its `source`, `template` and kin as `how`.
pub fn rendered(step: &Step, how: Map) -> Result<String> {
    let scratch = Scratch::new()?;
    let file = scratch.path().join("text");
    let mut arguments = args![file.as_path()];
    arguments.named = how;
    arguments.named.retain(|_, value| !value.is_null());
    let report = Step { test: false, ..*step }.run_state("file.managed", arguments)?;
    if report.result != Some(true) {
        fail!("{}", report.comment);
    }
    crate::machine::read(&file)
}

/// Makes a temporary folder that nobody else can enter.
pub fn private_folder() -> Result<PathBuf> {
    let name = format!("pinch-{:016x}", u64::from_ne_bytes(random()?));
    let folder = std::path::absolute(std::env::temp_dir().join(name))?;
    DirBuilder::new().mode(0o700).create(&folder).doing("create", folder.display())?;
    Ok(folder)
}

/// A private temporary folder, removed when this is dropped.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new() -> Result<Self> {
        private_folder().map(Self)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).doing("get", "random bytes")?;
    Ok(bytes)
}
