//! From a question to the records that answer it.

use std::collections::HashSet;
use std::net::IpAddr;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::rdata::{CNAME, NS, PTR, SRV};
use hickory_proto::rr::{Name, RData, Record, RecordType};
use watchpost::{CheckStatus, Node, Scope, ServiceHealth};

use super::addresses::Holder;
use super::directory::{Directory, Unavailable};
use super::names::{DOMAIN, Lookup, Place};
use super::records::{
    Address, in_hex, is_asked_for, name_of, record, start_of_authority, texts, zone,
};
use crate::node::SERVER_SERVICE;

/// A host name may lead to another name of ours, and that to a third.
const MOST_DEPTH: u8 = 3;
const MOST_NAME_SERVERS: usize = 3;

/// An answer, with the additional records that are of no use without it.
pub struct Entry {
    pub answer: Record,
    pub additional: Vec<Record>,
}

#[derive(Default)]
pub struct Reply {
    pub code: ResponseCode,
    pub entries: Vec<Entry>,
    pub authorities: Vec<Record>,
    pub additional: Vec<Record>,
}

#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub name: &'a Name,
    pub kind: RecordType,
    /// No more answers than this can fit.
    pub most: usize,
    pub depth: u8,
}

impl Reply {
    pub fn failure(code: ResponseCode) -> Self {
        Self { code, ..Self::default() }
    }

    fn no_such_name() -> Self {
        Self { authorities: vec![start_of_authority()], ..Self::failure(ResponseCode::NXDomain) }
    }

    /// With none, it says that the name has no records of this type.
    fn of(entries: Vec<Entry>) -> Self {
        let authorities = Vec::from_iter(entries.is_empty().then(start_of_authority));
        Self { entries, authorities, ..Self::default() }
    }

    fn plain(answers: impl IntoIterator<Item = Record>) -> Self {
        Self::of(
            answers.into_iter().map(|answer| Entry { answer, additional: Vec::new() }).collect(),
        )
    }
}

impl Directory {
    pub async fn resolve(&self, question: Question<'_>) -> Reply {
        let reply = self.try_to_resolve(question).await;
        reply.unwrap_or_else(|Unavailable| Reply::failure(ResponseCode::ServFail))
    }

    async fn try_to_resolve(&self, question: Question<'_>) -> Result<Reply, Unavailable> {
        let lower = question.name.to_lowercase();
        let labels =
            Vec::from_iter(lower.iter().map(|label| str::from_utf8(label).unwrap_or("\0")));
        let labels = match labels.split_last() {
            Some((&DOMAIN, labels)) => labels,
            Some((&"arpa", [.., "in-addr" | "ip6"])) => return self.reverse(question).await,
            _ => return Ok(Reply::failure(ResponseCode::Refused)),
        };
        match question.kind {
            RecordType::AXFR | RecordType::IXFR => return Ok(Reply::failure(ResponseCode::NotImp)),
            RecordType::SOA | RecordType::NS if question.depth == 0 => {
                return self.describe_zone(question.kind).await;
            }
            _ => {}
        }
        let address = |ip: IpAddr| {
            Reply::plain(is_asked_for(ip, question.kind).then(|| record(question.name, ip.into())))
        };
        Ok(match Lookup::parse(labels) {
            None => Reply::no_such_name(),
            Some(Lookup::Zone) => Reply::of(Vec::new()),
            Some(Lookup::Address(ip)) => address(ip),
            Some(Lookup::Virtual { name, mut place }) => {
                // Here a lone label may be a peer's name.
                if !place.datacenter.is_empty()
                    && labels.len() == 3
                    && !place.datacenter.eq_ignore_ascii_case(self.local.datacenter())
                {
                    place = Place { scope: Scope::peer(&place.datacenter), ..Place::default() };
                }
                self.virtual_ip(&name, &place).await?.map_or_else(Reply::no_such_name, address)
            }
            Some(Lookup::Node { name, place }) => match self.node(&name, &place).await?.pop() {
                Some(node) => self.of_node(question, &node).await,
                None => Reply::no_such_name(),
            },
            Some(Lookup::Connect { name, place }) => {
                self.of_instances(question, self.connect_health(&name, &place).await?, &place).await
            }
            Some(Lookup::Service { name, tag, place }) => {
                let mut rows = self.health(&name, &place).await?;
                if !tag.is_empty() {
                    let tagged = rows.extract_if(.., |row| {
                        row.service.tags.iter().any(|it| it.eq_ignore_ascii_case(&tag))
                    });
                    rows = Vec::from_iter(tagged);
                }
                self.of_instances(question, rows, &place).await
            }
        })
    }

