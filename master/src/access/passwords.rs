//! The backend `file`: a file of names and passwords.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use argon2::{Argon2, PasswordHash, PasswordVerifier};
use pinch_roots::Digest;
use pinch_value::{Map, did_you_mean, file_text};
use sha2::Digest as _;

use crate::limits::{PASSWORD_FILE_BYTES, PASSWORD_HASH_BYTES};

const OPTIONS: [&str; 7] = [
    "^filename",
    "^filetype",
    "^hashtype",
    "^field_separator",
    "^username_field",
    "^password_field",
    "^groups_field",
];

type Hash = fn(&[u8]) -> Vec<u8>;

#[derive(Clone, Copy)]
enum Stored {
    Plain,
    Hex(Hash),
    Argon2,
}

#[derive(Clone)]
pub(super) struct PasswordFile {
    path: PathBuf,
    stored: Stored,
    separator: String,
    name_field: usize,
    password_field: usize,
    groups_field: Option<usize>,
}

/// What the file has for a name.
#[derive(Clone, PartialEq)]
pub(super) struct Line {
    password: String,
    pub groups: Vec<String>,
}

impl Line {
    /// Changes when the line does.
    pub fn version(&self) -> Digest {
        Digest::of(format!("{:?} {:?}", self.password, self.groups).as_bytes())
    }
}

/// Takes the same time wherever the two differ.
pub(super) fn is_same(one: &str, other: &str) -> bool {
    Digest::of(one.as_bytes()) == Digest::of(other.as_bytes())
}

impl PasswordFile {
    /// A relative path is taken from `folder`.
    pub fn new(block: &Map, folder: &Path) -> Result<Self, String> {
        let mut options =
            block.keys().filter_map(|key| key.as_str().filter(|it| it.starts_with('^')));
        if let Some(unknown) = options.find(|it| !OPTIONS.contains(it)) {
            return Err(format!("there is no option {unknown}{}", did_you_mean(unknown, OPTIONS)));
        }
        let text = |name| block.get(name).map(ToString::to_string);
        let field = |name| {
            let read = |given: String| given.parse::<usize>().ok()?.checked_sub(1);
            text(name)
                .map(|it| read(it).ok_or(format!("{name} must be a number from 1 up")))
                .transpose()
        };
        if let Some(kind) = text("^filetype").filter(|kind| kind != "text") {
            return Err(format!(
                "^filetype {kind} is not read; use `text`, with `^hashtype: argon2`"
            ));
        }
        let stored = match text("^hashtype").as_deref().unwrap_or("plaintext") {
            "plaintext" => Stored::Plain,
            "argon2" => Stored::Argon2,
            "md5" => Stored::Hex(|it| md5::Md5::digest(it).to_vec()),
            "sha1" => Stored::Hex(|it| sha1::Sha1::digest(it).to_vec()),
            "sha256" => Stored::Hex(|it| sha2::Sha256::digest(it).to_vec()),
            "sha512" => Stored::Hex(|it| sha2::Sha512::digest(it).to_vec()),
            other => {
                return Err(format!(
                    "^hashtype is argon2, sha512, sha256, sha1, md5 or plaintext, not {other}"
                ));
            }
        };
        Ok(Self {
            path: folder.join(text("^filename").ok_or("it needs ^filename")?),
            stored,
            separator: text("^field_separator").filter(|it| !it.is_empty()).unwrap_or(":".into()),
            name_field: field("^username_field")?.unwrap_or(0),
            password_field: field("^password_field")?.unwrap_or(1),
            groups_field: field("^groups_field")?,
        })
    }

    /// Blocks. The first line for a name counts, and one without a password lets nobody in.
    pub fn read(&self) -> Result<BTreeMap<String, Line>, String> {
        let failed = |why: String| format!("cannot read {}: {why}", self.path.display());
        let mut bytes = Vec::new();
        std::fs::File::open(&self.path)
            .and_then(|file| file.take(PASSWORD_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| failed(error.to_string()))?;
        if bytes.len() as u64 > PASSWORD_FILE_BYTES {
            return Err(failed(format!("it is over {PASSWORD_FILE_BYTES} bytes")));
        }
        let mut lines = BTreeMap::new();
        let text = file_text(bytes).map_err(|error| failed(error.to_string()))?;
        for line in text.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
            let field = |at| line.split(&self.separator).nth(at).unwrap_or_default();
            let groups = self.groups_field.map_or("", field).split(',').map(str::trim);
            let groups = groups.filter(|it| !it.is_empty()).map(Into::into).collect();
            let password = field(self.password_field).into();
            lines.entry(field(self.name_field).into()).or_insert(Line { password, groups });
        }
        lines.retain(|_, line| !line.password.is_empty());
        Ok(lines)
    }

    /// Blocks. Gives the name's line if the password is right.
    pub fn check(&self, name: &str, password: &str) -> Result<Option<Line>, String> {
        let mut lines = self.read()?;
        let Some(line) = lines.remove(name) else {
            // The time that an answer takes must not tell which names exist.
            lines.values().next().map(|other| self.fits(&other.password, password));
            return Ok(None);
        };
        let fits = self.fits(&line.password, password);
        let fits =
            fits.map_err(|why| format!("{}: the hash for {name} {why}", self.path.display()))?;
        Ok(fits.then_some(line))
    }

    /// An argon2 hash is one whatever `^hashtype` says, so that a file can be moved over line by line.
    fn fits(&self, stored: &str, password: &str) -> Result<bool, String> {
        match if stored.starts_with("$argon2") { Stored::Argon2 } else { self.stored } {
            Stored::Plain => Ok(is_same(stored, password)),
            Stored::Hex(hash) => {
                let hex: String =
                    hash(password.as_bytes()).iter().map(|it| format!("{it:02x}")).collect();
                Ok(is_same(&stored.to_ascii_lowercase(), &hex))
            }
            Stored::Argon2 => {
                let hash =
                    PasswordHash::new(stored).map_err(|error| format!("is not argon2: {error}"))?;
                let kibibytes = hash.params.get_decimal("m").unwrap_or_default();
                if u64::from(kibibytes) * 1024 > PASSWORD_HASH_BYTES {
                    return Err(format!(
                        "asks for more than {PASSWORD_HASH_BYTES} bytes of memory"
                    ));
                }
                Ok(Argon2::default().verify_password(password.as_bytes(), &hash).is_ok())
            }
        }
    }
}
