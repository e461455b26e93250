//! Takes a used enrolment token out of the config files.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use pinch_config::{agent_files, key, read_text};
use pinch_os::durable::Replacement;
use pinch_os::notice;

/// `conf_file` is the agent's main file. A file that keeps the token raises a notice.
pub fn erase_token(conf_file: &Path, token: &str) {
    for file in agent_files(conf_file) {
        if let Some(text) = read_text(&file).ok().filter(|text| text.contains(token))
            && let Err(error) = rewrite(&file, &text, token)
        {
            notice::raise(format!("the used enrol_token is still in {}: {error}", file.display()));
        }
    }
}

/// Only the token's own characters go, so that the file's layout and comments stay.
fn rewrite(file: &Path, text: &str, token: &str) -> io::Result<()> {
    let other_settings = |text: &str| {
        let mut settings = pinch_yaml::load(text).ok()?.into_map()?;
        settings.remove(key::enrol_token.as_str());
        Some(settings)
    };
    let erased = text.replace(token, "");
    if other_settings(text).is_some_and(|before| other_settings(&erased) != Some(before)) {
        return Err(io::Error::other("other settings hold the same text"));
    }
    let (old, mut new) = (fs::metadata(file)?, Replacement::new(file)?);
    new.file().write_all(erased.as_bytes())?;
    fchown(&*new.file(), Some(old.uid()), Some(old.gid()))?;
    new.file().set_permissions(old.permissions())?;
    new.commit()
}
