//! Real links, each held against its twin.

use std::thread;

use bareloop::Address;
use bareloop::sim::Congestion;
use bareloop::task::block_on;
use bareloop_tests::server::example;

use crate::loads::{BUDGETS, FLAKY, LOSSY, Load, MOBILE, Path, Shared, Tally, far, near};
use crate::namespaces::{ADDRESSES, Network};
use crate::simulated;

fn run(path: Path, load: Load, budget: Option<usize>) -> Tally {
    let (network, tally, listen) =
        (Network::new(path), Shared::default(), format!("{}:6379", ADDRESSES[0]));
    let ([server, clients], address) = (&network.ends, listen.parse::<Address>().unwrap());
    let memory = budget.map(|bytes| format!("--memory {bytes}")).unwrap_or_default();
    let _cache = server.start(&format!(
        "'{}' --listen {listen} {memory} 2>/dev/null &",
        example("cache").display()
    ));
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
fn both(path: Path, load: Load, budget: Option<usize>) -> [Tally; 2] {
    println!("\n{load:?} on {path:?}, with a budget of {budget:?}");
    [run(path, load, budget), simulated::run(path, load, budget)]
}

fn all(path: Path, load: Load) -> impl Iterator<Item = Tally> {
    BUDGETS.into_iter().flat_map(move |budget| both(path, load, budget))
}

#[test]
#[ignore = "needs root; `just links` runs it"]
fn a_ping_is_prompt_beside_100_clients_on_a_lossy_link() {
    all(LOSSY, Load::Crowd(100)).for_each(|tally| tally.assert_nobody_paid());
}

#[test]
#[ignore = "needs root; `just links` runs it"]
fn none_of_60_clients_on_a_mobile_link_is_reset() {
    all(MOBILE, Load::Crowd(60)).for_each(|tally| tally.assert_nobody_paid());
}

#[test]
#[ignore = "needs root; `just links` runs it"]
fn a_subscriber_gets_all_of_a_burst_across_a_short_outage() {
    all(FLAKY, Load::Burst).for_each(|tally| assert_eq!(tally.transfers.len(), 1));
}

#[test]
#[ignore = "needs root; `just links` runs it"]
fn a_simulated_transfer_takes_between_half_and_twice_the_real_time() {
    let paths = [LOSSY, MOBILE, Path { loss_percent: 0, ..MOBILE }];
    let mut ratios = Vec::new();
    for congestion in [Congestion::Bbr, Congestion::Reno] {
        for path in paths {
            let [real, twin] = both(Path { congestion, ..path }, Load::Transfers(7), None)
                .map(|mut it| it.median_transfer());
            ratios.push(twin.div_duration_f64(real));
        }
    }
    assert!(ratios.iter().all(|ratio| (0.5..=2.0).contains(ratio)), "{ratios:.2?}");
}
