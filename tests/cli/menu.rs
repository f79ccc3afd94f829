//! Tests of menu.
