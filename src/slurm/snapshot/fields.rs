//! A small hash table of one record's fields, which is the hot spot of reading a snapshot.

use std::borrow::Cow;

const SLOTS: usize = 512;

/// This is twice what Slurm prints for a job, and small enough for a slot to be one byte.
pub const MAX_FIELDS: usize = 250;

/// Keys and their values, in the order added. Keys match in any letter case.
pub struct FieldTable<'a> {
    pairs: Vec<(&'a str, Cow<'a, str>)>,
    /// An open-addressed index of `pairs`, which counts from 1 so that 0 is a free slot.
    slots: [u8; SLOTS],
}

impl<'a> FieldTable<'a> {
    pub fn new() -> Self {
        Self { pairs: Vec::new(), slots: [0; SLOTS] }
    }

    pub fn clear(&mut self) {
        self.pairs.clear();
        self.slots = [0; SLOTS];
    }

    pub fn pairs(&self) -> &[(&'a str, Cow<'a, str>)] {
        &self.pairs
    }

    #[inline(always)]
    pub fn get(&self, key: &str) -> Option<&str> {
        let index = self.slots[self.slot(key)].checked_sub(1)?;
        Some(&self.pairs[usize::from(index)].1)
    }

    /// Returns the slot that holds `key`, or the free slot where it belongs.
    #[inline(always)]
    fn slot(&self, key: &str) -> usize {
        let bytes = key.as_bytes();
        let letter = |at: usize| u32::from(bytes.get(at).map_or(0, |byte| byte | 0x20));
        let length = bytes.len();
        let sample = letter(0) | letter(length / 2) << 8 | letter(length.wrapping_sub(1)) << 16;
        let mut slot = ((sample | (length as u32) << 24).wrapping_mul(0x9e37_79b1) >> 23) as usize;
        while let Some(index) = self.slots[slot].checked_sub(1) {
            let other = self.pairs[usize::from(index)].0;
            if other == key || other.eq_ignore_ascii_case(key) {
                break;
            }
            slot = (slot + 1) % SLOTS;
        }
        slot
    }

    /// Adds a field. Returns false, and changes nothing, if the key is present or the table is full.
    #[inline(always)]
    pub fn add(&mut self, key: &'a str, value: impl Into<Cow<'a, str>>) -> bool {
        let slot = self.slot(key);
        let is_new = self.slots[slot] == 0 && self.pairs.len() < MAX_FIELDS;
        if is_new {
            self.pairs.push((key, value.into()));
            self.slots[slot] = self.pairs.len() as u8;
        }
        is_new
    }

    /// Adds a field, or replaces its value.
    pub fn set(&mut self, key: &'a str, value: impl Into<Cow<'a, str>>) {
        match self.slots[self.slot(key)].checked_sub(1) {
            Some(index) => self.pairs[usize::from(index)].1 = value.into(),
            None => drop(self.add(key, value)),
        }
    }
}
