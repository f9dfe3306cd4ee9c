//! A key and a value in the store, and the writes that change one.

use nomadpaas_shared::format::Stored;

use crate::model::StoreError;

#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub key: String,
    pub value: Vec<u8>,
}

impl Entry {
    pub fn decode<T: Stored>(&self) -> Result<T, StoreError> {
        T::decode(&self.value)
            .map_err(|cause| StoreError::Value { key: self.key.clone(), cause: cause.into() })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Write {
    Put(Entry),
    Delete(String),
}

impl Write {
    pub fn put(key: impl Into<String>, value: &impl Stored) -> Self {
        Self::Put(Entry { key: key.into(), value: value.encode() })
    }

    pub fn key(&self) -> &str {
        let (Self::Put(Entry { key, .. }) | Self::Delete(key)) = self;
        key
    }
}
