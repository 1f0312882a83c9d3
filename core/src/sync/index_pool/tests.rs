use std::vec::Vec;

use proptest::prelude::*;

use super::*;

proptest! {
    #![proptest_config(crate::queue::property_config())]

    #[test]
    fn an_index_has_one_holder_and_a_key_never_repeats(
        capacity in 0..6u32,
        script in prop::collection::vec(any::<(bool, usize)>(), 0..120),
    ) {
        let mut memory = Memory::allocate(IndexPool::memory_size(capacity)).unwrap();
        let pool = IndexPool::new(&mut memory, capacity);
        let (mut held, mut issued) = (Vec::new(), Vec::new());
        for (take, pick) in script {
            if take && held.len() == capacity as usize {
                assert_eq!(pool.take(), None);
            } else if take {
                let key = pool.take().unwrap();
                assert!(key.index < capacity && !held.contains(&key.index) && !issued.contains(&key));
                held.push(key.index);
                issued.push(key);
            } else if !held.is_empty() {
                pool.give(held.swap_remove(pick % held.len()));
            }
        }
    }
}
