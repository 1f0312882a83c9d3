use super::*;

#[test]
fn regions_are_aligned_disjoint_and_fit_their_stated_size() {
    let size = total![size_of_array::<u8>(3), size_of_array::<u128>(2)];
    let mut memory = Memory::allocate(size).unwrap();
    let (bytes, _first) = memory.take::<u8>(3);
    let (words, _second) = memory.take::<u128>(2);
    assert!(words.is_aligned());
    assert!(words.addr().get() >= bytes.addr().get() + 3);
    assert_eq!(memory.require(16), Err(TOO_SMALL));
}

#[test]
fn absurd_sizes_are_errors() {
    assert_eq!(Memory::allocate(usize::MAX).unwrap_err().kind(), ErrorKind::OutOfMemory);
    assert_eq!(Memory::on_stack::<64, _>(|memory| memory.require(65)), Err(TOO_SMALL));
}
