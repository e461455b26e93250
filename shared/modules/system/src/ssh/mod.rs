//! OpenSSH's authorized keys and known hosts.

pub mod authorized;
mod key;
pub mod known_hosts;
mod user_file;
