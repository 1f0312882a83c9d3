use std::sync::Arc;

use super::*;

#[test]
fn the_last_clone_drops_the_value_on_any_thread() {
    let value = Arc::new(7);
    let first = Shared::new(&mut Memory::allocate(256).unwrap(), value.clone());
    let second = first.clone();
    drop(first);
    assert_eq!(Arc::strong_count(&value), 2);
    assert_eq!(std::thread::spawn(move || **second).join().unwrap(), 7);
    assert_eq!(Arc::strong_count(&value), 1);
}
