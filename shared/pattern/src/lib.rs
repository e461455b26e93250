//! Globs and regular expressions with Python's meaning.
