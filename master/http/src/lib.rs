//! HTTP for the master, with no knowledge of fleets or jobs. The routes are in `master/src/api`.
//!
//! The server runs on the caller's executor, so a [`Handler`] need not be `Send`. Nothing in it
//! waits for a client while it holds more than a fixed buffer.

mod arrival;
mod body;
mod document;
pub mod files;
pub mod formats;
pub mod limits;
pub mod oidc;
mod origin;
mod places;
pub mod remote;
mod request;
mod response;
pub mod schema;
mod server;
pub mod socket;
mod tls;

pub use arrival::Arrival;
pub use body::{Body, Outlet};
pub use bytes::Bytes;
pub use document::{Document, Format};
pub use http::{Method, StatusCode, header};
pub use request::{Request, Upgraded};
pub use response::{Problem, Response, Result};
pub use server::{Handler, Io, Server, Task};
pub use tls::Certificates;
