//! The built-in runners that may block. Each is a declaration in `functions!`; its class means
//! nothing here.

pub(crate) mod fileserver;
pub(crate) mod http;
pub(crate) mod salt;
pub(crate) mod sdb;
pub(crate) mod state;
pub(crate) mod sync;
pub(crate) mod test;
