//! Runs the manual's Rust code as documentation tests.

#[cfg(doctest)]
#[doc = include_str!("../docs/patch.md")]
struct Patching;
