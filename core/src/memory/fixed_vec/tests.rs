use std::rc::Rc;

use super::*;

#[test]
fn a_vector_outlives_its_memory_and_drops_only_what_it_grew() {
    let value = Rc::new(());
    let mut vector = FixedVec::new(&mut Memory::allocate(1024).unwrap(), 10);
    vector.grow_to(3, || value.clone());
    assert_eq!((vector.len(), Rc::strong_count(&value)), (3, 4));
    drop(vector);
    assert_eq!(Rc::strong_count(&value), 1);
}
