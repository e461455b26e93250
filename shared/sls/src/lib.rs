//! The state compiler and the requisite engine.

pub mod limits;
pub mod pillar;
pub mod render;
pub mod top;
