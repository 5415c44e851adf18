//! Keys of a fixed width.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use super::{Encoder, Key};

macro_rules! by_value {
    ($($key:ty => |$value:ident, $out:ident| $encode:expr;)*) => {$(
        impl Key for $key {
            type Ref<'a> = Self;

            #[inline]
            fn encode(&$value: &Self, $out: &mut Encoder) {
                $encode;
            }
        }
    )*};
}

macro_rules! integers {
    ($($integer:ty),*) => {by_value! {$(
        // Counting from the minimum flips the sign bit, which puts negative numbers first.
        $integer => |number, out| out.raw(&number.wrapping_sub(Self::MIN).to_be_bytes());
    )*}};
}

integers!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);

by_value! {
    () => |_unit, out| out.raw(&[]);
    bool => |flag, out| out.push::<u8>(flag.into());
    char => |character, out| out.push::<u32>(character.into());
    Ipv4Addr => |address, out| out.raw(&address.octets());
    Ipv6Addr => |address, out| out.raw(&address.octets());
    IpAddr => |address, out| match address {
        IpAddr::V4(address) => out.push::<(u8, Ipv4Addr)>((4, address)),
        IpAddr::V6(address) => out.push::<(u8, Ipv6Addr)>((6, address)),
    };
    Duration => |span, out| out.push::<(u64, u32)>((span.as_secs(), span.subsec_nanos()));
    SystemTime => |time, out| match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => out.push::<i128>(nanos(after)),
        Err(before) => out.push::<i128>(-nanos(before.duration())),
    };
    // One of the two differences is zero.
    Instant => |at, out| out.push::<i128>(
        nanos(at.saturating_duration_since(*EPOCH)) - nanos(EPOCH.saturating_duration_since(at)),
    );
}

/// Instants have no fixed origin, and encoded keys never leave the process.
static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

fn nanos(span: Duration) -> i128 {
    span.as_nanos() as i128
}

impl<const N: usize> Key for [u8; N] {
    type Ref<'a> = Self;

    #[inline]
    fn encode(bytes: &Self, out: &mut Encoder) {
        out.raw(bytes);
    }
}
