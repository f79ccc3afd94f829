//! Tests of forget.
