//! The transforms, by name. Each takes a JSON list of arguments, and gives JSON.

use std::net::IpAddr;

use kuberefit::aws::{self, Inventory};
use kuberefit::cidr::{self, IpNet};
use kuberefit::join::{self, Command, Configuration, Token};
use kuberefit::taint::{self, Taint, Toleration};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Failure, Outcome, arguments, told};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Lists<'v> {
    #[serde(borrow)]
    add: Vec<&'v str>,
    remove: Vec<&'v str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct JoinParts {
    endpoint: String,
    token: String,
    ca_hashes: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct JoinOptions {
    node_name: Option<String>,
    cri_socket: Option<String>,
    taints: Option<Value>,
    kubelet_args: Option<Vec<(String, String)>>,
    ignore_preflight_errors: Option<Vec<String>>,
}

pub fn transform(name: &str, json: &str) -> Outcome<String> {
    let given: Vec<Value> = arguments(json)?;
    let [first, second, third] = [0, 1, 2].map(|index| given.get(index).unwrap_or(&Value::Null));
    let result = match name {
        "aws.controller" => json!(aws::controller(first)?),
        "aws.select" => {
            return Ok(told(&aws::select(
                first,
                &inventory(second)?,
                &arguments(&third.to_string())?,
            )?));
        }
        "aws.readLog" => json!(aws::read_log(text(first)?)?),
        "aws.readEvent" => json!(aws::read_event(first)?),
        "cidr.parse" => json!(range(first)?),
        "cidr.overlaps" => json!(cidr::overlaps(range(first)?, range(second)?)),
        "cidr.nextFree" => json!(cidr::next_free(range(first)?, &each(second, range)?)),
        "cidr.moveAddress" => json!(cidr::move_address(
            address(first)?,
            range(second)?,
            range(third)?
        )?),
        "cidr.rewrite" => json!(cidr::rewrite(text(first)?, range(second)?, range(third)?)),
        "join.caHash" => json!(join::ca_hash(text(first)?)?),
        "join.caHashes" => json!(join::ca_hashes(text(first)?)?),
        "join.parse" => outline(&command(first)?),
        "join.exposeCommand" => json!(command(first)?.expose()),
        "join.exposeToken" => json!(command(first)?.token().map(Token::expose)),
        "join.exposeNewToken" => {
            json!(Token::from_entropy(&shaped(first, "a list of 32 bytes")?).expose())
        }
        "join.exposeSecret" => {
            return Ok(text(first)?
                .parse::<Token>()?
                .expose_secret(text(second)?, text(third)?)?);
        }
        "join.exposeConfiguration" => {
            json!(
                configuration(first, third)?
                    .expose_yaml(shaped(second, "a minor version such as 34")?)?
            )
        }
        "taint.parse" => json!(text(first)?.parse::<Taint>()?),
        "taint.parseToleration" => json!(text(first)?.parse::<Toleration>()?),
        "taint.validate" => json!(taint::validate(&each(first, record)?)?),
        "taint.validateTolerations" => json!(taint::validate_tolerations(&each(first, record)?)?),
        "taint.tolerates" => json!(taint::tolerates(&each(first, record)?, &record(second)?)),
        "taint.edit" => json!(taint::edit(&each(first, record)?, &each(second, text)?)?),
        "taint.editTolerations" => {
            let Lists { add, remove } = Lists::deserialize(second)
                .map_err(|_| expected("`add` and `remove`, as lists,"))?;
            json!(taint::edit_tolerations(
                &each(first, record)?,
                &add,
                &remove
            )?)
        }
        _ => unreachable!("there is no transform {name}"),
    };
    Ok(result.to_string())
}

fn expected(what: &str) -> Failure {
    Failure::new("argument-invalid", format!("{what} is expected here"))
}

fn text(value: &Value) -> Outcome<&str> {
    value.as_str().ok_or_else(|| expected("a string"))
}

fn each<'v, T>(value: &'v Value, read: fn(&'v Value) -> Outcome<T>) -> Outcome<Vec<T>> {
    value
        .as_array()
        .ok_or_else(|| expected("a list"))?
        .iter()
        .map(read)
        .collect()
}

fn range(value: &Value) -> Outcome<IpNet> {
    Ok(cidr::parse(text(value)?)?)
}

fn address(value: &Value) -> Outcome<IpAddr> {
    text(value)?
        .trim()
        .parse()
        .map_err(|_| expected("an address such as 10.1.0.7"))
}

fn inventory(outputs: &Value) -> Outcome<Inventory> {
    let mut inventory = Inventory::default();
    for (index, output) in each(outputs, text)?.into_iter().enumerate() {
        inventory
            .add(output)
            .map_err(|error| error.in_file(format!("outputs[{index}]")))?;
    }
    Ok(inventory)
}

/// An object, none of whose fields may be lost, as `toleration_seconds` would be.
fn record<T: DeserializeOwned + Serialize>(value: &Value) -> Outcome<T> {
    let fields = value
        .as_object()
        .ok_or_else(|| expected("an object as the API has it"))?;
    let read: T = arguments(&value.to_string())?;
    let kept = json!(read);
    match fields
        .iter()
        .find(|(key, given)| !given.is_null() && *given != "" && kept.get(key).is_none())
    {
        Some((key, _)) => Err(Failure::new(
            "argument-invalid",
            format!("the API has no field {key:?} here"),
        )),
        None => Ok(read),
    }
}

/// serde's own message would quote the value, which may be a token.
fn shaped<T: DeserializeOwned>(value: &Value, what: &str) -> Outcome<T> {
    T::deserialize(value).map_err(|_| expected(what))
}

fn command(value: &Value) -> Outcome<Command> {
    if let Some(pasted) = value.as_str() {
        return Ok(pasted.parse()?);
    }
    let parts: JoinParts = shaped(
        value,
        "a join command, or its `endpoint`, `token` and `caHashes`,",
    )?;
    Ok(Command::new(
        parts.endpoint,
        parts.token.parse()?,
        parts.ca_hashes,
    )?)
}

/// What may be logged of a command.
fn outline(command: &Command) -> Value {
    json!({
        "endpoint": command.endpoint(),
        "tokenId": command.token().map(Token::id),
        "caHashes": command.ca_hashes(),
        "controlPlane": command.is_control_plane(),
        "nodeName": command.node_name(),
        "criSocket": command.cri_socket(),
        "text": command.to_string(),
    })
}

fn configuration(source: &Value, options: &Value) -> Outcome<Configuration> {
    let what = "a string for the node name and CRI socket, a list of taints, of kubelet [name, value] pairs \
                and of preflight checks, and no other option,";
    let options: JoinOptions = shaped(options, what)?;
    let mut own = Configuration::try_from(&command(source)?)?;
    own.node_name = options.node_name.or(own.node_name);
    own.cri_socket = options.cri_socket.or(own.cri_socket);
    own.taints = options
        .taints
        .map(|taints| each(&taints, record))
        .transpose()?;
    own.kubelet_args = options.kubelet_args.unwrap_or_default();
    own.ignore_preflight_errors = options
        .ignore_preflight_errors
        .unwrap_or(own.ignore_preflight_errors);
    Ok(own)
}
