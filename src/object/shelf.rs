//! Keeps text out of memory until it is needed, in a temporary file that has no name.
//!
//! The text may be a Secret's, so it is encrypted. The key is random and stays in this process, and the file goes when
//! the process does.

use std::{
    fs::File,
    os::unix::fs::FileExt,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
};

use ring::{
    aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey},
    rand::{SystemRandom, generate},
};

/// None if there is no folder for temporary files.
static SHELF: LazyLock<Option<Shelf>> = LazyLock::new(Shelf::open);

struct Shelf {
    file: File,
    key: LessSafeKey,
    space: Mutex<Space>,
}

/// Each slot's length is a power of two, so one that is freed fits the next text of about that size.
#[derive(Default)]
struct Space {
    end: u64,
    /// The offsets of the free slots, by the logarithm of their length.
    free: [Vec<u64>; 32],
    /// How many slots have been handed out. No two texts may be encrypted with the same number.
    handed_out: u64,
}

/// A text that is on the shelf. Dropping it frees its place.
pub struct Slot {
    shelf: &'static Shelf,
    offset: u64,
    /// With the tag that encryption adds.
    length: u32,
    number: u64,
}

impl Shelf {
    fn open() -> Option<Self> {
        let key: [u8; 32] = generate(&SystemRandom::new()).ok()?.expose();
        let key = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &key).ok()?);
        let file = tempfile::tempfile().inspect_err(|error| {
            tracing::warn!("all objects stay in memory: {error}; set TMPDIR to a folder that is writable");
        });
        Some(Self { file: file.ok()?, key, space: Mutex::default() })
    }

    fn space(&self) -> MutexGuard<'_, Space> {
        self.space.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take_a_slot(&'static self, length: u32) -> Option<Slot> {
        let room = length.checked_next_power_of_two()?;
        let mut space = self.space();
        let offset = space.free[room.ilog2() as usize].pop().unwrap_or(space.end);
        space.end = space.end.max(offset + u64::from(room));
        space.handed_out += 1;
        Some(Slot { shelf: self, offset, length, number: space.handed_out })
    }
}

impl Slot {
    /// None if the text cannot be written, as when the disk is full. The caller then keeps it.
    pub fn put(text: &str) -> Option<Self> {
        let shelf = SHELF.as_ref()?;
        let length = text.len() + AES_256_GCM.tag_len();
        let slot = shelf.take_a_slot(length.try_into().ok()?)?;
        let mut bytes = Vec::with_capacity(length);
        bytes.extend_from_slice(text.as_bytes());
        shelf.key.seal_in_place_append_tag(slot.nonce(), Aad::empty(), &mut bytes).ok()?;
        shelf.file.write_all_at(&bytes, slot.offset).ok()?;
        Some(slot)
    }

    /// A disk that fails ends the process. Going on could restore an object from nothing, while a new process reads
    /// all of it from the hub again.
    pub fn text(&self) -> String {
        self.read().unwrap_or_else(|| {
            tracing::error!("a temporary file cannot be read back; check the disk of TMPDIR, and start again");
            std::process::abort()
        })
    }

    pub fn text_length(&self) -> usize {
        self.length as usize - AES_256_GCM.tag_len()
    }

    fn read(&self) -> Option<String> {
        let mut bytes = vec![0; self.length as usize];
        self.shelf.file.read_exact_at(&mut bytes, self.offset).ok()?;
        self.shelf.key.open_in_place(self.nonce(), Aad::empty(), &mut bytes).ok()?;
        bytes.truncate(self.text_length());
        String::from_utf8(bytes).ok()
    }

    fn nonce(&self) -> Nonce {
        let mut nonce = [0; 12];
        nonce[..8].copy_from_slice(&self.number.to_le_bytes());
        Nonce::assume_unique_for_key(nonce)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.shelf.space().free[self.length.next_power_of_two().ilog2() as usize].push(self.offset);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_come_back_whole_whatever_is_put_and_dropped_around_them() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut kept: Vec<(String, Slot)> = Vec::new();
        for _ in 0..2000 {
            let length = random.usize(..600);
            let text: String = std::iter::repeat_with(|| random.char(..)).take(length).collect();
            kept.push((text.clone(), Slot::put(&text).unwrap()));
            if random.bool() {
                kept.swap_remove(random.usize(..kept.len()));
            }
        }
        assert!(kept.iter().all(|(text, slot)| slot.text() == *text));
    }

    #[test]
    fn the_file_has_no_plain_text_and_a_freed_slot_is_used_again() {
        // No other test has a text of this size.
        let text = "hunter2 ".repeat(600_000);
        let slot = Slot::put(&text).unwrap();
        let mut on_disk = vec![0; text.len()];
        slot.shelf.file.read_exact_at(&mut on_disk, slot.offset).unwrap();
        assert!(!String::from_utf8_lossy(&on_disk).contains("hunter2"));
        let offset = slot.offset;
        drop(slot);
        assert_eq!(Slot::put(&text).unwrap().offset, offset);
    }
}
