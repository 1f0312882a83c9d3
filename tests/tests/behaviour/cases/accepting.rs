use super::*;

#[test]
fn a_full_table_pauses_accepting_until_a_slot_is_free() {
    both(|config| {
        let mut rig = Rig::serving(config.max_connections(2), echo);
        let (first, mut second, mut waiting) = (rig.connect(), rig.connect(), rig.dial());
        rig.assert_idle();
        rig.assert_echoes(&mut second, 10);
        assert_eq!((rig.count(&Call::Open), rig.event_loop.context().channel_count()), (2, 2));
        drop(first);
        rig.assert_echoes(&mut waiting, 10);
        assert_eq!(rig.errors.len(), 0);
    });
}

#[test]
fn a_burst_of_clients_is_accepted_a_budget_at_a_time() {
    both(|config| {
        let mut rig = Rig::serving(config.turn_budget(4), echo);
        let _peers: Vec<_> = (0..10).map(|_| rig.dial()).collect();
        rig.let_arrive();
        for expected in [4, 8, 10] {
            rig.event_loop.turn().unwrap();
            assert_eq!(rig.count(&Call::Open), expected);
        }
    });
}

#[test]
fn more_new_channels_than_one_batch_of_changes_holds_all_work() {
    both(|config| {
        let mut rig = Rig::serving(config.turn_budget(100), echo);
        let mut peers: Vec<_> = (0..80).map(|_| rig.dial()).collect();
        peers.iter_mut().for_each(|peer| rig.assert_echoes(peer, 10));
    });
}

// Rule: a connection made in the same turn as a close works.
#[test]
fn a_close_and_a_connect_in_the_same_turn_work_a_thousand_times() {
    both(|config| {
        let mut rig = Rig::serving(config.max_connections(2), echo);
        let mut peer = rig.connect();
        for round in 1..=1000 {
            std::mem::replace(&mut peer, rig.dial()).reset();
            rig.assert_echoes(&mut peer, round);
            rig.calls.0.borrow_mut().clear();
        }
        drop(peer);
        rig.assert_idle();
        assert_eq!(rig.event_loop.context().channel_count(), 0);
    });
}

#[test]
fn a_client_that_resets_before_it_is_accepted_harms_nobody() {
    both(|config| {
        let mut rig = Rig::serving(config, echo);
        rig.dial().reset();
        let mut peer = rig.dial();
        rig.assert_echoes(&mut peer, 10);
        rig.assert_idle();
        assert_eq!((rig.event_loop.context().channel_count(), rig.errors.len()), (1, 0));
    });
}

#[test]
fn a_client_that_waits_gets_the_slot_of_the_longest_idle_channel_and_input_ends_idleness() {
    both(|config| {
        let mut rig = Rig::serving(config.max_connections(3), echo);
        let ([mut revived, mut oldest, mut newest], ids) =
            ([(); 3].map(|()| rig.connect()), rig.channel_ids());
        ids.into_iter().for_each(|id| rig.event_loop.context().channel(id).unwrap().set_idle());
        rig.assert_echoes(&mut revived, 1);
        rig.assert_idle();
        assert!(!oldest.has_ended(), "nobody waits yet");
        let mut new = rig.dial();
        rig.assert_echoes(&mut new, 1);
        rig.until(|_| oldest.has_ended());
        assert_eq!(oldest.end, Some(Ok(())));
        rig.assert_echoes(&mut revived, 1);
        rig.assert_echoes(&mut newest, 1);
    });
}
