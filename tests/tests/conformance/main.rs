//! Holds the simulated kernel to the real one. Each case is written once and runs on the host, on
//! simulated epoll and on simulated kqueue. Where the two pollers differ, the case says so.
//!
//! The cases for signals and children are in `daemon/cases/processes.rs`. Starting a child holds
//! every descriptor of its parent open for a moment, which the cases here could not bear.
#![allow(clippy::duplicate_mod, reason = "one suite, compiled for each platform")]

#[cfg(target_os = "linux")]
mod differential;

#[path = "."]
mod host {
    use bareloop_tests::platform::host as kernel;
    mod cases;
}

#[cfg(feature = "simulated")]
#[path = "."]
mod simulated_epoll {
    use bareloop_tests::platform::simulated_epoll as kernel;
    mod cases;
}

#[cfg(feature = "simulated")]
#[path = "."]
mod simulated_kqueue {
    use bareloop_tests::platform::simulated_kqueue as kernel;
    mod cases;
}
