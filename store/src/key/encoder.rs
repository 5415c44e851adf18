//! The buffer that a key is encoded into. Every lookup and write fills one, so short keys take no
//! allocation and few calls.

use watchpost_internals::KeyBytes;

use super::Key;

const INLINE: usize = 96;

/// Collects the parts of a key. See [`Key`].
#[derive(Debug)]
pub struct Encoder {
    len: usize,
    /// The bytes, then zeros, while they fit.
    inline: [u8; INLINE],
    spilled: Vec<u8>,
    /// Whether the parts are being pushed by a key type of the user's.
    in_own_key: bool,
}

/// Comes before each part of a key type of the user's, which ends in [`END`].
///
/// That type may push any number of parts, of any types. With these, its keys still cannot begin
/// one another or be taken for one another, and a key sorts before those that add parts to it.
#[derive(Clone, Copy)]
pub(super) enum Tag {
    Unit = 1,
    Bool,
    Char,
    U8,
    U16,
    U32,
    U64,
    U128,
    Usize,
    I8,
    I16,
    I32,
    I64,
    I128,
    Isize,
    Ipv4,
    Ipv6,
    Ip,
    Duration,
    SystemTime,
    Instant,
    String,
    Folded,
    Bytes,
    Option,
    Reverse,
    List,
    OwnKey,
    Items,
    #[cfg(feature = "uuid")]
    Uuid = 32,
    #[cfg(feature = "jiff")]
    Jiff = 33,
    #[cfg(feature = "chrono")]
    Chrono = 34,
    #[cfg(feature = "time")]
    Time = 35,
    #[cfg(feature = "ipnet")]
    Network = 36,
}

pub(super) const END: u8 = 0;

impl Encoder {
    /// Appends one part.
    #[inline]
    pub fn push<K: Key>(&mut self, part: K::Ref<'_>) {
        self.part::<K>(&part);
    }

    /// Appends a list as one part. Lists are ordered by their items, and come before longer ones.
    pub fn push_list<'a, K: Key>(&mut self, items: impl IntoIterator<Item = K::Ref<'a>>) {
        self.tag(Tag::List);
        items.into_iter().for_each(|item| self.push::<K>(item));
        self.raw(&[END]);
    }

    #[inline(always)]
    pub(crate) fn part<K: Key>(&mut self, part: &K::Ref<'_>) {
        if K::MAKER.is_this_crate {
            return K::encode(part, self);
        }
        self.tag(Tag::OwnKey);
        let outer = std::mem::replace(&mut self.in_own_key, true);
        K::encode(part, self);
        self.in_own_key = outer;
        self.raw(&[END]);
    }

    /// Appends `tag` if the part that follows needs one.
    #[inline(always)]
    pub(super) fn tag(&mut self, tag: Tag) {
        if self.in_own_key {
            self.raw(&[tag as u8]);
        }
    }

    #[inline(always)]
    pub(super) fn is_in_own_key(&self) -> bool {
        self.in_own_key
    }

    #[inline]
    pub(crate) fn new() -> Self {
        Self { len: 0, inline: [0; INLINE], spilled: Vec::new(), in_own_key: false }
    }

    /// An empty encoder for a part that will be copied into this one.
    pub(super) fn beside(&self) -> Self {
        Self { in_own_key: self.in_own_key, ..Self::new() }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        self.inline.get(..self.len).unwrap_or(&self.spilled)
    }

    #[inline]
    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        self.inline.get_mut(..self.len).unwrap_or(&mut self.spilled)
    }

    #[inline]
    pub(crate) fn finish(&self) -> KeyBytes {
        KeyBytes::from_padded(&self.inline, self.len).unwrap_or_else(|| KeyBytes::new(self.bytes()))
    }

    #[inline(always)]
    pub(crate) fn raw(&mut self, bytes: &[u8]) {
        match self.inline.get_mut(self.len..self.len + bytes.len()) {
            Some(room) => copy_short(room, bytes),
            None => self.spill(bytes),
        }
        self.len += bytes.len();
    }

    /// As `raw(&[0])`. What lies past the end in place is zero already.
    #[inline(always)]
    pub(super) fn zero(&mut self) {
        if self.len < INLINE { self.len += 1 } else { self.raw(&[0]) }
    }

    #[cold]
    fn spill(&mut self, bytes: &[u8]) {
        self.spilled.extend_from_slice(self.inline.get(..self.len).unwrap_or_default());
        self.spilled.extend_from_slice(bytes);
    }
}

/// Copies the commonest lengths as two overlapping blocks, which is cheaper than calling `memcpy`.
#[inline(always)]
pub(crate) fn copy_short(to: &mut [u8], from: &[u8]) {
    match from.len() {
        0 => {}
        1 => to[0] = from[0],
        2..4 => copy_ends::<2>(to, from),
        4..8 => copy_ends::<4>(to, from),
        8..16 => copy_ends::<8>(to, from),
        16..32 => copy_ends::<16>(to, from),
        32..64 => copy_ends::<32>(to, from),
        _ => to.copy_from_slice(from),
    }
}

#[inline(always)]
fn copy_ends<const WIDTH: usize>(to: &mut [u8], from: &[u8]) {
    let tail = from.len() - WIDTH;
    to[..WIDTH].copy_from_slice(&from[..WIDTH]);
    to[tail..tail + WIDTH].copy_from_slice(&from[tail..]);
}
