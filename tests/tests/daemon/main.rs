//! What a daemon needs beside its sockets. `cases` runs on the host, on simulated epoll and on
//! simulated kqueue. The other modules need one kernel in particular.
#![expect(clippy::duplicate_mod, reason = "one suite, compiled for each platform")]

mod addresses;
mod hosts;
mod names;
mod processes;
mod routes;
mod server;
mod signals;
mod sockets;
mod specimens;
mod streams;

#[path = "."]
mod host {
    use bareloop_tests::platform::host as kernel;

    use crate::processes::host as process;
    use crate::specimens::host as specimens;
    mod cases;
}

#[path = "."]
mod simulated_epoll {
    use bareloop_tests::platform::simulated_epoll as kernel;

    use crate::processes::simulated as process;
    use crate::specimens::simulated as specimens;
    mod cases;
}

#[path = "."]
mod simulated_kqueue {
    use bareloop_tests::platform::simulated_kqueue as kernel;

    use crate::processes::simulated as process;
    use crate::specimens::simulated as specimens;
    mod cases;
}

fn kind<T>(result: bareloop::Result<T>) -> Option<bareloop::ErrorKind> {
    result.err().map(|error| error.kind())
}
