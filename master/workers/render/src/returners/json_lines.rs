//! `rawfile_json`: one line of JSON for each event or return.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use pinch_runtime::{Cx, Doing, Result};
use pinch_value::{Value, json};

use super::setting;

/// The file is opened for each batch, so it can be rotated at any time.
pub(super) fn append(cx: &Cx, items: &[Value]) -> Result<()> {
    let path = Path::new(setting(cx, "rawfile_json", "filename").unwrap_or("/var/log/salt/events"));
    let lines: String =
        items.iter().map(|it| json::to_string(it, &json::Style::default()) + "\n").collect();
    write(path, &lines).doing("write to", path.display())
}

fn write(path: &Path, lines: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = File::options().read(true).append(true).create(true).mode(0o600).open(path)?;
    if !file.metadata()?.is_file() {
        return file.write_all(lines.as_bytes());
    }
    file.lock()?;
    let (length, mut last) = (file.metadata()?.len(), [b'\n']);
    file.read_at(&mut last, length.saturating_sub(1))?;
    // Half a line, left by a power cut, must not spoil the next.
    let written =
        file.write_all([if last == [b'\n'] { "" } else { "\n" }, lines].concat().as_bytes());
    // The cursor moves on once this returns, and after a failure the whole batch comes again.
    written.and_then(|()| file.sync_data()).inspect_err(|_| drop(file.set_len(length)))
}
