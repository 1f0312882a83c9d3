//! Groups of channels, which each get every message that is written to the group.
//!
//! ```text
//! write ─► each loop's mailbox ─► each member that is writable
//!                              └► the group's feed on that loop ─► each other member, as it catches up
//! ```
//!
//! | File | Its job |
//! |---|---|
//! | `api` | What users call |
//! | `mail` | How a message crosses to a loop |
//! | `roster` | What the loops of one group share: how each of them fares |
//! | `tables` | A loop's feeds, their members, and the messages that wait |
//! | `members` | Joining and leaving, and what becomes of a member that is behind |
//! | `delivery` | Giving a message to a member's handler |

mod api;
mod delivery;
mod mail;
mod members;
mod roster;
mod tables;

pub use api::ChannelGroup;
pub(super) use delivery::{deliver_mail, deliver_waiting};
pub(super) use mail::Mailbox;
pub(super) use tables::Groups;
