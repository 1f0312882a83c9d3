//! Bytes on their way, and their way home.

use std::sync::Arc;
use std::time::Duration;

use bareloop::{Channel, ChannelHandle, Error, ErrorKind, Milestone, Rejected, Result};

use super::World;
use super::legs::LEGS;

/// Starts something for a parcel, from any thread. It has failed if it returns an error.
pub type Leg = fn(Parcel) -> Result<()>;

/// The paused channel that a parcel came from.
#[derive(Clone)]
pub struct Home {
    pub channel: ChannelHandle,
    /// Nothing is queued there and the parcel fits its reserve, so a plain write cannot fail.
    pub has_room: bool,
}

pub struct Contents {
    pub world: Arc<World>,
    pub bytes: Vec<u8>,
    legs_left: usize,
    home: Option<Home>,
}

/// It is one pointer, so that it fits in any capture.
#[derive(Clone)]
pub struct Parcel(Arc<Contents>);

impl std::ops::Deref for Parcel {
    type Target = Contents;

    fn deref(&self) -> &Contents {
        &self.0
    }
}

impl Parcel {
    pub fn new(world: &Arc<World>, bytes: &[u8], home: Option<Home>) -> Self {
        let (world, legs_left) = (world.clone(), 1 + world.pick(3));
        Self(Arc::new(Contents { world, bytes: bytes.into(), legs_left, home }))
    }

    pub fn has_home(&self) -> bool {
        self.home.is_some()
    }

    /// Takes any leg, or goes home after the last.
    pub fn travel(self) {
        self.persist(|parcel| match parcel.legs_left {
            0 => parcel.go_home(),
            _ => LEGS[parcel.world.pick(LEGS.len())](parcel),
        });
    }

    /// Ends a leg with the bytes that came out of it, or with its error.
    pub fn arrive(self, outcome: Result<Vec<u8>>) {
        match outcome {
            Ok(bytes) => {
                assert!(bytes == self.bytes, "a leg has changed a parcel");
                let (world, home) = (self.world.clone(), self.home.clone());
                let legs_left = self.legs_left - 1;
                Self(Arc::new(Contents { world, bytes, legs_left, home })).travel();
            }
            Err(error) => self.retry(Err(error), Self::travel),
        }
    }

    /// Ends a leg that only took time.
    pub fn pass(self) {
        self.clone().arrive(Ok(self.bytes.clone()));
    }

    /// Goes on with a leg. If that fails, the parcel takes another.
    pub fn proceed(self, step: impl FnOnce(Self) -> Result<()>) {
        self.clone().retry(step(self), Self::travel);
    }

    /// Repeats `step` until it is accepted.
    pub fn persist(self, step: impl Fn(Self) -> Result<()> + Send + 'static) {
        self.clone().retry(step(self), |parcel| parcel.persist(step));
    }

    /// After an error, calls `again` a little later, unless the courier has stopped.
    fn retry(self, outcome: Result<()>, again: impl FnOnce(Self) + Send + 'static) {
        let Err(error) = outcome else { return };
        let world = self.world.clone();
        assert_ne!(error.kind(), ErrorKind::Panicked);
        if error.kind() == ErrorKind::Full {
            let message = error.to_string();
            let table = message.rsplit_once(" is ").map_or(&*message, |parts| parts.0);
            world.filled.lock().unwrap().insert(table.into());
        }
        let delay = Duration::from_micros(20) + world.micros(1000);
        if let Err(refusal) = world.courier.schedule(delay, move |_| again(self)) {
            assert_eq!(refusal.error().kind(), ErrorKind::Closed);
        }
    }

    fn go_home(self) -> Result<()> {
        let Some(Home { channel, has_room }) = self.home.clone() else { return Ok(()) };
        if !has_room {
            return channel
                .post(move |channel| self.proceed(|own| own.unpack(channel)))
                .map_err(take_back);
        }
        channel.write(self.bytes.clone()).map_err(take_back)?;
        self.persist(move |parcel| parcel.resume_when_written(&channel));
        Ok(())
    }

    fn unpack(self, channel: &mut Channel<'_>) -> Result<()> {
        if !channel.is_open() {
            return Ok(());
        } else if self.bytes.len() <= channel.room() && self.world.pick(2) == 0 {
            channel.write(&self.bytes)?;
        } else {
            channel.write_buffer(self.bytes.clone()).map_err(take_back)?;
        }
        if channel.when(Milestone::Written, |channel, _| channel.resume_reading()).is_err() {
            channel.resume_reading();
            // A write says that the refusal has been dealt with.
            channel.write(&[])?;
        }
        Ok(())
    }

    fn resume_when_written(self, channel: &ChannelHandle) -> Result<()> {
        let id = channel.id();
        channel.future(Milestone::Written)?.then(move |context, _| {
            context.channel(id).iter_mut().for_each(Channel::resume_reading);
        })
    }
}

/// The parcel is going to be tried again, so its refusal leaves no hole.
fn take_back<T>(rejected: Rejected<T>) -> Error {
    let error = rejected.error();
    rejected.into_inner();
    error
}
