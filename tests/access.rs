//! Tokens, their rules, and what each command and result takes.

use watchpost::acl::Access::{self, Deny, Read, Write};
use watchpost::acl::{
    AclError, Authorizer, Permissions, Resource, Rules, SecretHash, Token, TokenEdit,
    TokenEditError, keep_tokens, read_tokens,
};
use watchpost::config::ConfigKind;
use watchpost::{
    ApplyError, Catalog, Check, CheckStatus, Command, Deregistration, Edition, Node, NodeId,
    Registration, Scope, Service, ServiceKind, TxnOp, Verb, WatchSet,
};

fn host(name: &str) -> Registration {
    let id = NodeId::from_u128(name.len() as u128);
    Registration::new(Node::new(name, "10.0.0.1").with_id(id))
}

fn check(id: &str, service: &str) -> Check {
    Check::new(id, CheckStatus::Passing).for_service(service)
}

/// `web` and `vault` on node `a`, each with a check, and `web` on node `secret`.
fn catalog() -> Catalog {
    let catalog = Catalog::new();
    for (node, name) in [("a", "web"), ("a", "vault"), ("secret", "web")] {
        let id = format!("{}1", &name[..1]);
        let request = host(node).with_check(check("node", "")).with_check(check(name, &id));
        catalog.apply(request.with_service(Service::new(name).with_id(id))).expect("it is valid");
    }
    catalog
}

fn web_owner() -> Rules {
    Rules::new().with_service_prefix("web", Write).with_node("a", Read)
}

fn resolve(catalog: &Catalog, secret: Option<&str>) -> Result<Permissions, AclError> {
    Permissions::resolve(catalog.read().view(), secret.map(SecretHash::of)).map(|found| found.value)
}

#[test]
fn an_exact_name_beats_prefixes_and_a_longer_prefix_a_shorter_one_in_any_case() {
    let rules = Rules::new()
        .with_node_prefix("", Read)
        .with_node_prefix("DB", Deny)
        .with_node_prefix("db-test", Write)
        .with_node("db-1", Read)
        .with_node("Twice", Write)
        .with_node("twice", Deny);
    let cases =
        [("web", Read), ("db-2", Deny), ("Db-1", Read), ("DB-TEST-1", Write), ("twice", Deny)];
    for (name, access) in cases {
        assert_eq!(rules.access(Resource::Node(name)), access, "{name}");
    }
    for other in [Resource::Service("web"), Resource::Mesh, Resource::Operator] {
        assert_eq!(rules.access(other), Deny);
    }
}

#[test]
fn everything_is_allowed_until_there_is_a_token_and_a_watcher_learns_of_that() {
    let (catalog, watch) = (catalog(), WatchSet::new());
    let open = Permissions::resolve(catalog.read().watching(&watch), None).unwrap();
    assert_eq!(open.value.access(Resource::Operator), Write);
    assert!(resolve(&catalog, Some("anything")).is_ok());

    catalog.apply(Token::new("web", "s3cret", web_owner())).unwrap();
    assert!(watch.fired().is_some());
    assert_eq!(resolve(&catalog, None).unwrap().access(Resource::Service("web")), Deny);
    assert_eq!(resolve(&catalog, Some("s3cret")).unwrap().access(Resource::Service("web")), Write);
    assert_eq!(resolve(&catalog, Some("S3CRET")), Err(AclError::UnknownToken));

    catalog.apply(Token::anonymous(Rules::everything(Read))).unwrap();
    assert_eq!(resolve(&catalog, None).unwrap().access(Resource::Mesh), Read);
    catalog.apply(Command::delete_token("WEB")).unwrap();
    assert_eq!(resolve(&catalog, Some("s3cret")), Err(AclError::UnknownToken));
}

#[test]
fn a_token_holds_no_trace_of_its_secret() {
    let command = Command::from(Token::new("web", "s3cret", web_owner()));
    let json = serde_json::to_string(&command).unwrap();
    assert!(!json.contains("s3cret") && !format!("{command:?}").contains("s3cret"));
    assert_eq!(serde_json::from_str::<Command>(&json).unwrap(), command);
}

#[test]
fn replacing_tokens_is_all_or_nothing_and_can_swap_secrets() {
    let catalog = Catalog::new();
    let replace = |tokens: &[(&str, &str)]| {
        let tokens = tokens.iter().map(|(name, secret)| Token::new(*name, secret, Rules::new()));
        catalog.apply(Command::ReplaceTokens(tokens.collect())).map(|applied| applied.changed)
    };
    assert_eq!(replace(&[("a", "1"), ("b", "2"), ("c", "3")]), Ok(true));
    assert_eq!(replace(&[("a", "2"), ("b", "1")]), Ok(true));
    assert_eq!(replace(&[("x", "7"), ("y", "7")]), Err(ApplyError::SecretTaken("y".into())));
    assert_eq!(replace(&[("x", "7"), ("X", "8")]), Err(ApplyError::DuplicateToken("X".into())));
    assert_eq!(replace(&[("", "7")]), Err(ApplyError::MissingTokenName));
    assert_eq!(replace(&[("a", "2"), ("b", "1")]), Ok(false));
    assert_eq!(catalog.read().view().token(Some(SecretHash::of("1"))).value.unwrap().name, "b");
}

