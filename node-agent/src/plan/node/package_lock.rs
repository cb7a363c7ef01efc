//! Whether another program holds the package manager's lock. No event announces its release, so it is polled.

use std::time::Duration;

use crate::{
    model::Moment,
    plan::{context::Context, effect::Effect},
};

const POLL: Duration = Duration::from_millis(250);

#[derive(PartialEq)]
pub enum Lock {
    /// The lock is being read, and another step follows when the answer comes.
    Unknown,
    Free,
    /// The text names the program that holds the lock.
    Held(String),
}

#[derive(Default)]
pub struct PackageLock {
    holder: Option<String>,
    valid_until: Moment,
    is_being_read: bool,
}

impl PackageLock {
    pub fn state(&mut self, cx: &mut Context) -> Lock {
        if self.valid_until <= cx.now.moment {
            if !std::mem::replace(&mut self.is_being_read, true) {
                cx.emit(Effect::ReadPackageLock);
            }
            return Lock::Unknown;
        }
        let Some(holder) = &self.holder else { return Lock::Free };
        cx.wake_at(self.valid_until);
        Lock::Held(holder.clone())
    }

    pub fn is_being_read(&self) -> bool {
        self.is_being_read
    }

    pub fn update(&mut self, holder: Option<String>, now: Moment) {
        *self = Self { holder, valid_until: now + POLL, is_being_read: false };
    }
}
