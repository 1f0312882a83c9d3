//! The `cache` example over slow and lossy links: real ones between network namespaces, and their twins
//! in the simulator. Both get the same clients. `just links` runs the real ones.

#[cfg(target_os = "linux")]
mod datagrams;
mod loads;
#[cfg(target_os = "linux")]
mod namespaces;
#[cfg(target_os = "linux")]
mod real;
mod simulated;
