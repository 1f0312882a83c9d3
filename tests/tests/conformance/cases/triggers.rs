use super::*;

#[test]
fn one_unread_byte_is_reported_by_both_waits_under_level() {
    let mut case = Case::new();
    let (near, far) = case.watched_pair(READ, Level);
    case.deliver(&far, b"x", &near, 1);
    assert_eq!(case.two_polls(), [1, 1]);
}

#[test]
fn one_unread_byte_is_reported_by_the_first_wait_under_edge() {
    let mut case = Case::new();
    let (near, far) = case.watched_pair(READ, Edge);
    case.deliver(&far, b"x", &near, 1);
    assert_eq!(case.two_polls(), [1, 0]);
}

#[test]
fn new_data_fires_an_undrained_edge_again() {
    let mut case = Case::new();
    let (near, far) = case.watched_pair(READ, Edge);
    for total in 1..4 {
        case.deliver(&far, b"x", &near, total);
        assert_eq!(case.two_polls(), [1, 0]);
    }
}

#[test]
fn several_arrivals_before_a_wait_are_one_edge() {
    let mut case = Case::new();
    let (near, far) = case.watched_pair(READ, Edge);
    (1..4).for_each(|total| case.deliver(&far, b"x", &near, total));
    assert_eq!(case.two_polls(), [1, 0]);
}

// Rule: no input is left behind when a read stops short of what the socket holds.
#[test]
fn of_64_kib_read_once_with_8_kib_the_rest_stalls_under_edge_only() {
    for (trigger, events_after) in [(Edge, 0), (Level, 1)] {
        let mut case = Case::new();
        let (near, far) =
            case.pair_on(&case.listen("127.0.0.1:0", SocketOptions::new().receive_buffer(200_000)));
        case.selector.register(&near, 1, READ, trigger).unwrap();
        case.deliver(&far, &[7; 65536], &near, 65536);
        assert_eq!(case.tokens(), [1]);
        assert_eq!(near.read(&mut [0; 8192]), Ok(8192));
        assert_eq!(case.poll().len(), events_after);
        assert_eq!(near.read(&mut [0; 65536]), Ok(57_344));
    }
}

#[test]
fn data_that_is_read_before_the_wait_gives_no_event() {
    for trigger in [Level, Edge] {
        let mut case = Case::new();
        let (near, far) = case.watched_pair(READ, trigger);
        case.deliver(&far, b"x", &near, 1);
        case.read(&near, 1);
        assert_eq!(case.poll(), []);
    }
}

#[test]
fn registering_a_descriptor_that_is_ready_already_fires() {
    for trigger in [Level, Edge, OneShot] {
        let mut case = Case::new();
        let (near, far) = case.pair();
        case.deliver(&far, b"x", &near, 1);
        case.selector.register(&near, 9, READ, trigger).unwrap();
        assert_eq!(case.tokens(), [9]);
    }
}

#[test]
fn a_one_shot_is_silent_until_it_is_re_armed() {
    let mut case = Case::new();
    let (near, far) = case.watched_pair(READ, OneShot);
    case.deliver(&far, b"x", &near, 1);
    assert_eq!(case.two_polls(), [1, 0]);
    case.deliver(&far, b"y", &near, 2);
    assert_eq!(case.poll(), []);
    case.selector.modify(&near, 1, READ, OneShot).unwrap();
    assert_eq!(case.two_polls(), [1, 0]);
}

#[test]
fn a_one_shot_that_fires_in_one_direction_is_silent_in_the_other() {
    let mut case = Case::new();
    let (near, far) = case.watched_pair(READ | WRITE, OneShot);
    assert!(matches!(case.poll()[..], [event] if event.is_writable() && !event.is_readable()));
    case.deliver(&far, b"x", &near, 1);
    assert_eq!(case.poll(), []);
}

#[test]
fn a_spent_one_shot_does_not_report_a_hang_up() {
    let mut case = Case::new();
    let (near, far) = case.watched_pair(WRITE, OneShot);
    assert_eq!(case.tokens(), [1]);
    case.reset(far, &near);
    assert_eq!(case.poll(), []);
}

#[test]
fn changing_a_ready_registration_fires_again_with_the_new_token() {
    let mut case = Case::new();
    let (near, far) = case.watched_pair(READ, Edge);
    case.deliver(&far, b"x", &near, 1);
    assert_eq!(case.two_polls(), [1, 0]);
    case.selector.modify(&near, u64::MAX - 2, READ, Edge).unwrap();
    assert_eq!(case.tokens(), [u64::MAX - 2]);
}

#[test]
fn a_registration_can_change_its_trigger_both_ways() {
    let mut case = Case::new();
    let (near, far) = case.watched_pair(READ, Edge);
    case.deliver(&far, b"x", &near, 1);
    for (trigger, expected) in [(Level, [1, 1]), (Edge, [1, 0]), (OneShot, [1, 0]), (Level, [1, 1])]
    {
        case.selector.modify(&near, 1, READ, trigger).unwrap();
        assert_eq!(case.two_polls(), expected);
    }
}

#[test]
fn a_direction_that_is_dropped_is_no_longer_reported() {
    let mut case = Case::new();
    let (near, _far) = case.watched_pair(READ | WRITE, Level);
    case.selector.modify(&near, 1, READ, Level).unwrap();
    assert_eq!(case.poll(), []);
}

// Rule: kqueue's two events act as epoll's one.
#[test]
fn readable_and_writable_together_are_one_event() {
    let mut case = Case::new();
    let (near, far) = case.watched_pair(READ | WRITE, Level);
    case.deliver(&far, b"x", &near, 1);
    assert!(matches!(case.poll()[..], [event] if event.is_readable() && event.is_writable()));
}

#[test]
fn descriptors_beyond_the_event_slots_come_in_later_waits() {
    for trigger in [Level, Edge] {
        let mut case = Case::new();
        let pairs: Vec<_> = (0..6).map(|_| case.pair()).collect();
        for (token, (near, far)) in (0..).zip(&pairs) {
            case.selector.register(near, token, READ, trigger).unwrap();
            case.deliver(far, b"x", near, 1);
        }
        let mut tokens = Vec::new();
        for _ in 0..3 {
            let mut slots = [Event::default(); 2];
            tokens.extend(
                case.selector
                    .wait(&mut slots, Some(Duration::ZERO))
                    .unwrap()
                    .iter()
                    .map(Event::token),
            );
        }
        tokens.sort();
        assert_eq!(tokens, [0, 1, 2, 3, 4, 5], "a level must go to the back of the line");
    }
}
