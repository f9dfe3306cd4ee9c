//! The encrypted form in which agents keep data for the hub.
//!
//! An agent cannot read a carrier. The encryption is authenticated and names an owner, so an agent
//! can neither make one up nor pass off one app's or cluster's as another's.

use std::fmt::Display;
use std::marker::PhantomData;

use nomadpaas_shared::format::{DecodeError, Stored};
use nomadpaas_shared::model::Blob;
use serde::{Deserialize, Serialize};

use crate::model::Keys;

/// Why a carrier could not be opened.
#[derive(Debug, PartialEq)]
pub enum Unreadable {
    /// A newer release made it, so this hub must not replace it.
    Newer,
    /// It is corrupt, made up, or has another owner.
    Damaged,
}

/// A ciphertext with its payload's format number in the clear.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Carrier<T>(Blob, #[serde(skip)] PhantomData<T>);

impl<T: Payload> Stored for Carrier<T> {
    const FORMAT: u32 = T::FORMAT;
}

/// A value that the hub gives to agents, to get it back after a restore.
pub trait Payload: Stored {
    /// False for a payload that travels as a bare ciphertext, inside an intent that has a format.
    const SHOWS_FORMAT: bool = true;

    fn encrypt(&self, keys: &Keys, owner: impl Display) -> Blob {
        let carrier = Carrier::<Self>(keys.at_rest.encrypt(owner, self), PhantomData);
        if Self::SHOWS_FORMAT { Blob(carrier.encode()) } else { carrier.0 }
    }

    fn decrypt(keys: &Keys, owner: impl Display, encrypted: &Blob) -> Result<Self, Unreadable> {
        let opened = match Self::SHOWS_FORMAT.then(|| Carrier::<Self>::decode(&encrypted.0)) {
            None => keys.at_rest.decrypt(owner, encrypted),
            Some(Ok(Carrier(inner, _))) => keys.at_rest.decrypt(owner, &inner),
            Some(Err(DecodeError::Newer { .. })) => return Err(Unreadable::Newer),
            Some(Err(DecodeError::Damaged(_))) => None,
        };
        opened.ok_or(Unreadable::Damaged)
    }
}
