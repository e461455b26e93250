//! Jinja as Salt has it.
