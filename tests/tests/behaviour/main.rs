//! The loop and its channels, on the host, on simulated epoll and on simulated kqueue.
#![allow(clippy::duplicate_mod, reason = "one suite, compiled for each platform")]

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
