//! Drives the protocol over sockets.
