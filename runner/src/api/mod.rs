//! Requests to the API server.
//!
//! Objects are passed as bytes, so fields that no library models are preserved. A step that waits
//! polls the server and never uses a watch, because a poll has no resource version that can expire,
//! and needs no special handling when the server restarts.

mod client;
mod connect;
mod discovery;
mod kube_error;
mod lease;
mod objects;
mod renewal;
mod reply;
mod request;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use client::Api;
pub(crate) use connect::connect;
pub(crate) use discovery::Discovery;
pub(crate) use lease::Lease;
