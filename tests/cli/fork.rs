//! Tests of fork.
