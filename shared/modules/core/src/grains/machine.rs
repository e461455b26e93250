//! The files that grains are read from. Any of them may be missing or unreadable.

use std::path::{Path, PathBuf};

use pinch_value::Sort;

/// A root folder: `/`, or a picture of some board in a test.
pub struct Machine<'a>(pub &'a Path);

impl Machine<'_> {
    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.join(relative)
    }

    pub fn has(&self, relative: &str) -> bool {
        self.path(relative).exists()
    }

    /// A file's text, without the blanks and the device tree's NULs around it; empty if none.
    pub fn text(&self, relative: &str) -> String {
        let bytes = std::fs::read(self.path(relative)).unwrap_or_default();
        String::from_utf8_lossy(&bytes)
            .trim_matches(|it: char| it <= ' ' || it == '\u{feff}')
            .into()
    }

    /// The sorted names in a folder.
    pub fn names(&self, relative: &str) -> Vec<String> {
        let entries = self.path(relative).read_dir().into_iter().flatten().flatten();
        let mut names: Vec<String> =
            entries.map(|it| it.file_name().to_string_lossy().into()).collect();
        names.order();
        names
    }
}

/// A temporary folder that holds these files.
#[cfg(test)]
pub fn picture(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for (name, contents) in files {
        let path = root.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }
    root
}
