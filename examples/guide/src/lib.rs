//! The service that the guide builds, as it stands from step 4 on.

mod counts;
mod session;

pub use counts::Counts;
pub use session::handler;

/// Where to listen: `ADDRESS` from the environment, or a port on loopback.
pub fn address() -> String {
    std::env::var("ADDRESS").unwrap_or("127.0.0.1:7878".into())
}
