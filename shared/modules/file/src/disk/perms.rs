//! Owners and modes as users write them, and their enforcement.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use pinch_os::accounts;
use pinch_os::changes::{Change, announce};
use pinch_os::place::{Follow, Place, path_to};
use pinch_runtime::{Doing, FromArg, Result, fail};
use pinch_value::{Map, Value};
use rustix::fs::{AtFlags, Gid, OFlags, Uid, chownat};

use super::path::place;
use super::replace::Access;

/// Permission bits. YAML reads `644` as a decimal number, whose digits are what was meant.
#[derive(Clone, Copy)]
pub struct Mode(pub u32);

impl FromArg for Mode {
    const EXPECTED: &'static str = "an octal mode such as '0644'";
    const IS_CHOICE: bool = true;

    fn from_arg(value: Value) -> Option<Self> {
        let text = String::from_arg(value)?;
        let digits = text.trim_matches(['"', '\'', ' ']);
        let bits = u32::from_str_radix(digits.strip_prefix("0o").unwrap_or(digits), 8).ok()?;
        (bits <= 0o7777).then_some(Self(bits))
    }
}

impl From<Mode> for Value {
    fn from(mode: Mode) -> Self {
        format!("{:04o}", mode.0).into()
    }
}

/// A user or a group, by name or by number.
#[derive(Clone)]
pub struct Account(pub Value);

impl FromArg for Account {
    const EXPECTED: &'static str = "a name or a numeric id";

    fn from_arg(value: Value) -> Option<Self> {
        matches!(value, Value::Str(_) | Value::Int(_)).then_some(Self(value))
    }
}

/// No file has this owner.
const NOBODY_YET: u32 = u32::MAX;

impl Account {
    pub fn uid(&self) -> Result<Option<u32>> {
        self.id(&|name| Ok(accounts::user_by_name(name)?.map(|user| user.uid)))
    }

    pub fn gid(&self) -> Result<Option<u32>> {
        self.id(&|name| Ok(accounts::group_by_name(name)?.map(|group| group.gid)))
    }

    fn id(&self, look_up: &dyn Fn(&str) -> io::Result<Option<u32>>) -> Result<Option<u32>> {
        let id = match self.0.as_str() {
            // Most states name root, and a look-up costs more than the rest of such a state.
            Some("root") => Some(0),
            Some(name) => look_up(name).doing("look up", name)?.or_else(|| name.parse().ok()),
            None => u32::from_arg(self.0.clone()),
        };
        Ok(id.filter(|id| *id != NOBODY_YET))
    }
}

/// The user's name, or the number if it has none.
pub fn user_name(uid: u32) -> Value {
    accounts::user_by_id(uid).ok().flatten().map_or(uid.into(), |user| user.name.into())
}

pub fn group_name(gid: u32) -> Value {
    accounts::group_by_id(gid).ok().flatten().map_or(gid.into(), |group| group.name.into())
}

/// The owner and mode that a path should have.
#[derive(Clone, Default)]
pub struct Perms {
    pub access: Access,
    /// As they were written, for reports.
    pub user: Value,
    pub group: Value,
}

impl Perms {
    /// In a test run an account need not exist, since an earlier state may be about to add it.
    pub fn new(user: Option<Account>, group: Option<Account>, test: bool) -> Result<Self> {
        let resolve = |account: Option<Account>, kind, id: fn(&Account) -> Result<Option<u32>>| {
            let Some(account) = account.filter(|it| it.0.as_str() != Some("")) else {
                return Ok((None, Value::Null));
            };
            match id(&account)? {
                None if !test => fail!("{kind} {} is not available", account.0),
                id => Ok((Some(id.unwrap_or(NOBODY_YET)), account.0)),
            }
        };
        let (uid, user) = resolve(user, "User", Account::uid)?;
        let (gid, group) = resolve(group, "Group", Account::gid)?;
        Ok(Self { access: Access { uid, gid, mode: None }, user, group })
    }

    pub fn with_mode(&self, mode: Option<Mode>) -> Self {
        Self { access: Access { mode: mode.map(|mode| mode.0), ..self.access }, ..self.clone() }
    }

    /// Some of these settings, as a state's changes.
    pub fn describe(&self, part: Access) -> Map {
        let mut changes = Map::new();
        changes.extend(part.uid.map(|_| ("user", &self.user)));
        changes.extend(part.gid.map(|_| ("group", &self.group)));
        changes.extend(part.mode.map(|mode| ("mode", Mode(mode))));
        changes
    }

    /// Gives the path, which `metadata` describes, what it lacks, and returns that. A link is not
    /// followed, and has no mode. A file with a new owner is no longer set-user-ID or
    /// set-group-ID, unless the mode asks for that.
    pub fn enforce(&self, path: &Path, metadata: &Metadata, test: bool) -> Result<Map> {
        let mut lacking = self.access.lacking_in(metadata);
        lacking.mode = lacking.mode.filter(|_| !metadata.is_symlink());
        let changes = self.describe(lacking);
        if changes.is_empty() {
            return Ok(changes);
        }
        let place = place(path, Follow::No)?;
        if !test {
            // A change of owner clears the set-id bits, so the mode is set again.
            let mode = self.access.mode.filter(|_| !metadata.is_symlink());
            apply(&place, metadata, Access { mode, ..lacking })
                .doing("change the owner or mode of", path.display())?;
        }
        Ok(changes)
    }
}

fn apply(place: &Place, metadata: &Metadata, access: Access) -> io::Result<()> {
    announce(&place.path, Change::Access)?;
    let (file, is_readable) = open_same(place, metadata)?;
    if access.has_owner() {
        let (uid, gid) = (access.uid.map(Uid::from_raw), access.gid.map(Gid::from_raw));
        chownat(&file, "", uid, gid, AtFlags::EMPTY_PATH)?;
    }
    match access.mode.map(Permissions::from_mode) {
        Some(mode) if is_readable => file.set_permissions(mode),
        Some(mode) => fs::set_permissions(path_to(&file), mode),
        None => Ok(()),
    }
}

/// Opens what was inspected, so that the folder's owner cannot swap it for some other file
/// meanwhile. What cannot be read harmlessly, or by this user, is only pointed at.
pub fn open_same(place: &Place, metadata: &Metadata) -> io::Result<(File, bool)> {
    let is_plain = metadata.is_file() || metadata.is_dir();
    let (file, is_readable) = match is_plain.then(|| place.open(OFlags::RDONLY, 0)) {
        Some(Ok(file)) => (file, true),
        _ => (place.open(OFlags::PATH, 0)?, false),
    };
    let now = file.metadata()?;
    if (now.dev(), now.ino()) != (metadata.dev(), metadata.ino()) {
        return Err(io::Error::other("it was replaced meanwhile"));
    }
    Ok((file, is_readable))
}
