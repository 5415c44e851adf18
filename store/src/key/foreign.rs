//! Other crates' types as keys, each behind the feature of that crate's name.

#[cfg(feature = "uuid")]
by_value! {
    uuid::Uuid: Uuid => |id, out| out.raw(id.as_bytes());
}

#[cfg(feature = "jiff")]
by_value! {
    jiff::Timestamp: Jiff => |at, out| out.push::<i128>(at.as_nanosecond());
}

#[cfg(feature = "time")]
by_value! {
    time::OffsetDateTime: Time => |at, out| out.push::<i128>(at.unix_timestamp_nanos());
    time::UtcDateTime: Time => |at, out| out.push::<i128>(at.unix_timestamp_nanos());
}

#[cfg(feature = "chrono")]
impl<Zone: chrono::TimeZone + 'static> super::Key for chrono::DateTime<Zone> {
    type Ref<'a> = Self;

    const MAKER: super::sealed::Maker = super::BUILT_IN;

    fn encode(at: &Self, out: &mut super::Encoder) {
        out.tag(super::Tag::Chrono);
        // A leap second has over a billion nanoseconds, and so follows the second before it.
        out.push::<(i64, u32)>((at.timestamp(), at.timestamp_subsec_nanos()));
    }
}

/// A network is a text with a byte for each of its bits, so the queries on texts go bit by bit.
#[cfg(feature = "ipnet")]
mod networks {
    use ipnet::{IpNet, Ipv4Net, Ipv6Net};

    use crate::key::sealed::{Prefix, TextKey};
    use crate::key::{BUILT_IN, Encoder, Key, Tag, sealed};

    fn encode_open(network: IpNet, out: &mut Encoder) -> usize {
        let (family, bits) = match network {
            IpNet::V4(network) => (4, u128::from(network.addr().to_bits()) << 96),
            IpNet::V6(network) => (6, network.addr().to_bits()),
        };
        out.raw(&[family]);
        let start = out.len();
        (0..network.prefix_len()).for_each(|bit| out.raw(&[b'0' + (bits << bit >> 127) as u8]));
        start
    }

    macro_rules! networks {
        ($($network:ty),*) => {$(
            impl Key for $network {
                type Ref<'a> = Self;

                const MAKER: sealed::Maker = BUILT_IN;

                fn encode(network: &Self, out: &mut Encoder) {
                    out.tag(Tag::Network);
                    encode_open((*network).into(), out);
                    out.zero();
                }
            }

            impl TextKey for $network {
                fn encode_open(network: &Self, out: &mut Encoder) -> usize {
                    encode_open((*network).into(), out)
                }
            }

            impl Prefix<$network> for $network {
                fn encode_prefix(&self, out: &mut Encoder) {
                    encode_open((*self).into(), out);
                }
            }
        )*};
    }

    networks!(IpNet, Ipv4Net, Ipv6Net);
}
