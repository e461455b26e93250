//! The pinch master and the operator's commands.
