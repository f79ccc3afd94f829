//! Lets idle sessions expire, keeps the store small, and forgets on request.
//!
//! An idle session first goes to the trash. It is deleted a grace period after the user was told
//! so, and never before. While the settings cannot be read, nothing expires.

pub mod check;
pub mod cleanup;
mod commands;
mod compact;
mod error;
pub mod eviction;
mod expiry;
pub mod forget;
#[cfg(test)]
mod fuzz;
pub mod glob;
mod pacer;
mod pattern;
mod remnants;
mod room;
mod secret;
pub mod sweep;
mod trim;

pub use expiry::Expiry;