    async fn of_node(&self, question: Question<'_>, node: &Node) -> Reply {
        let Question { name, kind, .. } = question;
        let mut answers = match Address::of_node(node, kind) {
            Address::Ip(ip) => {
                Vec::from_iter(is_asked_for(ip, kind).then(|| record(name, ip.into())))
            }
            Address::Host(host) if wants_address(kind) => self.alias(question, host).await,
            Address::Host(_) => Vec::new(),
        };
        let mut additional = Vec::new();
        match kind {
            RecordType::TXT | RecordType::ANY => answers.extend(texts(name, node)),
            RecordType::A | RecordType::AAAA => additional.extend(texts(name, node)),
            _ => {}
        }
        Reply { additional, ..Reply::plain(answers) }
    }

    async fn of_instances(
        &self,
        question: Question<'_>,
        mut rows: Vec<ServiceHealth>,
        place: &Place,
    ) -> Reply {
        rows.retain(|row| row.status() < CheckStatus::Critical);
        if rows.is_empty() {
            return Reply::no_such_name();
        }
        fastrand::shuffle(&mut rows);
        match question.kind {
            RecordType::SRV => Reply::of(self.locations(question, &rows, place).await),
            kind if wants_address(kind) => Reply::plain(self.addresses(question, &rows).await),
            _ => Reply::of(Vec::new()),
        }
    }

    /// A name has addresses or is an alias, never both. So a host name counts only if no instance has an address.
    async fn addresses(&self, question: Question<'_>, rows: &[ServiceHealth]) -> Vec<Record> {
        let (mut answers, mut seen, mut host) =
            (Vec::new(), HashSet::with_capacity(question.most.min(rows.len())), None);
        for row in rows {
            match Address::of_instance(row, question.kind) {
                _ if answers.len() == question.most => break,
                Address::Ip(ip) if is_asked_for(ip, question.kind) && seen.insert(ip) => {
                    answers.push(record(question.name, ip.into()));
                }
                Address::Ip(_) => {}
                Address::Host(name) => host = host.or(Some(name)),
            }
        }
        match host.filter(|_| answers.is_empty()) {
            Some(host) => self.alias(question, host).await,
            None => answers,
        }
    }

    async fn locations(
        &self,
        question: Question<'_>,
        rows: &[ServiceHealth],
        place: &Place,
    ) -> Vec<Entry> {
        let suffix = place.labels(self.local.datacenter());
        let under =
            |name: &str, kind| name_of([name, kind].into_iter().chain(suffix.iter().copied()));
        let (mut entries, mut seen, mut described) = (Vec::new(), HashSet::new(), HashSet::new());
        for row in rows {
            let (ServiceHealth { node, service, .. }, address) =
                (row, Address::of_instance(row, RecordType::SRV));
            if entries.len() == question.most {
                break;
            }
            let of_node = under(&node.name, "node");
            let target = match address {
                Address::Ip(_) if service.address.is_empty() && of_node.is_some() => {
                    of_node.clone()
                }
                Address::Ip(ip) => under(&in_hex(ip), "addr"),
                Address::Host(host) => name_of([host]),
            };
            let Some(target) = target.filter(|_| seen.insert((&node.name, address, service.port)))
            else {
                continue;
            };
            let mut additional = Vec::new();
            if described.insert((&*node.name, Some(address))) {
                match address {
                    Address::Ip(ip) => additional.push(record(&target, ip.into())),
                    Address::Host(_) => {
                        additional = self.follow(question, &target, RecordType::ANY).await;
                    }
                }
            }
            if let Some(of_node) =
                of_node.filter(|_| !node.meta.is_empty() && described.insert((&node.name, None)))
            {
                additional.extend(texts(&of_node, node));
            }
            let weights = service.weights;
            let weight = if row.is_passing() { weights.passing } else { weights.warning };
            let answer =
                record(question.name, RData::SRV(SRV::new(1, weight, service.port, target)));
            entries.push(Entry { answer, additional });
        }
        entries
    }

