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

use super::{Control, serve_as};
use crate::limits::{COMMANDS_OF_ONE, COMMANDS_OF_OTHERS};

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
    control: Rc<Control>,
    socket: Async<UnixStream>,
    connected: &Connected,
) {
    let Ok(peer) = rustix::net::sockopt::socket_peercred(socket.get_ref()) else { return };
    let uid = peer.uid.as_raw();
    let (all, own) =
        (connected.0.borrow().len(), connected.0.borrow().iter().filter(|it| **it == uid).count());
    if !control.operations.access().rules().has_local_users() {
        return log::warn!("refused a command from another user");
    } else if own >= COMMANDS_OF_ONE || all >= COMMANDS_OF_OTHERS {
        return log::warn!("refused a command from uid {uid}: too many are connected");
    }
    connected.0.borrow_mut().push(uid);
    match control.runtime.unblock(move || look_up(uid)).await {
        Ok(Some((name, groups))) => {
            let principal = control.operations.local_user(&name, groups);
            serve_as(control, socket, principal).await;
        }
        Ok(None) => log::warn!("refused a command from uid {uid}, which has no name"),
        Err(error) => log::warn!("refused a command from uid {uid}: {error}"),
    }
    let mut connected = connected.0.borrow_mut();
    connected.iter().position(|it| *it == uid).map(|place| connected.swap_remove(place));
}

fn add_to_mode(path: &Path, bits: u32) -> io::Result<()> {
    let mode = fs::metadata(path)?.permissions().mode();
    if mode & bits == bits {
        Ok(())
    } else {
        fs::set_permissions(path, Permissions::from_mode(mode | bits))
    }
}

/// Others may then pass through the folders on the way, but not list them. All else in those is the
/// owner's alone, by the master's umask.
fn set_open(config: &Config, is_open: bool) -> io::Result<()> {
    let (state, folder) = (config.state_dir(), config.sock_dir());
    for folder in
        folder.ancestors().filter(|it| is_open && (*it == folder || it.starts_with(&state)))
    {
        add_to_mode(folder, 0o011)?;
    }
    fs::set_permissions(
        folder.join(SOCKET_NAME),
        Permissions::from_mode(if is_open { 0o666 } else { 0o600 }),
    )
}

pub(super) async fn keep_socket_open(control: Rc<Control>, config: Config) {
    let (access, mut is_open) = (control.operations.access(), false);
    loop {
        let change = access.change();
        if is_open != access.rules().has_local_users() {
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
