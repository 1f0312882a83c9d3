use std::vec::Vec;

use proptest::prelude::*;

use super::*;

fn wheel(capacity: u32) -> Wheel {
    Wheel::new(&mut Memory::allocate(Wheel::memory_size(capacity)).unwrap(), capacity)
}

impl Wheel {
    fn check(&mut self) {
        for number in 0..self.buckets.len() {
            let members = self.buckets[number].timers.check(&mut self.entries);
            assert_eq!(self.occupied[number / 64] >> (number % 64) & 1 == 0, members.is_empty());
            for index in members {
                let entry = &self.entries[index as usize];
                let deadline = entry.deadline.max(self.time);
                assert_eq!(entry.place, Position::Bucket(number as u16));
                assert_eq!(bucket_for(deadline, self.time), number);
                assert!((self.time..=deadline).contains(&self.buckets[number].earliest));
            }
        }
        for (level, buckets) in self.occupied.iter().enumerate() {
            assert_eq!(self.levels >> level & 1 == 0, *buckets == 0);
        }
    }
}

/// Spans of every magnitude, with many ties among the small ones.
fn span() -> impl Strategy<Value = u64> {
    prop_oneof![0..4u64, (any::<u64>(), 20..64u32).prop_map(|(bits, shift)| bits >> shift)]
}

proptest! {
    #![proptest_config(crate::queue::property_config())]

    #[test]
    fn the_wheel_fires_as_a_sorted_list_does(
        start in any::<u64>(),
        script in prop::collection::vec((0..10u8, 0..16u32, span()), 0..if cfg!(miri) { 10 } else { 100 }),
    ) {
        let (mut wheel, mut now) = (wheel(16), start);
        let (mut waiting, mut due) = (Vec::<(u32, u64)>::new(), Vec::new());
        for (operation, index, span) in script {
            if operation < 6 {
                waiting.retain(|timer| timer.0 != index);
                due.retain(|timer: &(u32, u64)| timer.0 != index);
            }
            match operation {
                0..5 => {
                    let deadline = if operation == 0 && span % 8 == 0 { u64::MAX } else { now.saturating_add(span) };
                    wheel.arm(index, Instant::from_nanos(deadline));
                    waiting.push((index, deadline));
                }
                5 => wheel.cancel(index),
                6 | 7 => {
                    now = now.saturating_add(span);
                    wheel.advance(Instant::from_nanos(now));
                    waiting.sort_by_key(|timer| timer.1);
                    due.extend(waiting.extract_if(.., |timer| timer.1 <= now));
                    let next = wheel.next_deadline().map(Instant::as_nanos);
                    assert!(!due.is_empty() || next.is_none_or(|next| next > now), "it would spin");
                }
                _ => {
                    let popped = wheel.pop_due().map(|(index, at)| (index, at.as_nanos()));
                    assert_eq!(popped, (!due.is_empty()).then(|| due.remove(0)));
                }
            }
            wheel.check();
            let armed = waiting.iter().chain(&due).find(|timer| timer.0 == index);
            assert_eq!(wheel.deadline(index).map(Instant::as_nanos), armed.map(|timer| timer.1));
            let nearest = waiting.iter().chain(&due).map(|timer| timer.1).min();
            let next = wheel.next_deadline().map(Instant::as_nanos);
            assert!(next <= nearest && next.is_some() == nearest.is_some());
        }
    }
}

/// A wheel that put every timer in one bucket would still be right, but would sort at each wake.
#[test]
fn a_bucket_is_the_highest_digit_that_differs_from_the_time() {
    let time = 5 << 12 | 7 << 6 | 9;
    let buckets = [0, 1, 64, 3 << 12, u64::MAX - time].map(|span| bucket_for(time + span, time));
    assert_eq!(buckets, [9, 10, 64 + 8, 2 * 64 + 8, 10 * 64 + 15]);
}

#[test]
fn the_next_deadline_is_exact_and_not_a_bucket_boundary() {
    let mut wheel = wheel(1);
    wheel.arm(0, Instant::from_nanos(123_456_789));
    assert_eq!(wheel.next_deadline(), Some(Instant::from_nanos(123_456_789)));
}

#[test]
fn a_timer_armed_in_the_past_waits_for_the_next_advance() {
    let mut wheel = wheel(1);
    wheel.arm(0, Instant::from_nanos(500));
    wheel.advance(Instant::from_nanos(900));
    assert!(wheel.pop_due().is_some());
    wheel.arm(0, Instant::from_nanos(100));
    assert_eq!(wheel.pop_due(), None);
    wheel.advance(Instant::from_nanos(900));
    assert_eq!(wheel.pop_due(), Some((0, Instant::from_nanos(100))));
}
