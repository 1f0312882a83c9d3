//! Real links, each held against its twin.

use std::thread;
use std::time::Duration;

use bareloop::Address;
use bareloop::sim::Congestion;
use bareloop::task::block_on;
use bareloop_tests::server::example;

use crate::loads::{FLAKY, LOSSY, Load, MOBILE, Path, Shared, Tally, far, near};
use crate::namespaces::{ADDRESSES, Network};
use crate::simulated;

fn run(path: Path, load: Load) -> Tally {
    let (network, tally, listen) =
        (Network::new(path), Shared::default(), format!("{}:6379", ADDRESSES[0]));
    let ([server, clients], address) = (&network.ends, listen.parse::<Address>().unwrap());
    let _cache =
        server.start(&format!("'{}' --listen {listen} 2>/dev/null &", example("cache").display()));
    thread::scope(|scope| {
        scope.spawn(|| {
            server.enter();
            block_on(async |runtime| near(runtime, address, load, tally.clone()).await).unwrap();
        });
        scope.spawn(|| {
            clients.enter();
            block_on(async |runtime| far(runtime, address, load, tally.clone()).await).unwrap();
        });
        if let Some((start, length)) = path.outage {
            thread::sleep(start);
            network.set_loss(100);
            thread::sleep(length);
            network.set_loss(path.loss_percent);
        }
    });
    let mut tally = std::mem::take(&mut *tally.lock().unwrap());
    println!("real:      {}", tally.summary());
    tally
}

/// The real link first.
fn both(path: Path, load: Load) -> [Tally; 2] {
    println!("\n{load:?} on {path:?}");
    [run(path, load), simulated::run(path, load)]
}

#[test]
#[ignore = "needs root; `just links` runs it"]
fn a_ping_waits_for_seconds_beside_100_clients_on_a_lossy_link() {
    assert!(both(LOSSY, Load::Crowd(100)).iter().all(|it| it.worst_ping > Duration::from_secs(2)));
}

#[test]
#[ignore = "needs root; `just links` runs it"]
fn some_of_60_clients_on_a_mobile_link_are_reset() {
    assert!(both(MOBILE, Load::Crowd(60)).iter().all(|it| it.cut > 0));
}

#[test]
#[ignore = "needs root; `just links` runs it"]
fn a_subscriber_is_cut_by_a_short_outage_during_a_burst() {
    assert!(both(FLAKY, Load::Burst).iter().all(|it| it.cut == 1));
}

#[test]
#[ignore = "needs root; `just links` runs it"]
fn a_simulated_transfer_takes_between_half_and_twice_the_real_time() {
    let paths = [LOSSY, MOBILE, Path { loss_percent: 0, ..MOBILE }];
    let mut ratios = Vec::new();
    for congestion in [Congestion::Bbr, Congestion::Reno] {
        for path in paths {
            let [real, twin] = both(Path { congestion, ..path }, Load::Transfers(7))
                .map(|mut it| it.median_transfer());
            ratios.push(twin.div_duration_f64(real));
        }
    }
    assert!(ratios.iter().all(|ratio| (0.5..=2.0).contains(ratio)), "{ratios:.2?}");
}
