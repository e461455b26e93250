//! The master's HTTP server.
