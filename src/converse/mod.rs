//! Handing a conversation to its agent: to go on with it, or to shorten it.

pub mod resume;
pub mod summarize;
