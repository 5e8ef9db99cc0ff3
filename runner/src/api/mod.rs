//! Requests to the API server.
//!
//! Objects are passed as bytes, so fields that no library models are preserved.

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
