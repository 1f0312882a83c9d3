use std::vec::Vec;

use proptest::prelude::*;

use super::*;

proptest! {
    #![proptest_config(crate::queue::property_config())]

    #[test]
    fn queues_keep_their_bytes_and_their_reserves(
        (shared, chunk_size, headroom) in (0..5u32, 1..9u32, 0..5u32),
        script in prop::collection::vec((any::<bool>(), 0..3usize, 0..30usize), 0..100),
    ) {
        let mut memory = Memory::allocate(Chunks::memory_size(3, shared, chunk_size)).unwrap();
        let mut chunks = Chunks::new(&mut memory, 3, shared, chunk_size, (headroom.min(shared) * chunk_size) as usize);
        let (mut queues, mut models) = ([ByteQueue::EMPTY; 3], [const { Vec::new() }; 3]);
        let mut source = (0..=250u8).cycle();
        for (push, which, count) in script {
            let (queue, model) = (&mut queues[which], &mut models[which]);
            if push {
                let bytes: Vec<u8> = source.by_ref().take(count.min(chunks.utmost_room(queue))).collect();
                chunks.push(queue, &bytes);
                model.extend(bytes);
            } else {
                chunks.consume(queue, count.min(model.len()));
                model.drain(..count.min(model.len()));
            }
            if count % 4 == 0 {
                chunks.buffers.release(|bytes| bytes.fill(255));
            }
            let reserve = chunks.chunk_size();
            assert_eq!(reserve, chunk_size as usize);
            assert_eq!(chunks.has_shared_room(), chunks.room(&ByteQueue::EMPTY) > reserve);
            for (queue, model) in queues.iter().zip(&models) {
                assert_eq!(chunks.slices(queue).collect::<Vec<_>>().concat(), *model);
                if queue.is_empty() {
                    assert!(chunks.room(queue) >= chunk_size as usize);
                }
            }
        }
        for queue in &mut queues {
            let len = queue.len();
            chunks.consume(queue, len);
        }
        assert_eq!(chunks.free, chunks.size);
    }
}
