//! Keys of a fixed width.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use super::{BUILT_IN, Encoder, Key, sealed};

macro_rules! integers {
    ($($integer:ty: $tag:ident),*) => {by_value! {$(
        // Counting from the minimum flips the sign bit, which puts negative numbers first.
        $integer: $tag => |number, out| out.raw(&number.wrapping_sub(Self::MIN).to_be_bytes());
    )*}};
}

integers!(u8: U8, u16: U16, u32: U32, u64: U64, u128: U128, usize: Usize);
integers!(i8: I8, i16: I16, i32: I32, i64: I64, i128: I128, isize: Isize);

by_value! {
    (): Unit => |_unit, out| out.raw(&[]);
    bool: Bool => |flag, out| out.raw(&[flag.into()]);
    char: Char => |character, out| out.push::<u32>(character.into());
    Ipv4Addr: Ipv4 => |address, out| out.raw(&address.octets());
    Ipv6Addr: Ipv6 => |address, out| out.raw(&address.octets());
    IpAddr: Ip => |address, out| match address {
        IpAddr::V4(address) => out.push::<(u8, Ipv4Addr)>((4, address)),
        IpAddr::V6(address) => out.push::<(u8, Ipv6Addr)>((6, address)),
    };
    Duration: Duration => |span, out| out.push::<(u64, u32)>((span.as_secs(), span.subsec_nanos()));
    SystemTime: SystemTime => |time, out| match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => out.push::<i128>(nanos(after)),
        Err(before) => out.push::<i128>(-nanos(before.duration())),
    };
    // One of the two differences is zero.
    Instant: Instant => |at, out| out.push::<i128>(
        nanos(at.saturating_duration_since(*EPOCH)) - nanos(EPOCH.saturating_duration_since(at)),
    );
}

/// Instants have no fixed origin, and mean nothing outside the process.
static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

fn nanos(span: Duration) -> i128 {
    span.as_nanos() as i128
}

impl<const N: usize> Key for [u8; N] {
    type Ref<'a> = Self;

    const MAKER: sealed::Maker = BUILT_IN;

    #[inline]
    fn encode(bytes: &Self, out: &mut Encoder) {
        // A key type of the user's may push arrays of several lengths in one place.
        if out.is_in_own_key() { out.push::<Vec<u8>>(bytes) } else { out.raw(bytes) }
    }
}
