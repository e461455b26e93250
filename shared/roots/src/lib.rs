//! File roots: environments, manifests and hashes.
