//! Holds the simulated kernel's signals and children to the real one's.

use super::*;

/// How many events each of two polls gives for `source`, as a level.
fn two_polls(platform: &P, source: &impl Source<P>) -> [usize; 2] {
    [(); 2].map(|()| events_within(platform, source, Duration::ZERO))
}

fn events_within(platform: &P, source: &impl Source<P>, time: Duration) -> usize {
    let mut selector = watcher(platform, source, Interest::READ, Trigger::Level);
    selector.wait(&mut [Event::default(); 2], Some(time)).unwrap().len()
}

#[test]
fn every_listener_gets_its_own_signals_in_order_and_is_readable_until_they_are_taken() {
    use Signal::*;

    let (platform, _turn) = (platform(), signal_turn());
    let all = [HangUp, Interrupt, Quit, Terminate, User1, User2, WindowChange, HangUp];
    let [wide, narrow] = [&all[..], &[User1]].map(|set| Signals::new_with(&platform, set).unwrap());
    assert_eq!(two_polls(&platform, &narrow), [0, 0]);
    all.into_iter().for_each(|signal| raise(&platform, signal));
    assert_eq!(two_polls(&platform, &narrow), [1, 1]);
    assert_eq!(Vec::from_iter(std::iter::from_fn(|| wide.take())), all);
    assert_eq!([narrow.take(), narrow.take()], [Some(User1), None]);
    assert_eq!(two_polls(&platform, &narrow), [0, 0]);

    drop(wide);
    raise(&platform, User1);
    assert_eq!(narrow.take(), Some(User1));
    for refused in [&[][..], &[User1, Kill]] {
        assert_eq!(kind(Signals::new_with(&platform, refused)), Some(ErrorKind::InvalidInput));
    }
}

#[test]
fn a_child_is_readable_from_its_exit_on_and_keeps_its_status() {
    let platform = platform();
    let (child, leash) = start_child(&platform);
    assert_eq!((two_polls(&platform, &child), child.try_wait()), ([0, 0], Ok(None)));
    leash.exit_with(7);
    while child.try_wait() == Ok(None) {
        assert_eq!(events_within(&platform, &child, PATIENCE), 1);
    }
    assert_eq!(two_polls(&platform, &child), [1, 1]);
    assert_eq!((child.signal(Signal::Kill), child.try_wait()), (Ok(()), Ok(Some(Exit::Code(7)))));
}

// Rule: an early exit is not missed, and no zombie is left.
#[test]
fn a_signal_ends_a_child_and_a_dropped_one_is_reaped() {
    let platform = platform();
    let [(ended, _first), (dropped, _second)] = [(); 2].map(|()| start_child(&platform));
    ended.signal(Signal::Terminate).unwrap();
    while ended.try_wait() == Ok(None) {
        assert_eq!(events_within(&platform, &ended, PATIENCE), 1);
    }
    assert_eq!(ended.try_wait(), Ok(Some(Exit::Signal(15))));
    for id in [ended, dropped].map(|child| child.id()) {
        assert_eq!(kind(Child::with_id(&platform, id)), Some(ErrorKind::NotFound));
    }
}