    /// A CNAME, and what it leads to if that is ours.
    async fn alias(&self, question: Question<'_>, host: &str) -> Vec<Record> {
        let Some(target) = name_of([host]) else { return Vec::new() };
        let behind = self.follow(question, &target, question.kind).await;
        [record(question.name, RData::CNAME(CNAME(target)))].into_iter().chain(behind).collect()
    }

    async fn follow(&self, question: Question<'_>, name: &Name, kind: RecordType) -> Vec<Record> {
        if question.depth == MOST_DEPTH || !zone().zone_of(name) {
            return Vec::new();
        }
        let reply =
            Box::pin(self.resolve(Question { name, kind, depth: question.depth + 1, ..question }))
                .await;
        let answers = reply.entries.into_iter().map(|entry| entry.answer);
        answers.filter(|it| it.record_type() != RecordType::TXT).collect()
    }

    async fn reverse(&self, question: Question<'_>) -> Result<Reply, Unavailable> {
        let network = question.name.parse_arpa_name().ok();
        let holder = match network.filter(|it| it.prefix_len() == it.max_prefix_len()) {
            Some(network) => self.holder(network.addr()).await?,
            None => None,
        };
        let datacenter = self.local.datacenter();
        let target = match &holder {
            Some(Holder::Node(node)) => name_of([node, "node", datacenter, DOMAIN]),
            Some(Holder::Instance { service, .. }) => {
                name_of([service, "service", datacenter, DOMAIN])
            }
            None => None,
        };
        let Some(target) = target else { return Ok(Reply::failure(ResponseCode::NXDomain)) };
        let is_asked = matches!(question.kind, RecordType::PTR | RecordType::ANY);
        let answer = is_asked.then(|| record(question.name, RData::PTR(PTR(target))));
        Ok(Reply { authorities: Vec::new(), ..Reply::plain(answer) })
    }

    async fn describe_zone(&self, kind: RecordType) -> Result<Reply, Unavailable> {
        let mut servers = self.health(SERVER_SERVICE, &Place::default()).await?;
        servers
            .retain(|row| row.service.id == SERVER_SERVICE && row.status() < CheckStatus::Critical);
        fastrand::shuffle(&mut servers);
        let (mut names, mut additional) = (Vec::new(), Vec::new());
        for node in servers.iter().map(|row| &row.node).take(MOST_NAME_SERVERS) {
            let name = name_of([&node.name, "node", self.local.datacenter(), DOMAIN]);
            if let (Some(name), Address::Ip(ip)) = (name, Address::of_node(node, kind)) {
                additional.push(record(&name, ip.into()));
                names.push(record(&zone(), RData::NS(NS(name))));
            }
        }
        Ok(match kind {
            RecordType::SOA => {
                Reply { authorities: names, additional, ..Reply::plain([start_of_authority()]) }
            }
            _ => Reply { additional, ..Reply::plain(names) },
        })
    }
}

fn wants_address(kind: RecordType) -> bool {
    matches!(kind, RecordType::A | RecordType::AAAA | RecordType::ANY | RecordType::CNAME)
}
