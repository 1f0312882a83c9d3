use super::*;

impl Rig {
    /// Sends without reading, until nothing more is taken.
    pub(super) fn stall(&mut self, peers: &mut [Peer]) {
        let mut last = None;
        while last != Some(peers.iter().map(|peer| peer.sent).sum::<usize>()) {
            last = Some(peers.iter().map(|peer| peer.sent).sum());
            peers.iter_mut().for_each(|peer| assert!(!peer.push(), "nothing pushed back"));
            self.assert_idle();
        }
    }
}

#[test]
fn a_peer_that_stops_reading_is_pushed_back_on_and_then_gets_every_byte() {
    both(|config| {
        let mut rig = Rig::serving(config, |number, call, channel| {
            assert!(channel.queued() <= 128 * 1024, "the high watermark and one read");
            echo(number, call, channel)
        });
        let mut peer = rig.connect();
        peer.unsent = pattern(1, 3_000_000);
        rig.stall(std::slice::from_mut(&mut peer));
        assert_eq!(rig.calls_of(0).last(), Some(&Call::Writable(false)));
        rig.until(|_| peer.pump() == 3_000_000);
        assert!(peer.received == peer.unsent && rig.errors.len() == 0);
    });
}

#[test]
fn stalled_peers_that_use_up_the_pool_do_not_stop_one_that_keeps_up() {
    both(|config| {
        let mut rig = Rig::serving(config.shared_chunks(8), echo);
        let mut stalled: Vec<_> = (0..12).map(|_| rig.connect()).collect();
        stalled
            .iter_mut()
            .enumerate()
            .for_each(|(seed, peer)| peer.unsent = pattern(seed, 600_000));
        rig.stall(&mut stalled);
        let mut healthy = rig.connect();
        rig.assert_echoes(&mut healthy, 500_000);
        rig.until(|_| stalled.iter_mut().map(Peer::pump).sum::<usize>() == 12 * 600_000);
        assert!(stalled.iter().all(|peer| peer.received == peer.unsent) && rig.errors.len() == 0);
    });
}

#[test]
fn with_no_pool_left_a_reply_larger_than_the_reserve_goes_straight_to_the_kernel() {
    both(|config| {
        let mut rig =
            Rig::serving(config.shared_chunks(0).chunk_size(100), |_, call, channel| match call {
                Call::Read(_) => (0..4).try_for_each(|seed| channel.write(&pattern(seed, 2000))),
                _ => Ok(()),
            });
        let mut peer = rig.connect();
        peer.unsent.push(b'x');
        rig.until(|_| peer.pump() == 8000 || peer.end.is_some());
        assert!(peer.received == Vec::from_iter((0..4).flat_map(|seed| pattern(seed, 2000))));
    });
}

#[test]
fn a_write_past_the_cap_names_it_and_resets_the_peer() {
    for (len, reason) in [
        (10_001, "one write is larger than a channel may queue"),
        (100, "the peer is too far behind"),
    ] {
        both(|config| {
            let (refusals, config) = (Log::new(), config.watermarks(1000, 2000).max_output(10_000));
            let log = refusals.share();
            let mut rig = Rig::serving(config, move |_, call, channel| {
                if *call == Call::Open {
                    let refusal = std::iter::repeat_with(|| channel.write(&vec![1; len]))
                        .find_map(Result::err);
                    log.push(refusal.unwrap().to_string());
                    channel.close();
                }
                Ok(())
            });
            let mut peer = rig.connect();
            rig.until(|_| peer.has_ended());
            assert_eq!(refusals.get(), [format!("{reason}: max_output is 10000")]);
            assert_eq!(peer.end, Some(Err(ErrorKind::ConnectionReset)));
        });
    }
}

#[test]
fn a_write_that_the_kernel_cuts_and_the_pool_cannot_keep_resets_the_peer() {
    both(|config| {
        let mut rig = Rig::serving(config.shared_chunks(0), |number, call, channel| match call {
            Call::Open => channel.write(&[1; 1_000_000]),
            _ => echo(number, call, channel),
        });
        let mut peer = rig.connect();
        rig.until(|_| peer.has_ended());
        assert_eq!(peer.end, Some(Err(ErrorKind::ConnectionReset)));
        assert_eq!(rig.errors.get(), [(Activity::Error, ErrorKind::Full)]);
    });
}

// Rule: work that used up its budget goes on in the next turn, without a new event.
#[test]
fn a_flush_that_outlasts_its_budget_goes_on_with_no_new_event() {
    both(|config| {
        let mut rig =
            Rig::serving(config.turn_budget(1).chunk_size(8), |_, call, channel| match call {
                Call::Open => pattern(2, 8000).chunks(8).try_for_each(|piece| channel.write(piece)),
                _ => Ok(()),
            });
        let mut peer = rig.connect();
        rig.assert_idle();
        assert_eq!(peer.pump(), 8000);
        assert_eq!(peer.received, pattern(2, 8000));
        assert!(
            rig.event_loop.observer().get().contains(&Observation::BudgetSpent(Budget::Channel))
        );
    });
}

