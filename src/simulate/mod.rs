//! Replays a workload against a virtual cluster.
