//! End-to-end tests, the simulator, the swarm and the benchmark.
