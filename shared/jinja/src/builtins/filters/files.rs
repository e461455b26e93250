//! Questions about the files of the machine that renders.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::budget;
use crate::builtins::{Args, Table};
use crate::error::Result;
use crate::limits::CALL_FUEL;
use crate::object::Object;

pub const ALL: Table = &[
    ("is_empty", |it, _| Ok(fs::metadata(path(it)?).is_ok_and(|it| it.len() == 0).into())),
    ("is_text_file", |it, _| Ok((is_text(path(it)?) == Some(true)).into())),
    ("is_bin_file", |it, _| Ok((is_text(path(it)?) == Some(false)).into())),
    ("list_files", list_files),
];

fn path(subject: &Object) -> Result<&Path> {
    budget::spend(CALL_FUEL)?;
    crate::outside::note();
    Ok(Path::new(&**subject.text()?))
}

/// Judged by its start. `None` if it is no file that can be read.
fn is_text(path: &Path) -> Option<bool> {
    let mut start = Vec::new();
    // Opening a pipe would wait for ever.
    File::open(Some(path).filter(|it| it.is_file())?)
        .ok()?
        .take(2048)
        .read_to_end(&mut start)
        .ok()?;
    let is_utf8 = str::from_utf8(&start).err().is_none_or(|cut| cut.error_len().is_none());
    Some(is_utf8 && !start.contains(&0))
}

/// A folder and all that is beneath it. Links are listed and not followed.
fn list_files(subject: &Object, _: &mut Args) -> Result<Object> {
    let (mut found, mut folders) = (vec![subject.clone()], vec![PathBuf::from(path(subject)?)]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            budget::spend(CALL_FUEL)?;
            found.push((*entry.path().to_string_lossy()).into());
            folders.extend(entry.file_type().is_ok_and(|it| it.is_dir()).then(|| entry.path()));
        }
    }
    Ok(crate::object::sorted_by_key(found, false, &mut |it| Ok(it.clone()))?.into())
}
