//! Starts real hubs and servers for tests and benchmarks.
