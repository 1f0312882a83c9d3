use std::rc::Rc;
use std::vec;

use super::*;

trait Sum: FnMut() -> u128 {}
impl<F: FnMut() -> u128> Sum for F {}
erasable!(Sum);

#[test]
fn a_closure_keeps_its_state_across_moves_and_is_dropped_once() {
    let owner = Rc::new(2);
    let (step, mut sum) = (owner.clone(), 0);
    let mut first = Inline::<dyn Sum>::new(move || {
        sum += *step;
        sum
    });
    assert_eq!(first(), 2);
    let mut moved = vec![first];
    assert_eq!(moved[0](), 4);
    drop(moved);
    assert_eq!(Rc::strong_count(&owner), 1);
}