#[test]
fn lists_keep_only_rows_whose_node_and_service_are_both_readable() {
    let (snapshot, rules) = (catalog().read(), web_owner());
    let view = snapshot.view();
    assert_eq!(rules.readable(view.nodes().value).len(), 1);
    assert_eq!(rules.readable(view.service_names().value), ["web"]);
    assert_eq!(rules.readable(view.health("web").value).len(), 1);
    assert!(rules.readable(view.service_nodes("vault").value).is_empty());
    let checks = rules.readable(view.checks().value);
    assert_eq!(
        Vec::from_iter(checks.iter().map(|it| (&*it.node, &*it.id))),
        [("a", "node"), ("a", "web")]
    );
    assert!(rules.readable(view.node_services("secret").value).is_empty());
    assert_eq!(rules.readable(view.node_services("a").value)[0].services.len(), 1);
    let [info] = &rules.readable(view.node_dump().value)[..] else {
        panic!("one node is readable")
    };
    assert_eq!((info.services.len(), info.checks.len()), (1, 2));
}

#[test]
fn a_command_takes_access_to_what_it_writes_and_to_what_it_replaces() {
    let web = |id: &str| Service::new("web").with_id(id).with_port(1);
    let on_a = |service| Command::from(host("a").with_service(service));
    let op = |verb, service| TxnOp::service(verb, "a", service);
    let check_op = |verb, id, service| TxnOp::check(verb, check(id, service).with_node("a"));
    let node_op = |verb, name| Command::from(vec![TxnOp::node(verb, host(name).node)]);
    let cases: Vec<(Command, bool)> = vec![
        (on_a(web("w2")), true),
        (on_a(web("V1")), false),
        (on_a(Service::new("db")), false),
        (on_a(Service::connect_proxy("web-proxy", "web")), true),
        (on_a(Service::connect_proxy("web-proxy", "vault")), false),
        (on_a(Service::new("web-gateway").with_kind(ServiceKind::MeshGateway)), false),
        (host("new").with_service(web("w2")).with_skip_node_update(true).into(), false),
        (Registration::new(Node::new("a", "10.9.9.9")).with_service(web("w2")).into(), false),
        (host("secret").into(), false),
        (host("a").with_service(web("w2")).with_check(check("new", "w2")).into(), true),
        (host("a").with_check(check("web", "w1")).into(), true),
        (host("a").with_check(check("vault", "w1")).into(), false),
        (host("a").with_check(check("node", "w1")).into(), false),
        (host("a").with_check(check("new", "v1")).into(), false),
        (host("a").with_check(check("new", "")).into(), false),
        (Deregistration::service("a", "w1").into(), true),
        (Deregistration::service("a", "v1").into(), false),
        (Deregistration::check("a", "web").into(), true),
        (Deregistration::check("a", "node").into(), false),
        (Deregistration::node("a").into(), false),
        (Deregistration::service("a", "w1").in_scope(&Scope::peer("east")).into(), false),
        (vec![op(Verb::Set, web("w2")), check_op(Verb::Set, "new", "w2")].into(), true),
        (vec![op(Verb::Get, web("w1")), op(Verb::Delete, web("w1"))].into(), true),
        (vec![op(Verb::Get, web("v1"))].into(), false),
        (vec![op(Verb::Delete, web("v1"))].into(), false),
        (vec![check_op(Verb::Get, "vault", "w1")].into(), false),
        (vec![TxnOp::service(Verb::Get, "secret", web("w1"))].into(), false),
        (vec![TxnOp::check(Verb::Get, check("web", "w1").with_node("secret"))].into(), false),
        (host("secret").with_service(web("w2")).into(), false),
        (host("secret").with_service(web("w2")).with_skip_node_update(true).into(), true),
        (node_op(Verb::Get, "a"), true),
        (node_op(Verb::Get, "secret"), false),
        (node_op(Verb::CheckNotExists, "a"), true),
        (node_op(Verb::CheckNotExists, "secret"), false),
        (node_op(Verb::Prune, "a"), false),
        (node_op(Verb::Delete, "a"), false),
        (Token::anonymous(Rules::everything(Write)).into(), false),
        (Command::delete_system_metadata("k"), false),
    ];
    let snapshot = catalog().read();
    for (command, allowed) in cases {
        let verdict = web_owner().authorize(snapshot.view(), &command);
        assert_eq!(verdict.is_ok(), allowed, "{command:?} gave {verdict:?}");
        assert_eq!(Rules::everything(Write).authorize(snapshot.view(), &command), Ok(()));
        assert_eq!(is_let_in(catalog, &command), allowed, "{command:?}");
    }
}

