//! In place of `attachment`, where there is no thread-local to find a ring by.

use super::ring::Ring;

pub(super) struct Attachment;

pub(super) fn attach(_: &Ring) -> Attachment {
    Attachment
}
