use std::collections::BTreeMap;
use std::vec::Vec;

use proptest::prelude::*;

use super::*;

impl<T> SlotTable<T> {
    fn check(&mut self) {
        let free = self.free.check(&mut self.slots);
        assert!(free.iter().all(|index| self.slots[*index as usize].value.is_none()));
        assert_eq!(free.len() + self.len as usize, self.slots.len());
    }
}

proptest! {
    #![proptest_config(crate::queue::property_config())]

    #[test]
    fn a_table_behaves_as_a_bounded_map_whose_keys_never_repeat(
        capacity in 0..8u32,
        script in prop::collection::vec(any::<(bool, usize)>(), 0..120),
    ) {
        let mut memory = Memory::allocate(SlotTable::<usize>::memory_size(capacity)).unwrap();
        let mut table = SlotTable::new(&mut memory, capacity);
        let (mut model, mut issued, mut peak) = (BTreeMap::new(), Vec::new(), 0);
        for (insert, number) in script {
            if insert && model.len() == capacity as usize {
                assert_eq!(table.insert(number), Err(number));
            } else if insert {
                let key = table.insert(number).unwrap();
                assert!(!issued.contains(&key));
                assert_eq!((Key::from_bits(key.to_bits()), table[key.index]), (key, number));
                issued.push(key);
                model.insert(key, number);
            } else if !issued.is_empty() {
                let key = issued[number % issued.len()];
                assert_eq!(table.remove(key), model.remove(&key));
            }
            table.check();
            for key in &issued {
                assert_eq!(table.get_mut(*key), model.get_mut(key));
            }
            assert!(table.indices().map(|index| table.key(index)).eq(model.keys().copied()));
            assert!(table.values().eq(model.values()));
            assert_eq!(table.len() as usize, model.len());
            for index in 0..=capacity {
                let occupant = model.iter_mut().find(|entry| entry.0.index == index);
                assert_eq!(table.at(index), occupant.map(|entry| entry.1));
            }
            let mut list = List::default();
            model.keys().for_each(|key| list.push_back(table.nodes(), key.index));
            assert!(table.walk(list).take(9).eq(model.keys().map(|key| key.index)));
            peak = peak.max(model.len());
            assert_eq!(table.slots.len(), peak, "no slot is touched before it is needed");
        }
    }
}