/// Whether a token with the rules of [`web_owner`] gets `command` past the access check.
fn is_let_in(catalog: fn() -> Catalog, command: &Command) -> bool {
    let with_token = || {
        let catalog = catalog();
        catalog.apply(Token::new("web", "s3cret", web_owner())).expect("it is valid");
        catalog
    };
    let secret = Some(SecretHash::of("s3cret"));
    let applied = with_token().apply_as(secret, command.clone());
    assert_eq!(with_token().replay_as(Edition::LATEST, secret, command.clone()), applied);
    applied.is_ok()
}

#[test]
fn an_id_that_is_left_out_is_judged_as_the_one_that_it_defaults_to() {
    let web = || Service::new("web").with_id("");
    let mut named = check("", "w1");
    named.name = "vault".into();
    let invalid = TxnOp::service(Verb::Set, "a", web().with_id("w2").with_address("0.0.0.0"));
    let commands: [Command; 5] = [
        host("a").with_service(web()).into(),
        host("a").with_check(named.clone()).into(),
        vec![TxnOp::service(Verb::Set, "a", web())].into(),
        vec![TxnOp::check(Verb::Set, named.with_node("a"))].into(),
        vec![invalid, TxnOp::service(Verb::Set, "a", web())].into(),
    ];
    let with_id_taken = || {
        let catalog = catalog();
        catalog.apply(host("a").with_service(Service::new("vault").with_id("web"))).unwrap();
        catalog
    };
    let snapshot = with_id_taken().read();
    for command in commands {
        assert!(web_owner().authorize(snapshot.view(), &command).is_err(), "{command:?}");
        assert!(!is_let_in(with_id_taken, &command), "{command:?}");
    }
}

#[test]
fn a_refusal_gives_away_no_name_from_the_catalog() {
    let (snapshot, rules) = (catalog().read(), web_owner().with_node("mine", Write));
    let refusal =
        |command: Command| rules.authorize(snapshot.view(), &command).unwrap_err().to_string();
    let renamed =
        Registration::new(Node::new("mine", "10.0.0.1").with_id(host("secret").node.id.unwrap()));
    assert_eq!(
        refusal(renamed.into()),
        "Permission denied: this needs write access to the node with that ID"
    );
    assert!(!refusal(Deregistration::service("a", "v1").into()).contains("vault"));
}

#[test]
fn a_token_file_reads_alike_however_it_was_saved() {
    let clean = r#"[{"Name": "web", "Secret": "s3cret", "Rules": {"ServicePrefix": {"web": "write"}, "Node": {"a": "read"}}}]"#;
    let saved = "\u{feff}\r\n{\"name\": \"web\", \"SECRET\": \"s3cret\", \"rules\": {\"mesh\": null,\r\n\
                 \"service_prefix\": {\"Web\": \"WRITE\"}, \"node\": {\"a\": \"read\"}}}\r\n\r\n";
    for file in [clean, saved] {
        assert_eq!(
            read_tokens(file.as_bytes()).unwrap(),
            [Token::new("web", "s3cret", web_owner())]
        );
    }
}