// Rule: a handler that writes only from `writability` finishes, and the stack does not grow.
#[test]
fn writing_only_when_writable_with_tiny_watermarks_finishes_on_a_flat_stack_and_starves_nobody() {
    both(|config| {
        let (depths, mut left) = (Log::new(), 5000);
        let log = depths.share();
        let mut rig = Rig::serving(config.watermarks(1, 2), move |number, call, channel| {
            if number == 0 && left > 0 && matches!(call, Call::Open | Call::Writable(true)) {
                let marker = 0u8;
                log.push(std::ptr::from_ref(&marker).addr());
                left -= 1;
                return channel.write(b"four");
            }
            if number == 0 { Ok(()) } else { echo(number, call, channel) }
        });
        let (mut sink, mut other) = (rig.connect(), rig.connect());
        sink.stream.write(b"heard").unwrap();
        rig.assert_echoes(&mut other, 1);
        assert!(depths.len() < 5000 && rig.bytes_read(0) == b"heard");
        rig.until(|_| sink.pump() == 20_000);
        let depths = depths.get();
        assert!(depths.iter().max().unwrap() - depths.iter().min().unwrap() < 4096);
    });
}

#[test]
fn a_loop_on_is_writable_ends_and_is_called_again() {
    for (piece, shared) in [(100, 1024), (20_000, 1024), (4096, 0)] {
        both(|config| {
            let (all, mut sent) = (pattern(3, 1_000_000), 0);
            let mut rig = Rig::serving(config.shared_chunks(shared), move |_, _, channel| {
                while sent < all.len() && channel.is_writable() {
                    let end = all.len().min(sent + piece);
                    channel.write(&all[std::mem::replace(&mut sent, end)..end])?;
                }
                Ok(())
            });
            let mut peer = rig.connect();
            rig.assert_idle();
            rig.until(|_| peer.pump() == 1_000_000 || peer.end.is_some());
            assert!(peer.received == pattern(3, 1_000_000));
        });
    }
}

#[test]
fn a_paused_channel_is_idle_even_with_input_and_its_end_waiting() {
    both(|config| {
        let mut rig = Rig::serving(config, |_, call, channel| {
            if *call == Call::Open {
                channel.pause_reading();
            }
            Ok(())
        });
        let peer = rig.connect();
        peer.stream.write(b"kept").unwrap();
        rig.assert_idle();
        peer.stream.shutdown_output().unwrap();
        rig.assert_idle();
        assert_eq!(rig.calls_of(0), [Call::Open]);
        rig.event_loop.context().for_each_channel(|channel| channel.resume_reading());
        rig.assert_idle();
        assert_eq!(rig.calls_of(0)[1..3], [read("kept"), Call::End]);
    });
}

// Rule: a relay to a stalled receiver is idle, and its memory stays bounded.
#[test]
fn a_fast_sender_relayed_to_a_stalled_receiver_is_idle_and_loses_nothing() {
    both(|config| {
        let ids = Log::new();
        let mut rig = Rig::serving(config, move |number, call, channel| {
            match call {
                Call::Open => ids.push(channel.id()),
                Call::Read(bytes) => {
                    let mut context = channel.context();
                    let mut receiver = context.channel(ids.get()[1 - number]).unwrap();
                    receiver.write(bytes)?;
                    if !receiver.is_writable() {
                        channel.pause_reading();
                    }
                }
                Call::Writable(true) => {
                    channel.context().channel(ids.get()[1 - number]).unwrap().resume_reading()
                }
                _ => {}
            }
            Ok(())
        });
        let (mut sender, mut receiver) = (rig.connect(), rig.connect());
        sender.unsent = pattern(4, 2_000_000);
        rig.stall(std::slice::from_mut(&mut sender));
        rig.until(|_| sender.pump() + receiver.pump() == 2_000_000);
        assert!(receiver.received == sender.unsent);
    });
}

#[test]
fn a_handler_that_paused_for_want_of_room_still_hears_of_a_reset() {
    both(|config| {
        let mut rig = Rig::serving(config, |_, call, channel| {
            match call {
                Call::Open => channel.write(&[0; 900_000])?,
                Call::Writable(false) => channel.pause_reading(),
                Call::Writable(true) => channel.resume_reading(),
                _ => {}
            }
            Ok(())
        });
        let peer = rig.connect();
        rig.assert_idle();
        peer.reset();
        rig.assert_idle();
        assert!(matches!(rig.calls_of(0)[..], [.., Call::Error(_), Call::Closed]));
    });
}

// Rule: an event for output does not erase what was known of input.
#[test]
fn input_that_is_left_over_when_output_becomes_ready_is_still_read() {
    both(|config| {
        let mut rig = Rig::serving(config.read_size(4), |_, call, channel| match call {
            Call::Read(bytes) if bytes == b"left" => channel.write(&pattern(0, 500_000)),
            _ => Ok(()),
        });
        let mut peer = rig.connect();
        peer.stream.write(b"left over").unwrap();
        rig.until(|rig| rig.count(&Call::Writable(false)) > 0);
        rig.assert_idle();
        assert_eq!(rig.bytes_read(0), b"left");
        // From here on, an edge says only that there is room.
        rig.until(|rig| (peer.pump() == 500_000) & (rig.bytes_read(0) == b"left over"));
        assert!(peer.received == pattern(0, 500_000));
    });
}
