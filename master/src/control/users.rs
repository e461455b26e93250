//! Lets this machine's other users at the socket, while `publisher_acl` names any.

use std::cell::RefCell;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::rc::Rc;

use pinch_config::Config;
use pinch_os::accounts;
use pinch_proto::control::SOCKET_NAME;
use smol::Async;

use super::{LocalUser, Server};
use crate::limits::{COMMANDS_OF_ONE, COMMANDS_OF_OTHERS};
use crate::runtime::Runtime;

/// The uid of each connection that is not the owner's.
#[derive(Default)]
pub(super) struct Connected(RefCell<Vec<u32>>);

/// Blocks, where accounts come from a directory service.
fn look_up(uid: u32) -> io::Result<Option<(String, Vec<String>)>> {
    let Some(user) = accounts::user_by_id(uid)? else { return Ok(None) };
    let groups = user.groups()?.into_iter().filter_map(|gid| accounts::group_by_id(gid).ok()?);
    Ok(Some((user.name.clone(), groups.map(|group| group.name).collect())))
}

pub(super) async fn serve_other(
    runtime: &Runtime,
    server: Rc<impl Server>,
    socket: Async<UnixStream>,
    connected: &Connected,
) {
    let Ok(peer) = rustix::net::sockopt::socket_peercred(socket.get_ref()) else { return };
    let uid = peer.uid.as_raw();
    let (all, own) =
        (connected.0.borrow().len(), connected.0.borrow().iter().filter(|it| **it == uid).count());
    if !server.has_local_users() {
        return log::warn!("refused a command from another user");
    } else if own >= COMMANDS_OF_ONE || all >= COMMANDS_OF_OTHERS {
        return log::warn!("refused a command from uid {uid}: too many are connected");
    }
    connected.0.borrow_mut().push(uid);
    match runtime.unblock(move || look_up(uid)).await {
        Ok(Some((name, groups))) => server.serve(socket, Some(LocalUser { name, groups })).await,
        Ok(None) => log::warn!("refused a command from uid {uid}, which has no name"),
        Err(error) => log::warn!("refused a command from uid {uid}: {error}"),
    }
    let mut connected = connected.0.borrow_mut();
    connected.iter().position(|it| *it == uid).map(|place| connected.swap_remove(place));
}

fn change_mode(path: &Path, change: fn(u32) -> u32) -> io::Result<()> {
    let mode = fs::metadata(path)?.permissions().mode();
    if change(mode) == mode {
        Ok(())
    } else {
        fs::set_permissions(path, Permissions::from_mode(change(mode)))
    }
}

/// Lets others pass through the folders on the way to the socket, and shuts all that is beside the way.
fn open_way(config: &Config) -> io::Result<()> {
    let (state, sockets) = (config.state_dir(), config.sock_dir());
    // A runner's worker would make it with a wider mode.
    pinch_os::durable::private_folder(&config.cachedir())?;
    for folder in sockets.ancestors().filter(|it| *it == sockets || it.starts_with(&state)) {
        for entry in fs::read_dir(folder)?.flatten().filter(|_| folder.starts_with(&state)) {
            if !sockets.starts_with(entry.path()) && !entry.file_type()?.is_symlink() {
                change_mode(&entry.path(), |mode| mode & !0o077)?;
            }
        }
        change_mode(folder, |mode| mode | 0o011)?;
    }
    Ok(())
}

fn set_open(config: &Config, is_open: bool) -> io::Result<()> {
    if is_open {
        open_way(config)?;
    }
    let mode = Permissions::from_mode(if is_open { 0o666 } else { 0o600 });
    fs::set_permissions(config.sock_dir().join(SOCKET_NAME), mode)
}

pub(super) async fn keep_socket_open(server: Rc<impl Server>, config: Config) {
    let mut is_open = false;
    loop {
        let change = server.change_of_rules();
        if is_open != server.has_local_users() {
            is_open = !is_open;
            if let Err(error) = set_open(&config, is_open) {
                log::error!(
                    "publisher_acl: cannot set the mode of {}: {error}",
                    config.sock_dir().display()
                );
            }
        }
        change.await;
    }
}
