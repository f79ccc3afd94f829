//! The user's own SQL.
