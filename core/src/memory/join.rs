//! Several slices as one, with no heap.

/// Copies `slices` to the front of `room`, which must be large enough, and returns that part.
#[inline]
pub(crate) fn join<'a>(slices: impl IntoIterator<Item = &'a [u8]>, room: &mut [u8]) -> &[u8] {
    let mut len = 0;
    for slice in slices {
        room[len..][..slice.len()].copy_from_slice(slice);
        len += slice.len();
    }
    &room[..len]
}