#[test]
fn a_bad_token_file_names_the_cause_and_never_the_secret() {
    let cases = [
        ("[]", "holds no token"),
        (r#"{"Name": "a", "Secret": "x", "Rules": {"Node": {}, "Node": {}}}"#, "given twice"),
        (r#"["s3cret"]"#, "token 1: a token must be an object"),
        (r#"{"s3cret": {}}"#, "a key other than Name, Secret, Rules"),
        (r#"{"Name": "a", "Secret": "s3cret" "Rules": {}}"#, "line 1 column 34"),
        (r#"{"Name": "a", "Secret": "s3cret"}"#, "Rules is missing"),
        (r#"{"Name": "a", "Secret": "s3cret ", "Rules": {}}"#, "without spaces"),
        (r#"{"Name": "a", "Rules": {}}"#, "Secret must be"),
        (r#"{"Name": "anonymous", "Secret": "s3cret", "Rules": {}}"#, "takes no Secret"),
        (r#"{"Name": "a", "Secret": "x", "Rules": {"Servcie": {}}}"#, "Rules has a key other than"),
        (r#"{"Name": "a", "Secret": "x", "Rules": {"Node": "s3cret"}}"#, "Node must be an object"),
        (r#"{"Name": "a", "Secret": "x", "Rules": {"Mesh": "s3cret"}}"#, "access in Mesh must be"),
    ];
    for (file, cause) in cases {
        let error = read_tokens(file.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("s3cret"), "{file}: {error}");
    }
}

#[test]
fn a_caller_who_only_repeats_a_node_never_undoes_a_change_to_it() {
    let catalog = catalog();
    catalog.apply(Token::new("web", "s3cret", web_owner())).unwrap();
    let repeat = host("a").with_service(Service::new("web").with_id("w1"));
    let moved = Registration::new(Node::new("a", "10.0.0.2"));
    for _ in 0..200 {
        catalog.apply(host("a")).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while catalog.apply_as(Some(SecretHash::of("s3cret")), repeat.clone()).is_ok() {}
            });
            catalog.apply(moved.clone()).unwrap();
            // Ends the loop even if the repeat won, and leaves the node's record as it is.
            catalog.apply(Token::new("web", "s3cret", Rules::new())).unwrap();
        });
        assert_eq!(catalog.read().view().node("a").value.unwrap().address, "10.0.0.2");
        catalog.apply(Token::new("web", "s3cret", web_owner())).unwrap();
    }
}

#[test]
fn whoever_may_write_a_node_may_remove_what_is_on_it() {
    let delete = TxnOp::service(Verb::Delete, "a", Service::new("v1"));
    for command in [vec![delete].into(), Deregistration::check("a", "vault").into()] {
        assert_eq!(
            Rules::new().with_node("a", Write).authorize(catalog().read().view(), &command),
            Ok(())
        );
    }
}

#[test]
fn an_authorizer_behind_a_pointer_keeps_its_own_checks() {
    struct Frozen;

    impl Authorizer for Frozen {
        fn access(&self, _: Resource<'_>) -> Access {
            Write
        }

        fn authorize(
            &self,
            _: watchpost::CatalogView<'_, '_>,
            _: &Command,
        ) -> Result<(), AclError> {
            Err(AclError::UnknownToken)
        }
    }

    fn refuses(caller: impl Authorizer) -> bool {
        let command = Deregistration::node("a").into();
        caller.authorize(Catalog::new().read().view(), &command).is_err()
    }

    assert!(!refuses(Rules::everything(Write)));
    assert!(refuses(&Frozen));
    assert!(refuses(Box::new(Frozen) as Box<dyn Authorizer>));
    assert!(refuses(std::sync::Arc::new(Frozen)));
}

#[test]
fn access_to_entries_and_intentions_is_judged_on_their_names() {
    let rules = web_owner();
    assert!(rules.may_read_config(ConfigKind::ServiceDefaults, "web"));
    assert!(rules.may_read_config(ConfigKind::ProxyDefaults, "global"));
    assert!(!rules.may_read_config(ConfigKind::ServiceDefaults, "vault"));
    assert!(!rules.may_read_config(ConfigKind::ExportedServices, "default"));

    assert!(rules.may_read_intention("web", "", "vault"));
    assert!(rules.may_read_intention("vault", "east", "web"));
    assert!(!rules.may_read_intention("web", "east", "vault"));
    assert!(rules.may_read_intentions_of("*") && !Rules::new().may_read_intentions_of("*"));
}

#[test]
fn two_operators_who_revoke_themselves_at_once_leave_one() {
    let catalog = Catalog::new();
    for name in ["a", "b"] {
        catalog.apply(Token::new(name, name, Rules::everything(Write))).unwrap();
    }
    let resign = |name| TokenEdit::revoke(catalog.read().view(), Some(SecretHash::of(name)), name);
    let (first, second) = (resign("a").unwrap(), resign("b").unwrap());
    catalog.apply_as(first.apply_as, first.command).unwrap().unwrap();
    assert_eq!(catalog.apply_as(second.apply_as, second.command), Err(AclError::UnknownToken));
    assert_eq!(resign("b").unwrap_err(), TokenEditError::Lockout);
    assert_eq!(resign("a").unwrap_err(), TokenEditError::NoSuchToken);
}

#[test]
fn a_backup_brings_its_tokens_only_to_a_catalog_without_any() {
    let (staged, current) = (Catalog::new(), Catalog::new());
    staged.apply(Token::new("revoked", "old", Rules::new())).unwrap();
    assert_eq!(keep_tokens(current.read().view()), None);

    current.apply(Token::new("root", "new", Rules::everything(Write))).unwrap();
    staged.apply(keep_tokens(current.read().view()).unwrap()).unwrap();
    assert_eq!(resolve(&staged, Some("old")), Err(AclError::UnknownToken));
    assert!(!resolve(&staged, Some("new")).unwrap().lacks_token());
    assert!(resolve(&staged, None).unwrap().lacks_token());
}
