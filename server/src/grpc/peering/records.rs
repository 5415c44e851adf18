//! Which field of each record goes in which field of its message.

use watchpost::certificates::TrustBundle;
use watchpost::mesh::{
    AccessLogs, Connect, EnvoyExtension, Expose, ExposePath, MeshGateway, PeerMeta, Proxy,
    TransparentProxy, Upstream,
};
use watchpost::{
    Check, CheckDefinition, Locality, Node, Service, ServiceAddress, ServiceHealth, Weights,
};

use super::field::{Field, field};
use crate::grpc::proto::peering::PeeringTrustBundle;
use crate::grpc::proto::service as wire;

/// Lists the fields that have one name on both sides, then those that are renamed as `ours: wire`,
/// then those that the wire groups in a message of their own.
macro_rules! mapped {
    (
        $ours:ty => $wire:ty { $($same:ident),* }
        $(renamed { $($from:ident: $to:ident),* })?
        $(grouped { $($group:ident: $group_type:ident { $($member:ident),* }),* })?
    ) => {
        impl Field<$wire> for $ours {
            fn write(&self) -> $wire {
                let mut sent = <$wire>::default();
                $(sent.$same = self.$same.write();)*
                $($(sent.$to = self.$from.write();)*)?
                $($(
                    let group = wire::$group_type { $($member: self.$member.write()),* };
                    sent.$group = unless_default(group);
                )*)?
                sent
            }

            fn read(sent: $wire) -> Result<Self, String> {
                let mut record = Self::default();
                $(record.$same = Field::read(sent.$same)?;)*
                $($(record.$from = Field::read(sent.$to)?;)*)?
                $($(
                    let group = sent.$group.unwrap_or_default();
                    $(record.$member = group.$member;)*
                )*)?
                Ok(record)
            }
        }
    };
}

/// For a part that a record always has, and that the wire leaves out when it says nothing.
macro_rules! optional {
    ($($ours:ty => $wire:ty),*) => {$(
        field!($ours => Option<$wire>,
            |part| unless_default(Field::<$wire>::write(part)),
            |sent| Field::<$wire>::read(sent.unwrap_or_default())
        );
    )*};
}

fn unless_default<W: Default + PartialEq>(message: W) -> Option<W> {
    (message != W::default()).then_some(message)
}

field!(ServiceHealth => wire::CheckServiceNode,
    |row| wire::CheckServiceNode {
        node: Some(Box::new(row.node.write())),
        service: Some(Box::new(row.service.write())),
        checks: row.checks.write(),
    },
    |row| Ok(Self::new(
        Node::read(*row.node.ok_or("an instance has no Node")?)?,
        Service::read(*row.service.ok_or("an instance has no Service")?)?,
        Field::read(row.checks)?,
    ))
);

mapped!(Node => wire::Node { id, address, datacenter, partition, tagged_addresses, meta, locality }
    renamed { name: node, peer: peer_name }
    grouped { raft_index: RaftIndex { create_index, modify_index } }
);
mapped!(Service => wire::NodeService {
        kind, id, tags, address, tagged_addresses, meta, port, socket_path, weights,
        enable_tag_override, locality, proxy, connect
    }
    renamed { name: service, peer: peer_name }
    grouped {
        raft_index: RaftIndex { create_index, modify_index },
        enterprise_meta: EnterpriseMeta { namespace, partition }
    }
);
mapped!(Check => wire::HealthCheck {
        node, name, status, notes, output, service_id, service_name, service_tags, interval,
        timeout, exposed_port, definition
    }
    renamed { id: check_id, check_type: r#type, peer: peer_name }
    grouped {
        raft_index: RaftIndex { create_index, modify_index },
        enterprise_meta: EnterpriseMeta { namespace, partition }
    }
);
mapped!(CheckDefinition => wire::HealthCheckDefinition {
        http, header, method, body, disable_redirects, tls_server_name, tls_skip_verify, tcp,
        tcp_use_tls, udp, h2ping, grpc, grpc_use_tls, os_service, script_args, docker_container_id,
        shell, alias_node, alias_service, ttl, interval, timeout, deregister_critical_service_after,
        output_max_size
    }
    renamed { h2ping_use_tls: h2_ping_use_tls }
);
mapped!(Proxy => wire::ConnectProxyConfig {
    destination_service_name, destination_service_id, local_service_address, local_service_port,
    local_service_socket_path, mode, config, upstreams, mesh_gateway, expose, transparent_proxy,
    envoy_extensions, access_logs
});
mapped!(Upstream => wire::Upstream {
    destination_type, destination_partition, destination_namespace, destination_peer,
    destination_name, datacenter, local_bind_address, local_bind_port, local_bind_socket_path,
    local_bind_socket_mode, config, mesh_gateway, centrally_configured
});
mapped!(MeshGateway => wire::MeshGatewayConfig { mode });
mapped!(Expose => wire::ExposeConfig { checks, paths });
mapped!(ExposePath => wire::ExposePath {
    listener_port, path, local_path_port, protocol, parsed_from_check
});
mapped!(TransparentProxy => wire::TransparentProxyConfig { outbound_listener_port, dialed_directly });
mapped!(EnvoyExtension => wire::EnvoyExtension {
    name, required, arguments, consul_version, envoy_version
});
mapped!(AccessLogs => wire::AccessLogsConfig {
        enabled, disable_listener_logs, path, json_format, text_format
    }
    renamed { sink: r#type }
);
mapped!(Connect => wire::ServiceConnect { native, peer_meta });
mapped!(PeerMeta => wire::PeeringServiceMeta { sni, spiffe_id, protocol });
mapped!(ServiceAddress => wire::ServiceAddress { address, port });
mapped!(Locality => wire::Locality { region, zone });
mapped!(TrustBundle => PeeringTrustBundle {
        trust_domain, exported_partition, create_index, modify_index
    }
    renamed { peer: peer_name, root_pems: root_pe_ms }
);

optional!(
    Connect => wire::ServiceConnect,
    MeshGateway => wire::MeshGatewayConfig,
    Expose => wire::ExposeConfig,
    TransparentProxy => wire::TransparentProxyConfig,
    AccessLogs => wire::AccessLogsConfig
);

// As in a registration, weights that are out of range fall back to the default.
field!(Weights => Option<wire::Weights>,
    |it| Some(wire::Weights { passing: it.passing.into(), warning: it.warning.into() }),
    |sent| Ok(match sent.map(|it| (it.passing.try_into(), it.warning.try_into())) {
        Some((Ok(passing), Ok(warning))) => Self::new(passing, warning),
        _ => Self::default(),
    })
);
field!(Vec<String> => wire::HeaderValue,
    |values| wire::HeaderValue { value: values.clone() },
    |sent| Ok(sent.value)
);
