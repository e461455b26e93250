//! The first administrator of the console, made with no change to the config.

use std::cell::OnceCell;

use pinch_roots::Digest;
use pinch_value::{Map, Value, map};
use smol::lock::Mutex;

use super::auth::{check_name, revoke};
use super::{Context, runners};
use crate::access::{ADMINISTRATOR, Administrators};
use crate::limits::ADMINISTRATORS;
use crate::operations::{Answer, Operations};

/// Where a browser finds the console.
pub struct ConsoleAddress {
    pub url: String,
    /// Set if that is a port on loopback which the console has to itself.
    pub own_port: Option<u16>,
}

/// The part of the master that listens for HTTP.
pub trait ConsoleHost {
    /// Listens on `port` of loopback, or on one of its own choice, unless the config has the API on.
    fn open(&self, port: Option<u16>) -> Result<ConsoleAddress, String>;

    /// Closes a port that `open` has opened.
    fn close(&self);
}

#[derive(Default)]
pub(in crate::operations) struct Setup {
    host: OnceCell<Box<dyn ConsoleHost>>,
    /// Each change is made from what the last has stored.
    turn: Mutex<()>,
}

impl Operations {
    pub fn host_console(&self, host: Box<dyn ConsoleHost>) {
        let _ = self.console.host.set(host);
    }
}

/// Stores a change to one administrator, and ends all that their old password has opened.
async fn change(cx: &Context, name: &str, changed: Administrators) -> Result<(), String> {
    let theirs = || cx.access.sessions_where(|it| it.owner() == (ADMINISTRATOR, name));
    revoke(cx, theirs()).await?;
    cx.store.try_write([changed.stored()]).await?;
    cx.access.administrators.replace(changed);
    // The old password worked until now.
    revoke(cx, theirs()).await.map(drop)
}

runners! {
    on Operations;

    /// Makes an administrator, who may do anything, and gives the console's address and a password.
    /// The password is given this once; to get a new one, run this again. A master that has no
    /// `rest_cherrypy` serves the console on a `port` of loopback from now on: 8000 if that is free.
    "console.setup" fn setup(cx, name: String = "admin".into(), port: Option<u32> = None) -> Answer {
        check_name("an administrator's", &name)?;
        let port = port.map(u16::try_from).transpose().map_err(|_| "port must be 0 to 65535")?;
        let host = cx.console.host.get().ok_or("this master was built without the `http` feature")?;
        let _turn = cx.console.turn.lock().await;
        let mut all = cx.access.administrators.borrow().clone();
        let password = format!("{:.32}", Digest(pinch_link::random()).to_string());
        all.passwords.insert(name.clone(), Digest::of(password.as_bytes()));
        if all.passwords.len() > ADMINISTRATORS {
            return Err(format!("there are {ADMINISTRATORS} administrators; see console.remove_admin"));
        }
        cx.store.check()?;
        let ConsoleAddress { url, own_port } = host.open(port.or(all.port))?;
        if port.is_some() && own_port.is_none() {
            return Err(format!("the console is at {url}, since rest_cherrypy is set; leave port out"));
        }
        all.port = own_port.or(all.port);
        change(cx, &name, all).await?;
        let notice = own_port.map(|port| {
            let master = pinch_config::Machine::current().host_name;
            format!(
                "Only this machine can open that address. From another, first run\n    ssh -N -L \
                 {port}:127.0.0.1:{port} {master}\nTo open the console to your network, give the API \
                 a certificate under rest_cherrypy."
            )
        });
        Ok(Answer { notice, ..map! { "address" => url, "name" => name, "password" => password }.into() })
    }

    /// Lists the administrators that `console.setup` has made.
    "console.list_admins" fn list_admins(cx) -> Value {
        Ok(cx.access.administrators.borrow().passwords.keys().collect())
    }

    /// Removes an administrator, with their sessions and tokens. With the last one goes the
    /// console's port on loopback.
    "console.remove_admin" fn remove_admin(cx, name: String) -> Map {
        let _turn = cx.console.turn.lock().await;
        let mut all = cx.access.administrators.borrow().clone();
        all.passwords.remove(&name).ok_or("there is no such administrator; see console.list_admins")?;
        let was_last = all.passwords.is_empty();
        all.port.take_if(|_| was_last);
        change(cx, &name, all).await?;
        if let Some(host) = cx.console.host.get().filter(|_| was_last) {
            host.close();
        }
        Ok(map! { "removed" => name })
    }
}
