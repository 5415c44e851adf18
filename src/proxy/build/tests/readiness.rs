//! When there is a snapshot at all, and the parts that do not come from upstreams.

use super::*;

fn pending_with(roots: Answer<()>, leaf: Answer<()>) -> (World, Option<Fault>) {
    let mut world = World::new();
    world.options.certificates = Arc::new(ScriptedCa { roots, leaf });
    match world.pass(&direct([bound("db")])).unwrap() {
        Built::Pending(fault) => (world, fault),
        Built::Ready(_) => panic!("a snapshot without certificates"),
    }
}

#[test]
fn a_sidecar_waits_for_its_roots_and_its_leaf() {
    assert_eq!(pending_with(None, Some(Ok(()))).1, None);
    let (world, fault) = pending_with(Some(Ok(())), None);
    assert_eq!(fault, None);
    assert_eq!(world.watched("Instances"), ["Local, 'db', ''"], "the rest starts meanwhile");
}

#[test]
fn a_failing_authority_is_named_as_the_cause() {
    let failure = |cause| Some(Err(SourceError::new(cause)));
    let fault = |cause: &str| Some(Fault::Unavailable(cause.to_owned()));
    assert_eq!(pending_with(failure("sealed"), None).1, fault("sealed"));
    assert_eq!(pending_with(Some(Ok(())), failure("busy")).1, fault("busy"));
}

#[test]
fn a_sidecar_needs_nothing_but_certificates_and_has_its_destinations_identity() {
    let mut world = World::new();
    let snapshot = world.snapshot(&direct([]));
    let leaf = snapshot.leaf.unwrap();
    assert_eq!((&*leaf.service, &*leaf.cert_pem), ("web", "dc1 []"));
    assert_eq!((&*snapshot.datacenter, &*snapshot.roots.trust_domain), ("dc1", "test.consul"));
    assert_eq!((snapshot.mesh, snapshot.ingress, snapshot.faults), (None, None, vec![]));
    let kinds = Vec::from_iter(world.asked.iter().filter_map(|query| query.split('(').next()));
    let expected =
        ["Caller", "InboundBundles", "IntentionsTo", "LeafFor", "MeshSettings", "Roots", "RootsOf"];
    assert_eq!(kinds, expected);
}

#[test]
fn the_mesh_entry_comes_and_goes() {
    let mut world = World::new();
    world.configure(json!({"Kind": "mesh", "Meta": {"owner": "ops"}}));
    assert_eq!(world.snapshot(&direct([])).mesh.unwrap().meta["owner"], "ops");
    world.delete(ConfigKind::Mesh, "mesh");
    assert_eq!(world.snapshot(&direct([])).mesh, None);
}

#[test]
fn the_intentions_are_those_to_the_service_by_precedence() {
    let mut world = World::new();
    for (source, destination) in [("*", "*"), ("api", "web"), ("web", "db"), ("*", "web")] {
        world.intend(source, destination, IntentionAction::Allow);
    }
    let snapshot = world.snapshot(&direct([]));
    let pairs = snapshot.intentions.iter().map(|it| (&*it.source_name, &*it.destination_name));
    assert_eq!(Vec::from_iter(pairs), [("api", "web"), ("*", "web"), ("*", "*")]);
    assert!(snapshot.intention_default_allow);

    world.act_with(Rules::everything(Access::Write));
    assert!(!world.snapshot(&direct([])).intention_default_allow);
}

#[test]
fn only_the_http_and_grpc_checks_of_its_own_instance_are_exposed_and_only_on_request() {
    let mut world = World::new();
    let check = |id, service, definition| {
        Check::new(id, CheckStatus::Passing).for_service(service).with_definition(definition)
    };
    let http = CheckDefinition::new().with_http("http://127.0.0.1/up");
    world.apply(on("home", Service::new("api")).with_check(check("other", "api", http.clone())));
    world.apply(
        on("home", Service::new("web"))
            .with_check(check("a", "web", http))
            .with_check(check("b", "web", CheckDefinition::new().with_grpc("127.0.0.1:81")))
            .with_check(check("c", "web", CheckDefinition::new().with_tcp("127.0.0.1:82"))),
    );
    let proxy = Proxy::new("web").with_destination_service_id("web");
    assert_eq!(world.snapshot(&sidecar("web").with_proxy(proxy.clone())).exposed_checks, []);
    assert_eq!(world.watched("ChecksOf"), NOTHING);

    let exposing = sidecar("web").with_proxy(proxy.with_expose(Expose::new().with_checks(true)));
    let exposed = world.snapshot(&exposing).exposed_checks;
    let found = Vec::from_iter(exposed.iter().map(|it| (&*it.id, &*it.http, &*it.grpc)));
    assert_eq!(found, [("a", "http://127.0.0.1/up", ""), ("b", "", "127.0.0.1:81")]);

    world.act_with(Rules::new().with_service("web", Access::Write));
    assert_eq!(world.snapshot(&exposing).exposed_checks, [], "the node is not readable");
}

#[test]
fn a_terminating_gateway_gets_the_common_part_and_a_fault() {
    let gateway = Service { kind: ServiceKind::TerminatingGateway, ..mesh_gateway() };
    let snapshot = World::new().snapshot(&gateway);
    let fault = Fault::Unsupported("the routes of a terminating-gateway".to_owned());
    assert_eq!((snapshot.faults, snapshot.leaf, snapshot.upstreams), (vec![fault], None, vec![]));
}
