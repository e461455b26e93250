//! Paths, permissions, trees and atomic replacement: what the functions and states are made of.

#[cfg(feature = "states")]
pub mod attributes;
pub mod path;
pub mod perms;
pub mod replace;
pub mod tree;
