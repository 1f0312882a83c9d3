use std::collections::VecDeque;

use proptest::prelude::*;

use super::*;

impl List {
    /// The members in order, checking that the links agree in both directions.
    pub(crate) fn check(&self, nodes: &mut [impl Linked]) -> std::vec::Vec<u32> {
        let (mut members, mut previous, mut index) = (std::vec::Vec::new(), NIL, self.head);
        while index != NIL {
            let links = *nodes[index as usize].links();
            assert_eq!(links.previous, previous);
            members.push(index);
            (previous, index) = (index, links.next);
        }
        assert_eq!(self.tail, previous);
        members
    }
}

proptest! {
    #![proptest_config(crate::queue::property_config())]

    #[test]
    fn two_lists_over_one_slice_behave_as_deques(
        script in prop::collection::vec((0..6u8, 0..2usize, 0..12u32), 0..120),
    ) {
        let mut nodes = [Links::default(); 12];
        let mut lists = [List::default(); 2];
        let mut models = [VecDeque::new(), VecDeque::new()];
        for (operation, side, index) in script {
            let home = models.iter().position(|model| model.contains(&index));
            match (operation, home) {
                (0..=2, None) => {
                    lists[side].push_back(&mut nodes, index);
                    models[side].push_back(index);
                }
                (0..=2, Some(home)) => {
                    lists[home].remove(&mut nodes, index);
                    models[home].retain(|member| *member != index);
                }
                (3, _) => assert_eq!(lists[side].pop_front(&mut nodes), models[side].pop_front()),
                (4, _) => assert_eq!(lists[side].pop_back(&mut nodes), models[side].pop_back()),
                _ => {
                    let [to, from] = lists.get_disjoint_mut([side, 1 - side]).unwrap();
                    to.append(&mut nodes, from);
                    let [to, from] = models.get_disjoint_mut([side, 1 - side]).unwrap();
                    to.append(from);
                }
            }
            for (list, model) in lists.iter().zip(&models) {
                assert_eq!(*model, list.check(&mut nodes));
                assert_eq!(list.is_empty(), model.is_empty());
                let after = |index: &u32| list.after(&nodes, *index, |links| links);
                assert!(core::iter::successors(list.front(), after).take(13).eq(model.iter().copied()));
            }
        }
    }
}
