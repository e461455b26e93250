//! The flags for `tar` and `unzip` that states pass in `options`. Neither program is run, so each
//! flag is either understood here or refused.

use std::path::{Component, Path};

use pinch_pattern::glob;
use pinch_runtime::{Error, Result};

use super::read::Format;

/// These choose a decompressor, which is recognised anyway, or ask for what always happens.
const TAR_LETTERS: &str = "xfvzjJaop";
const TAR_FLAGS: [&str; 12] = [
    "--preserve-permissions",
    "--same-permissions",
    "--extract",
    "--verbose",
    "--gzip",
    "--gunzip",
    "--bzip2",
    "--xz",
    "--zstd",
    "--auto-compress",
    "--overwrite",
    "--no-same-owner",
];
const UNZIP_LETTERS: &str = "oq";

#[derive(Default)]
pub struct Options {
    pub strip_components: usize,
    exclude: Vec<String>,
}

impl Options {
    pub fn parse(text: &str, format: Format) -> Result<Self> {
        let mut options = Self::default();
        let mut words = text.split_whitespace();
        while let Some(word) = words.next() {
            let (flag, attached) = word.split_once('=').map_or((word, None), |(a, b)| (a, Some(b)));
            let mut value =
                || attached.or_else(|| words.next()).unwrap_or("").trim_matches(['"', '\'']);
            let letters = word.strip_prefix('-').unwrap_or(word);
            let only = |known: &str| letters.chars().all(|letter| known.contains(letter));
            match (format, flag) {
                (Format::Tar, "--strip-components" | "--strip") => {
                    let count = value().parse();
                    options.strip_components =
                        count.map_err(|_| Error::invalid(format!("{flag} needs a number")))?;
                }
                (Format::Tar, "--exclude") => options.exclude.push(value().into()),
                (Format::Tar, _) if TAR_FLAGS.contains(&word) => {}
                (Format::Tar, _) if only(TAR_LETTERS) => {}
                (Format::Zip, _) if only(UNZIP_LETTERS) => {}
                _ => {
                    return Err(Error::invalid(format!(
                        "option '{word}' is not supported; for tar there are --strip-components \
                         and --exclude"
                    )));
                }
            }
        }
        Ok(options)
    }

    /// As in tar, a pattern may match any run of whole components.
    pub fn excludes(&self, path: &Path) -> bool {
        self.exclude.iter().any(|pattern| {
            let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
            let mut rest = path.components();
            loop {
                let matches = |start: &Path| glob(pattern, &start.to_string_lossy());
                if rest.as_path().ancestors().any(matches) {
                    return true;
                }
                if !matches!(rest.next(), Some(Component::Normal(_) | Component::CurDir)) {
                    return false;
                }
            }
        })
    }
}
