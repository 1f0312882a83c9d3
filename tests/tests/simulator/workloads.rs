//! The first seeds of what `just sweep` runs.

use std::collections::BTreeSet;

use bareloop_sweep::{Api, WORKLOADS, end_replies, fill_tables};

use super::*;

// Rule: a client that saw a clean end has everything, whatever the faults.
#[test]
fn the_faulty_workloads_lose_and_leak_nothing() {
    for backend in BACKENDS {
        // These take longer, and have tests of their own.
        for (_, workload) in
            WORKLOADS.iter().filter(|one| !["mixed", "pressure", "links"].contains(&one.0))
        {
            sweep(faulty(backend), 0..300, workload).unwrap();
        }
    }
}

#[test]
fn on_lossy_links_with_outages_and_paused_peers_no_client_pays_for_another() {
    for (backend, seeds) in BACKENDS.into_iter().zip([0..15, 15..30, 30..45]) {
        sweep(faulty(backend), seeds, bareloop_sweep::links_workload).unwrap();
    }
}

#[test]
fn the_mixed_workload_fills_every_table_and_loses_nothing() {
    let mut filled = BTreeSet::new();
    for (backend, seeds) in
        BACKENDS.into_iter().zip([0..40, 120..160, 200..240]).chain([(BACKENDS[1], 320..380)])
    {
        let workload = |sim: &mut _| fill_tables(sim).map(|tables| filled.extend(tables));
        sweep(faulty(backend), seeds, workload).unwrap();
    }
    let tables = [
        "the connection table is full: max_connections + spare_channels",
        "the output pool is used up: shared_chunks",
        "the pool is full: max_jobs",
        "the pool's file table is full: max_files",
        "the port's socket table is full: max_sockets",
        "the runtime's socket table is full: max_sockets",
        "the table of futures is full: max_spawned",
        "the task queue is full: max_tasks",
        "the timer table is full: max_timers",
        "too many completions and buffers wait: max_marks",
        "too many futures are held: max_futures",
        "too many futures are held: max_jobs",
        "too many sleeps are waiting: max_sleeps",
        "too many timer changes await the loop: max_timers",
    ];
    assert_eq!(Vec::from_iter(filled), tables);
}

/// Sweeps the endings of one API, and checks that the invariant was put to the test both ways.
fn assert_ends_both_ways(api: Api) {
    for backend in BACKENDS {
        let (mut clean, mut cut) = (0, 0);
        let workload = |sim: &mut _| {
            let endings = end_replies(sim, api)?;
            (clean, cut) = (clean + endings.clean, cut + endings.cut);
            Ok(())
        };
        sweep(faulty(backend), 0..50, workload).unwrap();
        assert!(clean >= 10 && cut >= 10, "{clean} replies ended cleanly, and {cut} were cut");
    }
}

#[test]
fn the_replies_of_channels_end_both_cleanly_and_cut_and_no_cut_one_looks_whole() {
    assert_ends_both_ways(Api::Channel);
}

#[test]
fn the_replies_of_tasks_end_both_cleanly_and_cut_and_no_cut_one_looks_whole() {
    assert_ends_both_ways(Api::Task);
}

#[test]
fn the_replies_of_a_port_end_both_cleanly_and_cut_and_no_cut_one_looks_whole() {
    assert_ends_both_ways(Api::Port);
}
