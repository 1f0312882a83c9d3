//! A metrics gateway: several protocols in one server.

use std::process::ExitCode;

use bareloop::{Datagram, Listener, ToAddress};
use bareloop_examples::gateway::{Gateway, MAX_NAMES};
use bareloop_examples::{Failure, Options, run, server};

const HELP: &str =
    "Takes StatsD counters and gauges over TCP, and over UDP on the same port. It serves their
totals to Prometheus at /metrics, and sends them to Graphite each second.
A name has up to 100 letters, digits, `.`, `_` and `-`. A bad line is counted and left out. So is
a line for `a_b` after one for `a.b`, since Prometheus has one name for both.

Usage: gateway [FLAGS]
  --metrics ADDR        where Prometheus asks (default 127.0.0.1:9102)
  --upstream ADDR       Graphite's plain text port (default 127.0.0.1:2003)
  --admin ADDR          answers `status` (default unix:gateway.sock)
  --max-names N         up to 4000; lines with further names are counted (default 1000)";

fn listen(flag: &str, address: &str) -> Result<Listener, Failure> {
    Ok(Listener::bind(address).map_err(|error| format!("--{flag} {address:?}: {error}"))?)
}

fn main() -> ExitCode {
    run("gateway", || {
        let [mut metrics, mut upstream, mut admin] =
            ["127.0.0.1:9102", "127.0.0.1:2003", "unix:gateway.sock"].map(String::from);
        let mut max_names = 1000;
        let options = Options::parse_with_threads(HELP, |flag| match flag.name {
            "metrics" => flag.value().map(|value| metrics = value),
            "upstream" => flag.value().map(|value| upstream = value),
            "admin" => flag.value().map(|value| admin = value),
            "max-names" => flag.value().map(|value| max_names = value),
            _ => Err(flag.unknown()),
        })?;
        if max_names > MAX_NAMES {
            return Err(format!("--max-names can be {MAX_NAMES} at most").into());
        } else if upstream.host().is_none() {
            upstream.to_address().map_err(|error| format!("--upstream {upstream:?}: {error}"))?;
        }
        let server = server(&options)?;
        let own =
            server.local_address()?.ip().ok_or("--listen needs HOST:PORT, which UDP shares")?;
        let datagrams = Datagram::inherited()?.pop().map_or_else(|| Datagram::bind(own), Ok);
        let datagrams = datagrams.map_err(|error| format!("{own}, for UDP: {error}"))?;
        let (metrics, admin) = (listen("metrics", &metrics)?, listen("admin", &admin)?);
        let address = metrics.local_address()?;
        let server = server.on_start(move |worker, _| {
            if worker == 0 {
                println!("metrics on {address}");
            }
            Ok(())
        });
        Ok(server.run_all(Gateway { datagrams, metrics, admin, upstream, max_names }.services())?)
    })
}
