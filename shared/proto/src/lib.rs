//! The wire protocol, with no socket, file, clock or thread in it.
