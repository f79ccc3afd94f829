//! Reading the history, and moving it between stores.

pub mod blame;
pub mod bundle;
pub mod diff;
pub mod export;
pub mod import;
pub mod log;
pub mod output;
pub mod privacy;
pub mod query;
pub mod search;
