use super::*;

// Rule: a socket closed with input waiting is not read again.
#[test]
fn a_closed_descriptor_gives_no_event() {
    let mut case = Case::new();
    let (near, far) = case.watched_pair(READ, Level);
    case.deliver(&far, b"x", &near, 1);
    drop(near);
    assert_eq!(case.poll(), []);
}

#[test]
fn a_duplicate_keeps_a_closed_descriptor_registered_under_epoll_only() {
    let mut case = Case::new();
    let (near, far) = case.watched_pair(READ, Level);
    let duplicate = near.try_clone().unwrap();
    drop(near);
    case.deliver(&far, b"x", &duplicate, 1);
    assert_eq!(case.poll().len(), usize::from(IS_EPOLL));
    drop(duplicate);
    assert_eq!(case.poll(), []);
}

// Rule: a closed socket does not wake the loop, even if a duplicate of its descriptor is still open.
#[test]
fn deregistering_before_the_close_silences_a_duplicated_descriptor() {
    let mut case = Case::new();
    let (near, far) = case.watched_pair(READ, Level);
    let duplicate = near.try_clone().unwrap();
    case.deliver(&far, b"x", &near, 1);
    case.selector.deregister(&near).unwrap();
    drop(near);
    assert_eq!(case.poll(), []);
    assert_eq!(case.read(&duplicate, 1), b"x");
}

#[test]
fn a_descriptor_and_its_duplicate_register_separately() {
    let mut case = Case::new();
    let (near, far) = case.watched_pair(READ, Level);
    let duplicate = near.try_clone().unwrap();
    case.selector.register(&duplicate, 2, READ, Level).unwrap();
    case.deliver(&far, b"x", &near, 1);
    let mut tokens = case.tokens();
    tokens.sort();
    assert_eq!(tokens, [1, 2]);
}

#[test]
fn the_peer_sees_the_end_only_when_the_last_duplicate_closes() {
    let case = Case::new();
    let (near, far) = case.pair();
    let duplicate = near.try_clone().unwrap();
    drop(near);
    case.deliver(&duplicate, b"x", &far, 1);
    assert_eq!(
        (far.read(&mut [0; 2]), kind(far.read(&mut [0]))),
        (Ok(1), Some(ErrorKind::WouldBlock))
    );
    drop(duplicate);
    case.until(&far, READ, Event::is_read_closed);
}

// Rule: the next socket with a closed one's number gets none of that one's events.
#[test]
fn a_reused_number_inherits_nothing() {
    let mut case = Case::new();
    let (near, _far) = case.watched_pair(READ | WRITE, Level);
    let (other, other_far) = case.pair();
    case.deliver(&other_far, b"x", &other, 1);
    drop(near);
    // This takes the lowest free number, which is normally the one just closed.
    let successor = other.try_clone().unwrap();
    assert_eq!(case.poll(), []);
    case.selector.register(&successor, 2, READ, Level).unwrap();
    assert_eq!(case.tokens(), [2]);
}

// Rule: a connection made in the same turn as a close works.
#[test]
fn a_close_and_a_connect_between_two_waits_work_a_thousand_times() {
    let mut case = Case::new();
    let listener = case.listen("127.0.0.1:0", SocketOptions::new());
    for token in 0..1000 {
        let (near, far) = case.pair_on(&listener);
        case.selector.register(&near, token, READ, Level).unwrap();
        far.write(b"x").unwrap();
        assert_eq!(Vec::from_iter(case.wait_for(PATIENCE).iter().map(Event::token)), [token]);
    }
}

#[test]
fn two_selectors_each_get_their_own_edge() {
    let mut case = Case::new();
    let (near, far) = case.watched_pair(READ, Edge);
    let mut second = case.another_selector();
    second.register(&near, 2, READ, Edge).unwrap();
    case.deliver(&far, b"x", &near, 1);
    assert_eq!(case.tokens(), [1]);
    assert_eq!(second.wait(&mut [Event::default()], Some(Duration::ZERO)).unwrap()[0].token(), 2);
}

#[test]
fn epoll_refuses_a_second_registration_and_a_missing_one() {
    let case = Case::new();
    let (near, far) = case.watched_pair(READ, Level);
    let on_epoll = |error| IS_EPOLL.then_some(error);
    assert_eq!(
        kind(case.selector.register(&near, 1, READ, Level)),
        on_epoll(ErrorKind::AlreadyExists)
    );
    assert_eq!(kind(case.selector.deregister(&far)), on_epoll(ErrorKind::NotFound));
    assert_eq!(kind(case.selector.modify(&far, 1, READ, Level)), on_epoll(ErrorKind::NotFound));
}

#[test]
fn epoll_refuses_a_regular_file() {
    let mut case = Case::new();
    let file = regular_file(&case.platform);
    let outcome = case.selector.register(&file, 1, READ, Level);
    assert_eq!(kind(outcome), IS_EPOLL.then_some(ErrorKind::PermissionDenied));
    assert_eq!(case.poll().len(), usize::from(!IS_EPOLL));
}

#[test]
fn a_selector_is_readable_while_it_has_an_event() {
    let mut outer = Case::new();
    let mut inner =
        Case { selector: outer.another_selector(), platform: outer.platform.to_owned() };
    outer.selector.register(&inner.selector, 5, READ, Level).unwrap();
    let (near, far) = inner.watched_pair(READ, Edge);
    assert_eq!(outer.poll(), []);
    inner.deliver(&far, b"x", &near, 1);
    assert_eq!((outer.tokens(), inner.tokens(), outer.tokens()), (vec![5], vec![1], vec![]));
}

#[test]
fn the_selectors_own_tokens_are_refused() {
    let case = Case::new();
    let (near, _far) = case.pair();
    assert_eq!(
        kind(case.selector.register(&near, u64::MAX - 1, READ, Level)),
        Some(ErrorKind::InvalidInput)
    );
}
