//! An echo server with async/await.

use std::process::ExitCode;

use bareloop::Result;
use bareloop::task::{AsyncStream, RuntimeConfig};
use bareloop_examples::{Options, run, server};

const HELP: &str = "Sends back whatever it receives, with a task for each connection.

Usage: echo-async [FLAGS]";

/// The runtime lends a buffer for each read, so an idle connection holds none.
async fn echo(mut stream: AsyncStream) -> Result<()> {
    while let Some(bytes) = stream.receive().await? {
        stream.write_all(&bytes).await?;
    }
    Ok(())
}

fn main() -> ExitCode {
    run("echo-async", || {
        let options = Options::parse_with_threads(HELP, |flag| Err(flag.unknown()))?;
        Ok(server(&options)?.run_async(RuntimeConfig::new(), |_| echo)?)
    })
}
