use super::*;

const KINDS: [WakerKind; 2] = [WakerKind::Native, WakerKind::Pipe];

fn is_woken(selector: &mut Selector<P>) -> bool {
    let mut events = [Event::default(); 4];
    let found = selector.wait(&mut events, Some(Duration::ZERO)).unwrap();
    assert!(found.is_empty());
    found.woken()
}

// Rule: one wake does not keep firing.
#[test]
fn ten_wakes_give_one_event_and_then_none() {
    for kind in KINDS {
        let mut selector = Selector::new_with(platform(), kind).unwrap();
        let waker = selector.waker().unwrap();
        for _ in 0..3 {
            assert!(!is_woken(&mut selector));
            (0..10).for_each(|_| waker.wake().unwrap());
            assert!(is_woken(&mut selector));
        }
    }
}

#[test]
fn more_wakes_than_a_pipe_holds_are_one_event() {
    let mut selector = Selector::new_with(platform(), WakerKind::Pipe).unwrap();
    let waker = selector.waker().unwrap();
    (0..70_000).for_each(|_| waker.wake().unwrap());
    assert_eq!([is_woken(&mut selector), is_woken(&mut selector)], [true, false]);
}

// Rule: work that arrives just as the loop falls asleep still runs.
#[test]
fn a_wake_before_the_wait_ends_it() {
    for kind in KINDS {
        let mut selector = Selector::new_with(platform(), kind).unwrap();
        selector.waker().unwrap().wake().unwrap();
        assert!(selector.wait(&mut [Event::default()], Some(PATIENCE)).unwrap().woken());
    }
}

// Rule: work that races a shutdown runs or is handed back, and writes to no reused descriptor.
#[test]
fn a_waker_outlives_its_selector() {
    for kind in KINDS {
        let waker = Selector::new_with(platform(), kind).unwrap().waker().unwrap();
        assert_eq!(waker.wake(), Ok(()));
    }
}

#[test]
fn adding_a_ready_descriptor_wakes_a_waiter() {
    let case = Case::new();
    let (near, far) = case.pair();
    case.deliver(&far, b"x", &near, 1);
    let registry = case.selector.registry().unwrap();
    let add = move || registry.register(&near, 3, READ, Level).map(|()| near).unwrap();
    assert_eq!(wait_while(&case.platform, case.selector, add).0, [3]);
}

#[test]
fn a_waker_wakes_a_waiter() {
    for kind in KINDS {
        let platform = platform();
        let selector = Selector::new_with(platform.to_owned(), kind).unwrap();
        let waker = selector.waker().unwrap();
        assert_eq!(wait_while(&platform, selector, move || waker.wake().unwrap()), (vec![], true));
    }
}

#[test]
fn a_timeout_is_never_early() {
    let mut case = Case::new();
    // A repeated length has to be armed again, though nothing about it has changed.
    for micros in [1, 50, 999, 1900, 1900, 10_000] {
        let (start, timeout) = (now(&case.platform), Duration::from_micros(micros));
        assert_eq!(case.wait_for(timeout), []);
        assert!(now(&case.platform) - start >= timeout);
    }
}

#[test]
fn an_abandoned_timeout_does_not_end_a_later_wait() {
    for millis in [[2, 20], [120, 150], [60_000, 20]] {
        let (mut case, [abandoned, later]) = (Case::new(), millis.map(Duration::from_millis));
        let (near, _far) = case.watched_pair(WRITE, OneShot);
        assert_eq!(case.wait_for(abandoned).len(), 1);
        drop(near);
        let start = now(&case.platform);
        case.wait_for(later);
        assert!((later..Duration::from_secs(50)).contains(&(now(&case.platform) - start)));
    }
}

// Rule: a huge delay does not overflow.
// Rule: a wait of years is cut into waits that the kernel accepts.
#[test]
fn timeouts_of_any_length_are_accepted() {
    let mut case = Case::new();
    let _pair = case.watched_pair(WRITE, Level);
    for timeout in
        [Duration::MAX, Duration::from_secs(10 * 365 * 86_400), Duration::from_millis(1 << 31)]
    {
        assert_eq!(case.wait_for(timeout).len(), 1);
    }
}

#[test]
fn a_wait_with_no_room_for_events_is_refused() {
    assert_eq!(kind(Case::new().selector.wait(&mut [], None)), Some(ErrorKind::InvalidInput));
}

// Rule: a fraction of a millisecond is neither dropped nor spun through.
// Rule: a delay counts from its call, not from a stale clock.
#[test]
fn timeouts_of_1_9_ms_count_from_their_call_and_are_never_early() {
    let (mut case, timeout) = (Case::new(), Duration::from_micros(1900));
    for round in 0..500 {
        spend(&case.platform, 2 * timeout * u32::from(round % 50 == 0));
        let start = now(&case.platform);
        assert!(case.wait_for(timeout).is_empty() && now(&case.platform) - start >= timeout);
    }
}
