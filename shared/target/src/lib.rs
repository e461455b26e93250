//! Target expressions.
