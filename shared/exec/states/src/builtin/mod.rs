//! The states that need nothing but execution functions.

pub mod cmd;
pub mod environ;
pub mod event;
pub mod grains;
pub mod module;
pub mod saltutil;
pub mod test;
