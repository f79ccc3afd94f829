//! Lists the prompts, replies, summaries and commands that a search has to look at.
//!
//! The [`Index`] only narrows them down. Each text is read from the store, so what was deleted is
//! never found, although its pieces stay in the index for a while.

pub mod fold;
mod index;
mod texts;

pub use index::Index;
pub use texts::{Filter, Found, Kind, checkpoint_holding, read_all};
