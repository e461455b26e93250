//! Outputters that print a return as it streams in.
