//! The built-in runners that may block. Each is a declaration in `functions!`; its class means
//! nothing here.

pub(crate) mod salt;
