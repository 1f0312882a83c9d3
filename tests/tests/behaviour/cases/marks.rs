//! Listeners, futures and lent buffers, as places in a channel's output.

use super::*;

/// Runs `action` on the rig's one channel.
fn on_channel(rig: &mut Rig, mut action: impl FnMut(&mut Channel<'_>)) {
    rig.event_loop.context().for_each_channel(|channel| action(channel));
}

#[test]
fn marks_that_come_and_go_amid_partial_sends_keep_their_places() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut rig = Rig::serving(ChannelConfig::new(), echo);
    let (mut peer, mut expected, mut futures) = (rig.connect(), Vec::<u8>::new(), Vec::new());
    let (written, heard, mut places) = (Rc::new(Cell::new(0)), Log::new(), Vec::new());
    for step in 0..600 {
        on_channel(&mut rig, |channel| match random.u8(0..6) {
            kind @ 0..3 => {
                let bytes = pattern(step, random.usize(0..30_000).min(channel.room()));
                expected.extend(&bytes);
                written.set(expected.len());
                match kind {
                    0 => channel.write_buffer(bytes).unwrap(),
                    _ => channel.write(&bytes).unwrap(),
                }
            }
            3 => {
                let (place, written, heard) = (expected.len(), written.clone(), heard.share());
                places.push((place, true));
                let listener = move |channel: &mut Channel<'_>, outcome: Result<()>| {
                    heard
                        .push((place, outcome.is_ok() && written.get() - channel.queued() >= place))
                };
                channel.when(Milestone::Written, listener).unwrap();
            }
            _ => futures.push(channel.future(Milestone::Written).unwrap()),
        });
        if !futures.is_empty() && random.u8(0..5) == 0 {
            _ = futures.swap_remove(random.usize(futures.len().saturating_sub(3)..futures.len()));
        }
        if random.u8(0..8) == 0 {
            let goal = expected.len().min(peer.received.len() + 1);
            rig.until(|_| peer.pump() >= goal);
        }
        _ = rig.event_loop.drive().unwrap();
    }
    rig.until(|_| peer.pump() >= expected.len());
    rig.assert_idle_after_a_burst();
    assert!(peer.received == expected);
    assert_eq!((heard.get(), rig.errors.len()), (places, 0));
    assert!(futures.iter().all(|future| future.outcome() == Some(Ok(()))));
}

#[test]
fn a_dropped_future_frees_its_mark_and_no_other() {
    let mut rig = Rig::serving(ChannelConfig::new().max_marks(5), echo);
    let (mut peer, mut futures, heard) = (rig.connect(), Vec::new(), Log::new());
    on_channel(&mut rig, |channel| {
        channel.write_buffer(pattern(1, 900_000)).unwrap();
        let heard = heard.share();
        channel.when(Milestone::Written, move |_, outcome| heard.push(outcome)).unwrap();
        let milestones = [Milestone::Written, Milestone::Written, Milestone::Closed];
        futures.extend(milestones.map(|milestone| channel.future(milestone).unwrap()));
    });
    futures.truncate(1);
    rig.assert_idle();
    on_channel(&mut rig, |channel| {
        let fits = [(); 3].map(|()| channel.when(Milestone::Closed, listeners::close).is_ok());
        assert_eq!(fits, [true, true, false]);
    });
    rig.until(|_| peer.pump() == 900_000 && heard.len() == 1);
    rig.assert_idle();
    assert_eq!((heard.get(), futures[0].outcome()), (vec![Ok(())], Some(Ok(()))));
}

#[test]
fn connected_does_not_wait_for_output_and_nothing_succeeds_after_an_abort() {
    let mut rig = Rig::serving(ChannelConfig::new(), echo);
    let (_peer, mut futures) = (rig.connect(), Vec::new());
    on_channel(&mut rig, |channel| {
        channel.write_buffer(vec![0; 900_000]).unwrap();
        futures.push(channel.future(Milestone::Connected).unwrap());
    });
    rig.assert_idle();
    assert_eq!(futures.pop().unwrap().outcome(), Some(Ok(())));
    on_channel(&mut rig, |channel| {
        channel.abort();
        let milestones = [Milestone::Connected, Milestone::Written, Milestone::Closed];
        futures.extend(milestones.map(|milestone| channel.future(milestone).unwrap()));
    });
    rig.assert_idle();
    assert!(futures.iter().all(|future| matches!(future.outcome(), Some(Err(_)))));
}
