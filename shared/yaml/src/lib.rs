//! Salt's YAML dialect.
