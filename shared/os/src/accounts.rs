//! Users and groups, as the C library sees them. A static build reads `/etc/passwd` and
//! `/etc/group`, and asks `nscd` for the rest if it runs.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::limits::{ACCOUNT_BYTES, GROUPS};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub gecos: String,
    pub home: PathBuf,
    pub shell: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub name: String,
    pub gid: u32,
    pub members: Vec<String>,
}

pub fn user_by_name(name: &str) -> io::Result<Option<User>> {
    let Ok(name) = CString::new(name) else { return Ok(None) };
    // SAFETY: `name` is a C string, and `look_up` passes valid pointers and the buffer's length.
    look_up(read_user, &|entry, buffer, length, found| unsafe {
        libc::getpwnam_r(name.as_ptr(), entry, buffer, length, found)
    })
}

pub fn user_by_id(uid: u32) -> io::Result<Option<User>> {
    // SAFETY: `look_up` passes valid pointers and the buffer's length.
    look_up(read_user, &|entry, buffer, length, found| unsafe {
        libc::getpwuid_r(uid, entry, buffer, length, found)
    })
}

pub fn group_by_name(name: &str) -> io::Result<Option<Group>> {
    let Ok(name) = CString::new(name) else { return Ok(None) };
    // SAFETY: `name` is a C string, and `look_up` passes valid pointers and the buffer's length.
    look_up(read_group, &|entry, buffer, length, found| unsafe {
        libc::getgrnam_r(name.as_ptr(), entry, buffer, length, found)
    })
}

pub fn group_by_id(gid: u32) -> io::Result<Option<Group>> {
    // SAFETY: `look_up` passes valid pointers and the buffer's length.
    look_up(read_group, &|entry, buffer, length, found| unsafe {
        libc::getgrgid_r(gid, entry, buffer, length, found)
    })
}

/// The user this process acts as. A container may run under an id that has no entry.
pub fn current_user() -> io::Result<Option<User>> {
    user_by_id(rustix::process::geteuid().as_raw())
}

impl User {
    /// The ids of the user's groups, the primary one among them.
    pub fn groups(&self) -> io::Result<Vec<u32>> {
        let name = CString::new(self.name.as_str())?;
        let mut groups = vec![0; 32];
        while groups.len() <= GROUPS {
            let mut count = groups.len() as c_int;
            // SAFETY: `name` is a C string and `groups` has room for `count` ids.
            let status = unsafe {
                libc::getgrouplist(name.as_ptr(), self.gid, groups.as_mut_ptr(), &mut count)
            };
            if status >= 0 {
                groups.truncate(count as usize);
                return Ok(groups);
            }
            groups.resize(groups.len() * 2, 0);
        }
        Err(io::Error::other(format!("user {} is in more than {GROUPS} groups", self.name)))
    }
}

type Query<'a, Entry> = dyn Fn(*mut Entry, *mut c_char, usize, *mut *mut Entry) -> c_int + 'a;

/// Calls one of the `get*_r` functions with a buffer that grows until the entry fits.
fn look_up<Entry, T>(
    read: unsafe fn(&Entry) -> T,
    query: &Query<'_, Entry>,
) -> io::Result<Option<T>> {
    let mut buffer: Vec<c_char> = vec![0; 1024];
    loop {
        let mut entry = MaybeUninit::uninit();
        let mut found = std::ptr::null_mut();
        match query(entry.as_mut_ptr(), buffer.as_mut_ptr(), buffer.len(), &mut found) {
            // SAFETY: `found` is null or points at `entry`, now filled in with pointers into
            // `buffer`; both are still alive.
            0 => return Ok(unsafe { found.as_ref().map(|entry| read(entry)) }),
            libc::ENOENT | libc::ESRCH => return Ok(None),
            libc::ERANGE if buffer.len() < ACCOUNT_BYTES => buffer.resize(buffer.len() * 4, 0),
            libc::EINTR => {}
            code => return Err(io::Error::from_raw_os_error(code)),
        }
    }
}

/// # Safety
/// `field` is null or a C string that lives for `'a`.
unsafe fn field<'a>(field: *const c_char) -> &'a OsStr {
    // SAFETY: the caller's promise.
    OsStr::from_bytes(if field.is_null() {
        b""
    } else {
        unsafe { CStr::from_ptr(field) }.to_bytes()
    })
}

/// # Safety
/// The C library filled `entry` in, and its buffer is alive.
unsafe fn read_user(entry: &libc::passwd) -> User {
    // SAFETY: the caller's promise.
    let [name, gecos, home, shell] = [entry.pw_name, entry.pw_gecos, entry.pw_dir, entry.pw_shell]
        .map(|pointer| unsafe { field(pointer) });
    let [name, gecos, shell] = [name, gecos, shell].map(|text| text.to_string_lossy().into_owned());
    User { name, uid: entry.pw_uid, gid: entry.pw_gid, gecos, home: home.into(), shell }
}

/// # Safety
/// The C library filled `entry` in, and its buffer is alive.
unsafe fn read_group(entry: &libc::group) -> Group {
    // SAFETY: the caller's promise.
    let text = |pointer: *mut c_char| unsafe { field(pointer) }.to_string_lossy().into_owned();
    let members = (0..)
        .take_while(|_| !entry.gr_mem.is_null())
        // SAFETY: the list of members ends with a null, and nothing past that is read.
        .map(|index| unsafe { entry.gr_mem.add(index).read_unaligned() })
        .take_while(|member| !member.is_null())
        .map(text)
        .collect();
    Group { name: text(entry.gr_name), gid: entry.gr_gid, members }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn root_is_found_by_name_and_by_id() {
        let root = user_by_name("root").unwrap().unwrap();
        assert_eq!(user_by_id(0).unwrap().as_ref(), Some(&root));
        assert!(root.groups().unwrap().contains(&root.gid));
        let group = group_by_id(root.gid).unwrap().unwrap();
        assert_eq!(group_by_name(&group.name).unwrap(), Some(group));
    }

    #[test]
    fn an_unknown_name_is_none() {
        for name in ["no such account", "", "root\0"] {
            assert_eq!(user_by_name(name).unwrap(), None);
            assert_eq!(group_by_name(name).unwrap(), None);
        }
    }
}
