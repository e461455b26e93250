//! When scheduled jobs fall due.
