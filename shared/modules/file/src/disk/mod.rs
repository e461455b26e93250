//! Paths, permissions, trees and atomic replacement: what the functions and states are made of.

pub mod path;
pub mod perms;
pub mod replace;
pub mod time;
pub mod tree;
