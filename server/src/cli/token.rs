//! `watchpost token`: a client for `/v1/tokens`.

use std::fs::File;
use std::io::{Read, Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use axum::body::Body;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use uuid::Uuid;
use watchpost::acl::{MOST_TOKEN_FILE_BYTES, Rules, Token, TokenChanges};

use super::target::Target;
use crate::net::bom;
use crate::node::read_token_set;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Make the tokens in FILE the only ones. It is read as `serve --tokens` reads it
    Apply {
        file: PathBuf,
        #[command(flatten)]
        target: Target,
    },
    /// Print each token's name and rules
    List(Target),
    /// Add a token, and print its secret, which cannot be shown again
    Create {
        name: String,
        #[command(flatten)]
        rules: GivenRules,
        #[command(flatten)]
        target: Target,
    },
    /// Remove a token
    Revoke {
        #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
        name: String,
        #[command(flatten)]
        target: Target,
    },
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct GivenRules {
    /// What the token allows, such as '{"Service": {"web": "write"}}'
    #[arg(long, value_name = "JSON")]
    rules: Option<String>,
    /// A file that holds the same
    #[arg(long, value_name = "FILE")]
    rules_file: Option<PathBuf>,
}

pub fn run(action: &Action) -> Result<()> {
    let lines = match action {
        Action::Apply { file, target } => {
            apply(target, file).with_context(|| format!("tokens file {}", file.display()))
        }
        Action::List(target) => list(target).context("could not list the tokens"),
        Action::Create { name, rules, target } => {
            create(target, name, rules).with_context(|| format!("could not create token {name:?}"))
        }
        Action::Revoke { name, target } => {
            revoke(target, name).with_context(|| format!("could not revoke token {name:?}"))
        }
    }?;
    Ok(lines.iter().try_for_each(|line| writeln!(stdout(), "{line}"))?)
}

fn apply(target: &Target, path: &Path) -> Result<Vec<String>> {
    let file = read(path)?;
    read_token_set(&*file)?;
    target.require_encryption()?;
    let answer = target.send("PUT", "tokens", file.into())?;
    let changes: TokenChanges = serde_json::from_reader(answer)?;
    if changes == TokenChanges::default() {
        return Ok(vec!["the server has just these tokens already".to_owned()]);
    }
    Ok(changes.lines().collect())
}

fn list(target: &Target) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Listed {
        name: String,
        rules: Rules,
    }

    let answer = target.send("GET", "tokens", Body::empty())?;
    let tokens: Vec<Listed> = serde_json::from_reader(answer)?;
    let line = |Listed { name, rules }| {
        let mut rules = json!(rules);
        if let Some(rules) = rules.as_object_mut() {
            rules.retain(|_, rule| *rule != json!({}) && rule != "deny");
        }
        format!("{}\t{rules}", name.escape_debug())
    };
    Ok(tokens.into_iter().map(line).collect())
}

fn create(target: &Target, name: &str, given: &GivenRules) -> Result<Vec<String>> {
    let rules = match &given.rules_file {
        Some(path) => read(path).with_context(|| format!("rules file {}", path.display()))?,
        None => given.rules.clone().unwrap_or_default().into_bytes(),
    };
    let rules = str::from_utf8(bom::skip(&rules)).context("the rules are not UTF-8")?;
    serde_json::from_str::<IgnoredAny>(rules).context("the rules are not valid JSON")?;
    let is_anonymous = name.to_lowercase() == Token::ANONYMOUS;
    let secret = (!is_anonymous).then(|| Uuid::new_v4().to_string());
    // The rules go as they were written, so that a repeated key is noticed.
    let token =
        format!(r#"{{"Name": {}, "Secret": {}, "Rules": {rules}}}"#, json!(name), json!(secret));
    read_token_set(token.as_bytes())?;
    target.require_encryption()?;
    target.send("POST", "tokens", token.into())?;
    Ok(Vec::from_iter(secret))
}

fn revoke(target: &Target, name: &str) -> Result<Vec<String>> {
    let path = format!("tokens/{}", utf8_percent_encode(name, NON_ALPHANUMERIC));
    let answer = target.send("DELETE", &path, Body::empty())?;
    let changes: TokenChanges = serde_json::from_reader(answer)?;
    Ok(changes.lines().collect())
}

/// Just past the limit, which the reader of tokens then reports.
fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MOST_TOKEN_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
