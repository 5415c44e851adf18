//! `watchpost token`: a client for `/v1/tokens`.

use std::fs::File;
use std::io::{Read, Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use uuid::Uuid;
use watchpost::acl::{Rules, Token};

use crate::bom;
use crate::client::Client;
use crate::token_changes::{MOST_FILE_BYTES, TokenChanges, folded, read_token_set};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Make the tokens in FILE the only ones. It is read as `serve --tokens` reads it
    Apply {
        file: PathBuf,
        #[command(flatten)]
        client: Client,
    },
    /// Print each token's name and rules
    List(Client),
    /// Add a token, and print its secret, which cannot be shown again
    Create {
        name: String,
        #[command(flatten)]
        rules: GivenRules,
        #[command(flatten)]
        client: Client,
    },
    /// Remove a token
    Revoke {
        #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
        name: String,
        #[command(flatten)]
        client: Client,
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
        Action::Apply { file, client } => {
            apply(client, file).with_context(|| format!("tokens file {}", file.display()))
        }
        Action::List(client) => list(client).context("could not list the tokens"),
        Action::Create { name, rules, client } => {
            create(client, name, rules).with_context(|| format!("could not create token {name:?}"))
        }
        Action::Revoke { name, client } => {
            revoke(client, name).with_context(|| format!("could not revoke token {name:?}"))
        }
    }?;
    Ok(lines.iter().try_for_each(|line| writeln!(stdout(), "{line}"))?)
}

fn apply(client: &Client, path: &Path) -> Result<Vec<String>> {
    let file = read(path)?;
    read_token_set(&*file)?;
    client.require_encryption()?;
    let answer = client.send(client.request("PUT", "tokens"), &file)?;
    let changes: TokenChanges = serde_json::from_reader(answer.into_reader())?;
    if changes == TokenChanges::default() {
        return Ok(vec!["the server has just these tokens already".to_owned()]);
    }
    Ok(changes.lines().collect())
}

fn list(client: &Client) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Listed {
        name: String,
        rules: Rules,
    }

    let answer = client.send(client.request("GET", "tokens"), ())?;
    let tokens: Vec<Listed> =
        serde_json::from_reader(std::io::BufReader::new(answer.into_reader()))?;
    let line = |Listed { name, rules }| {
        let mut rules = json!(rules);
        if let Some(rules) = rules.as_object_mut() {
            rules.retain(|_, rule| *rule != json!({}) && rule != "deny");
        }
        format!("{}\t{rules}", name.escape_debug())
    };
    Ok(tokens.into_iter().map(line).collect())
}

fn create(client: &Client, name: &str, given: &GivenRules) -> Result<Vec<String>> {
    let rules = match &given.rules_file {
        Some(path) => read(path).with_context(|| format!("rules file {}", path.display()))?,
        None => given.rules.clone().unwrap_or_default().into_bytes(),
    };
    let rules = str::from_utf8(bom::skip(&rules)).context("the rules are not UTF-8")?;
    serde_json::from_str::<IgnoredAny>(rules).context("the rules are not valid JSON")?;
    let is_anonymous = folded(name) == Token::anonymous(Rules::new()).name;
    let secret = (!is_anonymous).then(|| Uuid::new_v4().to_string());
    // The rules go as they were written, so that a repeated key is noticed.
    let token =
        format!(r#"{{"Name": {}, "Secret": {}, "Rules": {rules}}}"#, json!(name), json!(secret));
    read_token_set(token.as_bytes())?;
    client.require_encryption()?;
    client.send(client.request("POST", "tokens"), token)?;
    Ok(Vec::from_iter(secret))
}

fn revoke(client: &Client, name: &str) -> Result<Vec<String>> {
    let path = format!("tokens/{}", utf8_percent_encode(name, NON_ALPHANUMERIC));
    let answer = client.send(client.request("DELETE", &path), ())?;
    let changes: TokenChanges = serde_json::from_reader(answer.into_reader())?;
    Ok(changes.lines().collect())
}

/// Just past the limit, which the reader of tokens then reports.
fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MOST_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
