//! The state compiler and the requisite engine.

pub mod render;
