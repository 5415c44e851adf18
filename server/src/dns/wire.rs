//! From the bytes of a request to those of its answer, cut to what the caller can take.

use hickory_proto::op::{Edns, Header, Message, MessageType, Metadata, OpCode, ResponseCode};
use hickory_proto::rr::{DNSClass, RecordType};
use hickory_proto::serialize::binary::BinDecodable;

use super::directory::Directory;
use super::resolve::{Question, Reply};

const PLAIN_UDP_BYTES: u16 = 512;
/// Whatever a caller says, since a forged request sends the answer to someone else.
const MOST_UDP_BYTES: u16 = 4096;
/// As in Consul, for a caller without EDNS.
const PLAIN_UDP_ANSWERS: usize = 3;
/// Those of an address, and of an instance's location with its address.
const LEAST_BYTES: [usize; 2] = [16, 46];

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Udp,
    Tcp,
}

/// `None` for what must not be answered at all.
pub async fn answer(directory: &Directory, bytes: &[u8], transport: Transport) -> Option<Vec<u8>> {
    let head = Header::from_bytes(bytes).ok()?.metadata;
    if head.message_type != MessageType::Query {
        return None;
    }
    let mut response = Message::response(head.id, head.op_code);
    response.metadata = Metadata::response_from_request(&head);
    let Ok(request) = Message::from_vec(bytes) else {
        return encode(response, Reply::failure(ResponseCode::FormErr), PLAIN_UDP_BYTES.into());
    };
    let offered = request.max_payload().clamp(PLAIN_UDP_BYTES, MOST_UDP_BYTES);
    let room = usize::from(if transport == Transport::Udp { offered } else { u16::MAX });
    response.edns = request.edns.as_ref().map(|_| {
        let mut edns = Edns::new();
        edns.set_max_payload(offered);
        edns
    });
    let reply = match &request.queries[..] {
        _ if head.op_code != OpCode::Query => Reply::failure(ResponseCode::NotImp),
        _ if request.version() > 0 => Reply::failure(ResponseCode::BADVERS),
        [query] if matches!(query.query_class, DNSClass::IN | DNSClass::ANY) => {
            let most = match (transport, &request.edns) {
                (Transport::Udp, None) => PLAIN_UDP_ANSWERS,
                // Less the header, the question and the EDNS record.
                _ => {
                    (room - query.name.len() - 28)
                        / LEAST_BYTES[usize::from(query.query_type == RecordType::SRV)]
                }
            };
            directory
                .resolve(Question { name: &query.name, kind: query.query_type, most, depth: 0 })
                .await
        }
        [_] => Reply::failure(ResponseCode::Refused),
        _ => Reply::failure(ResponseCode::FormErr),
    };
    response.queries = request.queries;
    response.queries.truncate(1);
    encode(response, reply, room)
}

/// Leaves out answers until it fits. As in Consul that sets no flag: any of a service's instances
/// will do, so a caller need not ask again over TCP.
fn encode(mut response: Message, reply: Reply, room: usize) -> Option<Vec<u8>> {
    let Reply { code, entries, authorities, additional } = reply;
    response.metadata.response_code = code;
    response.metadata.authoritative =
        matches!(code, ResponseCode::NoError | ResponseCode::NXDomain);
    (response.authorities, response.additionals) = (authorities, additional);
    // How many additional records there are before each answer's.
    let mut starts = Vec::with_capacity(entries.len());
    response.answers.reserve(entries.len());
    for entry in entries {
        starts.push(response.additionals.len());
        response.answers.push(entry.answer);
        response.additionals.extend(entry.additional);
    }
    loop {
        let encoded = response.to_vec().ok()?;
        // The encoder cuts a message at the most that DNS can carry, and says so in its header.
        let is_cut =
            Header::from_bytes(&encoded).ok()?.metadata.truncation != response.metadata.truncation;
        let (count, size) =
            (response.answers.len(), if is_cut { room + room / 8 } else { encoded.len() });
        if size <= room {
            return Some(encoded);
        } else if count > 1 {
            let fitting = (count * room / size).clamp(1, count - 1);
            response.answers.truncate(fitting);
            response.additionals.truncate(starts[fitting]);
        } else if !response.additionals.is_empty() {
            response.additionals.clear();
        } else {
            // Not even one fits, and only TCP can help.
            (response.answers, response.authorities) = Default::default();
            response.metadata.truncation = true;
        }
    }
}
