//! The changes to given paths.
